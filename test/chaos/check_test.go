package chaos

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// evidence is what was ordered, what was recorded, and what the watchers say in the end.
type evidence struct {
	orders  []*order
	entries []entry
	jobs    map[jobKey]lab.Job
	leases  []sampler.Lease

	runs    []*run
	ofJob   map[jobKey][]*run
	actions map[action]int
	mailed  map[string]bool // by a job's name
}

type jobKey struct{ site, id int }

func (k jobKey) String() string { return fmt.Sprintf("job %d of watcher %d", k.id, k.site) }

type action struct {
	kind
	jobKey
}

// A run is one start of the script.
type run struct {
	entry
	order *order
	// from and to are lines of the record. to is 0 if it never noted its end.
	from, to int
}

func (r *run) key() jobKey { return jobKey{r.order.site, r.Job} }

func (r *run) String() string {
	if r.order.holds {
		return fmt.Sprintf("holder %d of watcher %d (line %d)", r.PID, r.order.site, r.from)
	}
	return fmt.Sprintf("%s (line %d)", r.key(), r.from)
}

// gpus returns its indices, however they were named to it.
func (r *run) gpus() []string {
	names := r.GPUs
	for gpu := range gpus {
		names = strings.ReplaceAll(names, driver.UUID(gpu), strconv.Itoa(gpu))
	}
	return strings.Split(names, ",")
}

func (e *evidence) index(entries []entry, mails []mailserver.Mail) {
	e.entries, e.runs, e.ofJob, e.actions, e.mailed = entries, nil, map[jobKey][]*run{}, map[action]int{}, map[string]bool{}
	open := map[int]*run{}
	for i, line := range entries {
		switch r := open[line.PID]; {
		case line.What == started:
			r = &run{entry: line, order: e.orders[line.Order], from: i + 1}
			e.runs, open[line.PID] = append(e.runs, r), r
			if !r.order.holds {
				e.ofJob[r.key()] = append(e.ofJob[r.key()], r)
			}
		case line.What == ended && r != nil:
			r.to, r.Code = i+1, line.Code
			delete(open, line.PID)
		default:
			e.actions[action{line.What, jobKey{line.Site, line.Job}}]++
		}
	}
	name := regexp.MustCompile(strings.Replace(nameFormat, "%d", `\d+`, 1))
	for _, mail := range mails {
		e.mailed[name.FindString(mail.Subject+mail.Text)] = true
	}
}

func (e *evidence) was(what kind, job jobKey) bool { return e.actions[action{what, job}] > 0 }

func (e *evidence) orderOf(j lab.Job) *order {
	var id int
	_, _ = fmt.Sscanf(j.Name, nameFormat, &id) // every job is named so
	return e.orders[id]
}

// findings are the ways in which a promise was broken.
type findings []string

