package watcher

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A request waits in line for GPUs: a job, a waiting command, or a place for
// another watcher's job.
type request struct {
	placement.Request
	// terms is its lease, as far as that is known beforehand.
	terms *model.Lease
	// begin is given a draft that has passed every guard, and must confirm or
	// discard it. An error puts the request back in line.
	begin func(*lease) error
	// granted is set while the request is out of line, for a draft or a pause.
	granted bool
	// setback says why its last grant came to nothing.
	setback string
	races   int
}

// The pauses before a request is planned again: after losing a race for a GPU,
// and after anything else.
const (
	racePause    = 20 * time.Millisecond
	troublePause = time.Second
)

func (w *Watcher) enqueue(r *request) {
	r.User = r.terms.User.Name
	w.requests[r.ID] = r
	w.queue.Add(r.Request)
	w.reconsider()
}

func (w *Watcher) dequeue(id int64) {
	if r := w.requests[id]; r != nil {
		delete(w.requests, id)
		w.queue.Remove(id)
		w.wantSample() // GPUs may have been held for it
	}
}

// schedule grants what can be granted. It runs when a sample has just come in, or
// when there is no fresh one and so no GPU to grant.
func (w *Watcher) schedule() {
	if w.pending.failure != nil || w.fleet.catchingUp() {
		return
	}
	w.conditions.step(w.queue.Conditions(), w.fresh())
	w.adoptRuns()
	if w.queue.Len() > 0 && time.Now().After(w.guards.pausedUntil) {
		for _, g := range w.queue.Plan(w.placementHost()) {
			w.grant(w.requests[g.ID], g.GPUs)
		}
	}
	w.dismissImpatient()
}

// grant takes a request out of line, and its GPUs through the guards.
func (w *Watcher) grant(r *request, gpus []int) {
	w.queue.Remove(r.ID)
	r.granted = true
	terms := *r.terms
	terms.GPUs, terms.Shared, terms.Memory = gpus, r.Need.Share, r.Need.Memory
	w.claim(terms, r.Group, func(l *lease, err error) {
		switch {
		case w.requests[r.ID] != r: // withdrawn while the guards were asked
			w.discard(l)
			w.wantSample()
		case err != nil:
			w.guards.pausedUntil = time.Now().Add(w.setBack(r, err))
			w.later(time.Until(w.guards.pausedUntil), w.reconsider)
			w.requeue(r)
		default:
			delete(w.requests, r.ID)
			if err := r.begin(l); err != nil {
				w.discard(l)
				w.requests[r.ID] = r
				w.later(w.setBack(r, err), func() { w.requeue(r) })
			}
		}
	})
}

// setBack notes why a grant failed, and returns how long to wait.
func (w *Watcher) setBack(r *request, err error) time.Duration {
	if errors.Is(err, guard.ErrHeld) {
		// The next sample or sync normally shows the winner. If not, do not spin.
		r.setback, r.races = "", r.races+1
		if r.races < 3 {
			return racePause
		}
	}
	r.setback = err.Error()
	return troublePause
}

func (w *Watcher) requeue(r *request) {
	if w.requests[r.ID] == r {
		r.granted = false
		w.queue.Add(r.Request)
		if time.Now().After(w.guards.pausedUntil) {
			w.reconsider()
		}
	}
}

// placementHost gathers what placement goes by.
func (w *Watcher) placementHost() placement.Host {
	now := time.Now()
	h := placement.Host{
		Now: now, Usage: w.usage.At(now), Limits: w.limits(), Elsewhere: w.fleet.elsewhere(),
		Settling: map[int]bool{}, Reserved: map[string]bool{}, GroupRunning: w.groupRunning(),
	}
	fresh := w.fresh()
	if fresh == nil || w.sampling.reopen { // a sample through the old handle proves nothing
		return h
	}
	s := w.withDrafts(fresh)
	s.GPUs = slices.Clone(s.GPUs)
	for _, l := range w.leases {
		h.Reserved[l.ID] = l.Reserved && !l.draft
	}
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		gpu.Drained, h.Settling[gpu.Index] = w.marks[gpu.UUID].Drained, w.settling(gpu.UUID)
	}
	h.Snapshot = s
	emptied := w.emptied(s)
	h.Offered, h.When = verdicts(w.engine, w.launchers, s, emptied), w.conditions.verdicts(s, emptied)
	h.WhyNotOffered = func(gpu int) (string, time.Duration) {
		return w.engine.WhyNot(slices.Sorted(maps.Keys(w.launchers)), gpu)
	}
	return h
}

// withDrafts returns a snapshot, or nil, with all that stands in the way of a grant by now.
func (w *Watcher) withDrafts(snapshot *sampler.Snapshot) *sampler.Snapshot {
	if snapshot == nil {
		return nil
	}
	s := *snapshot
	s.Leases = w.knownLeases()
	for _, l := range w.leases {
		if l.draft {
			s.Leases = append(s.Leases, l.shown(w.host))
		}
	}
	// A lease that another has dropped since the sample counts until the next one.
	for _, l := range snapshot.Leases {
		if l.Foreign && !slices.ContainsFunc(s.Leases, func(known sampler.Lease) bool { return known.ID == l.ID }) {
			s.Leases = append(s.Leases, l)
		}
	}
	return &s
}

func (w *Watcher) limits() placement.Limits {
	return placement.Limits{MaxGPUsPerUser: w.cfg.Queue.MaxGPUsPerUser, KeepFree: w.cfg.Queue.KeepFree}
}

// groupRunning counts, by sweep, the jobs that run or are about to.
func (w *Watcher) groupRunning() map[int64]int {
	running := map[int64]int{}
	for _, j := range w.jobs.active {
		running[j.Submission]++
	}
	for _, l := range w.leases {
		if l.draft {
			running[l.group]++
		}
	}
	return running
}
