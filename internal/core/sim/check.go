package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// This file has the checks. They go by what the model has seen happen, and by what is
// on the disks, and not by what a core believes.

const (
	storedJobs        = effect.Table[model.Job]("jobs")
	storedSubmissions = effect.Table[model.Submission]("submissions")
	storedLeases      = effect.Table[model.Lease]("leases")
	// maxSampleAge is the oldest that the docs let a sample be acted on.
	maxSampleAge = 3 * time.Second
)

// A jobKey names a job by the watcher that accepted it.
type jobKey struct {
	owner *watcher
	id    int64
}

// A record is what users have been told, and what has become of it.
type record struct {
	jobs map[jobKey]*jobRecord
	// listed holds the processes that a driver has listed, or a user has named as a holder.
	listed map[model.Process]bool
	// choices is by watcher and lease, until that is on the disk.
	choices map[string]choice
}

type jobRecord struct {
	// user is set once the job has been accepted.
	user           string
	expectsMessage bool
	starts         int
	last           *attempt
	ended, mailed  bool
}

// A sighting is one sample, as the model took it.
type sighting struct {
	sequence int64
	at       time.Time
	snapshot *sampler.Snapshot
}

// sampled is a sample on its way to the core.
type sampled struct {
	core.Sampled
	sighting
}

// attemptEnded is the news of a job's end on its way to the core.
type attemptEnded struct {
	core.AttemptEnded
	uuids    []string
	sequence int64
}

func newRecord() record {
	return record{map[jobKey]*jobRecord{}, map[model.Process]bool{}, map[string]choice{}}
}

func (r *record) job(key jobKey) *jobRecord {
	if r.jobs[key] == nil {
		r.jobs[key] = &jobRecord{}
	}
	return r.jobs[key]
}

func (r *record) published(x *watcher, e event.Event) {
	if slices.Contains([]event.Type{event.JobSucceeded, event.JobFailed, event.JobCancelled, event.JobTimedOut, event.JobLost}, e.Type) {
		r.job(jobKey{x, e.Job}).ended = true
	}
}

func (r *record) arrived(x *watcher, d model.Delivery) {
	r.job(jobKey{x, d.Message.Event.Job}).mailed = true
}

func (x *watcher) noteInputs(inputs []core.Input) {
	for _, in := range inputs {
		switch in := in.(type) {
		case sampled:
			x.seen = in.sighting
		case attemptEnded:
			for _, uuid := range in.uuids {
				x.left[uuid] = in.sequence
			}
		}
	}
}

func stored[T any](x *watcher, table effect.Table[T], key string) T {
	record, err := table.Get(x.disk, key)
	if err != nil {
		broken("the store", "%v", err)
	}
	return record
}

// keyOf names a job of this watcher by its owner.
func (x *watcher) keyOf(j model.Job) jobKey {
	if origin := stored(x, storedSubmissions, effect.Number(j.Submission)).Origin; origin != nil {
		return jobKey{x.watcherNamed(origin.Watcher), origin.Job}
	}
	return jobKey{x, j.ID}
}

// checkState runs after every step.
func (x *watcher) checkState() {
	if err := x.state.Check(); err != nil {
		broken("a part's invariant", "on %s, %v", x.id, err)
	}
	x.checkBookings()
	for key, j := range x.record.jobs {
		if key.owner == x && j.user != "" && !j.ended && !storedJobs.Has(x.disk, effect.Number(key.id)) {
			broken("promise 3", "job %d of %s was accepted, and is not on its disk", key.id, x.id)
		}
	}
}

// checkClaim runs when a core has chosen GPUs.
func (x *watcher) checkClaim(e effect.Claim) {
	l, s := &e.Lease, x.seen
	if len(l.GPUs) == 0 {
		return
	}
	x.noteChoice(l.ID)
	if s.snapshot == nil || x.now.Sub(s.at) > max(maxSampleAge, 3*x.cfg.Sampler.Interval) {
		broken("promise 2", "%s chose GPUs %v on a sample that failed or is stale", x.id, l.GPUs)
	}
	for i, index := range l.GPUs {
		if !mig.Has(&s.snapshot.GPUs[index], l.UUIDs[i]) {
			broken("promise 2", "%s chose %s, which its sample does not show", x.id, l.UUIDs[i])
		}
		if s.snapshot.GPUs[index].Error != "" {
			broken("promise 2", "%s chose GPU %d, which could not be read", x.id, index)
		}
		if x.left[l.UUIDs[i]] > s.sequence && !l.Shared {
			broken("promise 2", "%s chose GPU %d on a sample from before its last job left", x.id, index)
		}
	}
}