func (f *findings) addf(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// violations returns the first few of each promise.
func (e *evidence) violations() (all []string) {
	const limit = 10
	for i, check := range []func() findings{e.oneHolder, e.neverFree, e.once, e.survived, e.notified, e.asYourself, e.rightProcess} {
		found := check()
		for _, finding := range found[:min(len(found), limit)] {
			all = append(all, fmt.Sprintf("promise %d is broken (%d times): %s", i+1, len(found), finding))
		}
	}
	return all
}

func (e *evidence) oneHolder() (f findings) {
	holders := map[string]*run{}
	for _, r := range e.runs {
		for _, gpu := range r.gpus() {
			last := holders[gpu]
			if last != nil && last.to > r.from {
				f.addf("%s started on GPU %s, which %s had until line %d", r, gpu, last, last.to)
			}
			if last == nil || r.to > last.to {
				holders[gpu] = r
			}
		}
	}
	return f
}

func (e *evidence) neverFree() (f findings) {
	type spot struct {
		site int
		gpu  string
	}
	closedAt, orderedAt := map[spot]int{}, map[int]int{}
	for i, line := range e.entries {
		switch line.What {
		case ordered:
			orderedAt[line.Order] = i
		case closed:
			closedAt[spot{line.Site, line.GPUs}] = i
		case opened:
			maps.DeleteFunc(closedAt, func(s spot, _ int) bool { return s.gpu == line.GPUs })
		case started:
			r := &run{entry: line, order: e.orders[line.Order], from: i + 1}
			for _, gpu := range r.gpus() {
				if at, ok := closedAt[spot{r.order.site, gpu}]; ok && at < orderedAt[line.Order] {
					f.addf("%s started on GPU %s, which was not free since line %d", r, gpu, at+1)
				}
			}
		}
	}
	return f
}

func (e *evidence) once() (f findings) {
	for _, o := range e.orders {
		for _, id := range o.accepted {
			if key := (jobKey{o.site, id}); !strings.HasPrefix(e.jobs[key].Name, o.name()) {
				f.addf("%s was accepted as %s, and is now %+v", key, o.name(), e.jobs[key])
			}
		}
	}
	for key, runs := range e.ofJob {
		if j := e.jobs[key]; len(runs) > j.Attempt {
			f.addf("%s started %d times, and is %+v", key, len(runs), j)
		}
		for i, r := range runs[1:] {
			if runs[i].to > r.from {
				f.addf("%s started while %s ran", r, runs[i])
			}
		}
	}
	for key, j := range e.jobs {
		if j.Ended.IsZero() {
			f.addf("%s never ended: %+v", key, j)
		}
		if limit := (1 + e.orderOf(j).retries) * (1 + e.actions[action{retried, key}]); j.Attempt > limit {
			f.addf("%s had %d attempts, of %d allowed", key, j.Attempt, limit)
		}
	}
	if len(e.leases) > 0 {
		f.addf("leases are left: %+v", e.leases)
	}
	return f
}

// survived excuses a job only if it was cancelled, or its own supervisor was killed.
func (e *evidence) survived() (f findings) {
	for _, r := range e.runs {
		if r.to == 0 {
			f.addf("%s was cut short", r)
		}
	}
	for key, j := range e.jobs {
		o, runs := e.orderOf(j), e.ofJob[key]
		if j.Ended.IsZero() || j.State == "cancelled" && e.was(cancelled, key) || j.State == "lost" && e.was(orphaned, key) {
			continue
		}
		if j.ExitCode != nil && *j.ExitCode == terminated && e.was(unconfirmed, key) {
			continue // a cancel that could not be saved has still sent its TERM
		}
		state, attempts := "succeeded", 1
		if o.code != 0 {
			state, attempts = "failed", 1+o.retries
		}
		switch disturbed := e.was(orphaned, key) || e.was(retried, key) || e.was(cancelled, key); {
		case j.State != state || j.ExitCode == nil || *j.ExitCode != o.code:
			f.addf("%s should have %s with %d, and is %+v", key, state, o.code, j)
		case len(runs) == 0 || runs[len(runs)-1].Code != o.code:
			f.addf("%s %s, but its last run did not say so: %v", key, state, runs)
		case !disturbed && (len(runs) != attempts || j.Attempt != attempts):
			f.addf("%s should have run %d times, and is %+v after %v", key, attempts, j, runs)
		}
	}
	return f
}

// notified is stricter than the promise: the servers come back, so every message must arrive.
func (e *evidence) notified() (f findings) {
	for key, j := range e.jobs {
		if slices.Contains([]string{"succeeded", "failed"}, j.State) && !e.was(hooked, key) {
			f.addf("the webhook never heard that %s %s", key, j.State)
		}
		if o := e.orderOf(j); o.mails && !j.Ended.IsZero() && !e.mailed[o.name()] {
			f.addf("no mail tells that %s %s", key, j.State)
		}
	}
	return f
}

func (e *evidence) asYourself() (f findings) {
	for _, r := range e.runs {
		if r.UID != r.order.uid || r.Env != r.order.secret() {
			f.addf("%s ran as %d with %q, and was ordered by %d with %q", r, r.UID, r.Env, r.order.uid, r.order.secret())
		}
	}
	for _, line := range e.entries {
		if line.What == leaked {
			f.addf("Redis has a job's environment in %s", line.Note)
		}
	}
	return f
}

func (e *evidence) rightProcess() (f findings) {
	for _, r := range e.runs {
		if r.Code == terminated && (r.order.holds || !e.was(cancelled, r.key())) {
			f.addf("%s was sent TERM, and nobody had cancelled it", r)
		}
	}
	for _, line := range e.entries {
		if line.What == signalled {
			f.addf("bystander %d ended with %d", line.PID, line.Code)
		}
	}
	return f
}
