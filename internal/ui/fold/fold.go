// Package fold sums up the jobs of a sweep as one row, so that the terminal and
// the dashboard say the same of it.
package fold

import (
	"iter"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A Row is one job, or jobs of one sweep. It is never empty.
type Row []model.JobView

// Sweeps yields a row for each sweep, and for each job that is in none. The jobs
// must be in order of owner and id.
func Sweeps(jobs []model.JobView) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for rest := jobs; len(rest) > 0; {
			first, n := &rest[0], 1
			for n < len(rest) && first.Sweep != 0 && rest[n].Sweep == first.Sweep && rest[n].Owner == first.Owner {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

var urgency = []model.State{model.Running, model.Queued, model.Paused, model.Lost, model.Failed, model.TimedOut, model.Cancelled, model.Succeeded}

// Lead returns the job that matters most, which stands for the row.
func (r Row) Lead() model.JobView {
	return slices.MinFunc(r, func(a, b model.JobView) int { return slices.Index(urgency, a.State) - slices.Index(urgency, b.State) })
}

// Last returns the highest id.
func (r Row) Last() (id int64) {
	for i := range r {
		id = max(id, r[i].ID, r[i].LastAlike)
	}
	return id
}

// Name returns the words that the names of all the jobs have in the same place.
func (r Row) Name() string {
	if len(r) == 1 {
		return r[0].Name
	}
	words := strings.Split(r[0].Name, " ")
	for _, j := range r[1:] {
		model.KeepCommonWords(words, j.Name)
	}
	for len(words) > 0 && words[len(words)-1] == model.Differs {
		words = words[:len(words)-1]
	}
	if len(words) == 0 {
		return r[0].Name + " " + model.Differs
	}
	return strings.Join(words, " ")
}

// GPUs returns those of the jobs in the state of the lead, unless these jobs are
// on several hosts.
func (r Row) GPUs() (gpus []int, oneHost bool) {
	lead := r.Lead()
	for _, j := range r {
		if j.State != lead.State {
			continue
		}
		if j.Host != lead.Host {
			return nil, false
		}
		gpus = append(gpus, j.GPUs...)
	}
	slices.Sort(gpus)
	return slices.Compact(gpus), true
}

// A Group is the jobs of a row that are in one state.
type Group struct {
	State model.State
	Count int
	// Reason is the first that any of them gives, and Job the one that gives it. A
	// job that succeeded has one if processes that it left behind were ended.
	Reason string
	Job    int64
}

// Tally words the count: "2 timed out".
func (g Group) Tally() string { return model.Tally(map[model.State]int{g.State: g.Count}) }

// Groups returns them in the order of a job's life.
func (r Row) Groups() (groups []Group) {
	for _, state := range model.States() {
		g := Group{State: state}
		for i := range r {
			if j := &r[i]; j.State == state {
				if g.Count += 1 + j.Alike; g.Reason == "" {
					g.Reason, g.Job = j.Reason, j.ID
				}
			}
		}
		if g.Count > 0 {
			groups = append(groups, g)
		}
	}
	return groups
}