// checkStart runs when a job's command is about to.
func (x *watcher) checkStart(a *attempt) {
	l, key, j := &a.lease, a.job, x.record.job(a.job)
	if stored(x, storedLeases, l.ID).Supervisor != l.Supervisor {
		broken("promise 4", "job %d starts on %s, and its supervisor is not on the disk", l.Job, x.id)
	}
	j.starts, j.last = j.starts+1, a
	if attempts := stored(key.owner, storedJobs, effect.Number(key.id)).Attempt; j.starts > attempts {
		broken("promise 3", "job %d of %s starts %d times in %d attempts", key.id, key.owner.id, j.starts, attempts)
	}
	if j.user != "" && j.user != l.User.Name {
		broken("promise 6", "%s's job %d runs as %s", j.user, key.id, l.User.Name)
	}
	held := map[string]float64{}
	count := func(l *model.Lease) {
		for _, uuid := range l.UUIDs {
			// An instance that has been redrawn is no part of a GPU any more.
			if l.Fraction == 0 || slices.Contains(x.machine.cards[l.GPUs[0]].devices(), uuid) {
				held[uuid] = cmp.Or(l.Fraction, 1)
			}
		}
	}
	count(l)
	for _, other := range x.holders() {
		if other.ID != l.ID && overlap(other.UUIDs, l.UUIDs) && (!other.Shared || !l.Shared) {
			broken("promise 1", "on %s, %s and %s have the same GPU", x.machine.name, l, &other)
		}
		if other.User == l.User && !other.Preemptible && x.leases[other.ID] != nil {
			count(&other)
		}
	}
	total := -1e-9 // the noise of adding
	for _, size := range held {
		total += size
	}
	if quota := x.cfg.Queue.MaxGPUsPerUser; len(x.config["users"]+x.config["groups"]) == 0 && quota > 0 && !l.Preemptible && total > float64(quota) {
		broken("the quota", "%s holds %v on %s", l.User.Name, held, x.id)
	}
}

// holders returns the leases on a machine whose job runs, or whose supervisor holds.
func (x *watcher) holders() (leases []model.Lease) {
	for _, p := range x.machine.processes {
		if p.alive && p.attempt != nil {
			leases = append(leases, p.attempt.lease)
		}
	}
	for _, n := range x.machine.notices {
		if x.machine.find(n.Supervisor).alive && (n.Expires.IsZero() || x.now.Before(n.Expires)) {
			leases = append(leases, n.Lease)
		}
	}
	return leases
}

func (x *watcher) checkSignal(id model.Process) {
	if !x.record.listed[id] {
		broken("promise 7", "%s signals PID %d, which it never saw", x.id, id.PID)
	}
}

// heal mends every fault and lets all work end. Then each job must be over, as it
// really ended, with its event and its message.
func (w *World) heal() error {
	w.redis.down, w.redis.lossy, w.mailDown = false, false, false
	for _, x := range w.watchers {
		x.diskFull, x.foldersFail, x.crashIn, x.machine.driverDown = false, false, 0, false
		for _, c := range x.machine.cards {
			c.lost = false
		}
		if err := x.start(); err != nil {
			return err
		}
	}
	var stopped []*process
	for _, m := range w.machines {
		stopped = append(stopped, slices.DeleteFunc(slices.Clone(m.processes), func(p *process) bool { return !p.stopped })...)
	}
	w.wait(w.watchers[0].cfg.Queue.Grace + time.Second)
	for _, p := range stopped {
		if p.alive {
			broken("KILL after TERM", "%s had TERM, and still runs", p.name)
		}
	}
	for round := 0; w.endAllWork(); round++ {
		// Time passes only if that is all that they wait for.
		if w.settle(); !w.anyJobRuns() {
			w.wait(2 * time.Second)
		}
		if round > 500 {
			broken("progress", "jobs still wait, with every fault mended:\n%s", w.queues())
		}
	}
	w.wait(2 * time.Second)
	for key, j := range w.record.jobs {
		if j.user != "" {
			checkEnd(key, j)
		}
	}
	return nil
}

func (w *World) anyJobRuns() bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool {
		return slices.ContainsFunc(m.processes, func(p *process) bool { return p.alive && p.attempt != nil })
	})
}

// endAllWork reports whether any job was not over.
func (w *World) endAllWork() (open bool) {
	root := model.Caller{User: userNamed("root")}
	for _, x := range w.watchers {
		for _, p := range x.machine.processes {
			if p.alive && p.name != "gpuwatch" && p.name != "supervisor" {
				p.exit(0)
			}
		}
		for _, j := range x.state.Queue(root, model.QueueRequest{}) {
			// One that was accepted before the GPUs were known may ask for more than there are.
			of := stored(x, storedSubmissions, effect.Number(stored(x, storedJobs, effect.Number(j.ID)).Submission))
			verb := core.Resume
			if of.Offer == nil && x.state.CheckHere(root, of.Need) != nil {
				verb = core.Cancel
			}
			if open = true; j.State == model.Paused || verb == core.Cancel {
				x.call(func(call effect.Call) core.Input {
					return core.Control{From: core.From{Call: call, Caller: root}, Verb: verb, IDs: []int64{j.ID}}
				}, func(effect.Reply) {})
			}
		}
	}
	return open
}

func checkEnd(key jobKey, j *jobRecord) {
	kept := stored(key.owner, storedJobs, effect.Number(key.id))
	switch told := kept.State == model.Succeeded || kept.State == model.Failed; {
	case !kept.State.Ended() || !j.ended:
		broken("promise 3", "job %d of %s is %q, and its end is in no history", key.id, key.owner.id, kept.State)
	case told && (j.last == nil || j.last.result == nil || j.last.result.ExitCode != *kept.ExitCode):
		broken("promise 4", "job %d of %s has the exit code %d, which its last attempt did not end with", key.id, key.owner.id, *kept.ExitCode)
	case j.expectsMessage && !j.mailed:
		broken("promise 5", "no message has told of the end of job %d of %s", key.id, key.owner.id)
	}
}
