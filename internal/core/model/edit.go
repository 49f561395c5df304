package model

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// TimeField is the one of Terms.Fields that can change while a job runs.
const TimeField = "time_ns"

// An EditRequest changes jobs, and with Retry also queues them again.
type EditRequest struct {
	Pick  JobsRequest `json:"pick"`
	Retry bool        `json:"retry,omitempty"`
	// Fields names those of Terms that are to take the place of each job's.
	Fields []string `json:"fields,omitempty"`
	Terms  Terms    `json:"terms"`
	// Parents and AnyParents, unless nil, become Terms.After and Terms.AfterAny.
	Parents    *[]JobRange `json:"parents,omitempty"`
	AnyParents *[]JobRange `json:"any_parents,omitempty"`
	// Host, unless nil, is as for a submit.
	Host *string `json:"host,omitempty"`
	// Commands has the jobs whose command, name or output changes.
	Commands map[int64]Command `json:"commands,omitempty"`
}

// Edited answers an EditRequest of which some part was done.
type Edited struct {
	IDs []int64 `json:"ids"`
	// Skipped says, for each job that stays as it is and has not ended, why.
	Skipped []string `json:"skipped,omitempty"`
}

// Editable is what it takes to write new commands for some jobs.
type Editable struct {
	Jobs []EditableJob `json:"jobs"`
	// Places is by submission.
	Places map[int64]Place `json:"places"`
}

// An EditableJob is a job's command as it is.
type EditableJob struct {
	ID         int64   `json:"id"`
	Submission int64   `json:"submission"`
	Command    Command `json:"command"`
	// Offered is set if another host may run it, and InImage if a container does.
	Offered bool `json:"offered,omitempty"`
	InImage bool `json:"in_image,omitempty"`
}

// A Place is where a submission's jobs look for programs: their folder and their PATH.
type Place struct {
	Dir  Raw `json:"dir"`
	Path Raw `json:"path"`
}

// Place returns that of the jobs which run in the environment.
func (e *JobEnvironment) Place() Place {
	p := Place{Dir: e.Dir}
	for _, entry := range e.Env {
		if path, ok := strings.CutPrefix(string(entry), "PATH="); ok {
			p.Path = Raw(path)
		}
	}
	return p
}

// Env returns an environment that has only the PATH, if there is one.
func (p Place) Env() []string {
	if p.Path == "" {
		return nil
	}
	return []string{"PATH=" + string(p.Path)}
}

// Fields yields each field of the terms and of their Need, under its name in JSON.
// Going by them, an edit covers whatever a submit can ask for.
func (t *Terms) Fields() iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for _, part := range []reflect.Value{reflect.ValueOf(&t.Need).Elem(), reflect.ValueOf(t).Elem()} {
			for field, value := range part.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "need" && !yield(name, value) {
					return
				}
			}
		}
	}
}

// Differences names the fields in which two terms differ.
func (t Terms) Differences(other Terms) (names []string) {
	theirs := other.values()
	for name, value := range t.Fields() {
		if !reflect.DeepEqual(value.Interface(), theirs[name].Interface()) {
			names = append(names, name)
		}
	}
	return names
}

// With returns the terms with the named fields of other in place of their own.
func (t Terms) With(other Terms, names []string) Terms {
	theirs := other.values()
	for name, value := range t.Fields() {
		if slices.Contains(names, name) {
			value.Set(theirs[name])
		}
	}
	return t
}

func (t *Terms) values() map[string]reflect.Value { return maps.Collect(t.Fields()) }

// InSweep returns the terms with those of a sweep that none of its jobs can have alone.
func (t Terms) InSweep(sweep *Terms) Terms {
	t.After, t.AfterAny, t.MaxRunning, t.Notify = sweep.After, sweep.AfterAny, sweep.MaxRunning, sweep.Notify
	return t
}

// Subjects names what the request changes, without the values, so that all users may see it.
func (r *EditRequest) Subjects() (names []string) {
	for _, field := range r.Fields {
		names = append(names, strings.ReplaceAll(strings.TrimSuffix(field, "_ns"), "_", "-"))
	}
	for name, changes := range map[string]bool{
		"after": r.Parents != nil, "after-any": r.AnyParents != nil, "host": r.Host != nil, "command or name or output": len(r.Commands) > 0,
	} {
		if changes {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Check refuses a request that this watcher would carry out only in part.
func (r *EditRequest) Check() error {
	known := r.Terms.values()
	for _, name := range r.Fields {
		if _, ok := known[name]; !ok {
			return Refused.Errorf("the watcher is an older gpuwatch that cannot change %q, so nothing was done; upgrade it, and restart it", name)
		}
	}
	return nil
}

// Features names those that the request uses.
func (r *EditRequest) Features() []string { return r.Terms.Features() }
