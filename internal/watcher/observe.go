package watcher

import (
	"context"
	"errors"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// observe takes a snapshot through the whole pipeline.
func (w *Watcher) observe(snapshot *sampler.Snapshot, began time.Time) {
	s := &w.sampling
	failure, previous := s.failure, s.latest
	s.latest, s.began, s.failure, s.retryGap = snapshot, began, nil, 0
	if failure != nil && !errors.Is(failure, errReleased) {
		w.emit(event.Event{Type: event.SamplerRecovered, Message: "the GPUs can be read again"})
	}
	if warning := s.pace.Add(snapshot.Took); warning != "" {
		w.remark("%s", warning)
	}
	w.annotate(snapshot, previous)
	if w.fresh() == nil {
		w.wantSample() // it took so long that it tells of the past
		return
	}
	w.keepHistory(snapshot)
	changes := w.announce(w.engine.Step(snapshot))
	w.schedule() // before the actions, so that a reservation does not jump the queue
	w.act(changes)
	w.runReaps()
	s.ruled = time.Time{}
	if next, ok := w.engine.Next(); ok && next.After(snapshot.Time) {
		s.ruled = next
	}
}

// annotate adds what only the watcher knows. The snapshot is not changed after it.
func (w *Watcher) annotate(s, previous *sampler.Snapshot) {
	s.Host, s.Spacing = w.host, w.sampling.pace.Spacing(w.cfg.Sampler.Interval)
	w.cfg.Sampler.Apply(s)
	for i := range s.GPUs {
		if gpu := &s.GPUs[i]; gpu.UUID == "" {
			gpu.UUID = nameless(gpu.Index)
		}
	}
	w.reindexLeases(s)
	w.addWork(s)
	w.attribute(s)
	for i := range s.GPUs {
		w.mark(&s.GPUs[i], s, previous)
	}
}

// addWork sets the leases and the counts of jobs as they are now.
func (w *Watcher) addWork(s *sampler.Snapshot) {
	s.Leases = w.knownLeases()
	w.revealLocks(s)
	s.Queued = sampler.Known(float64(w.jobs.waiting() + len(w.waiters)))
	s.Running = sampler.Known(float64(w.jobs.running()))
}

// keepHistory records a sample each history.every, and sooner if leases changed.
func (w *Watcher) keepHistory(snapshot *sampler.Snapshot) {
	s, interval := &w.sampling, snapshot.Spacing
	spacing := max(w.cfg.History.Every, interval)
	if age := time.Since(s.recorded); age < spacing-interval/2 && (!s.leasesMoved || age < time.Second) {
		return
	}
	s.recorded, s.leasesMoved = time.Now(), false
	recorded := *snapshot
	recorded.Spacing = spacing
	w.journal.add(entry{sample: &recorded})
}

// Snapshot samples the host now.
func (w *Watcher) Snapshot(ctx context.Context, c Caller, _ None) (*sampler.Snapshot, error) {
	if err := w.awaitSample(ctx, func() bool { return true }); err != nil {
		return nil, err
	}
	return read(ctx, w, c, func() (*sampler.Snapshot, error) {
		if w.sampling.failure != nil {
			return nil, unavailablef("%v", w.sampling.failure)
		}
		return w.current(w.sampling.latest), nil
	})
}

// current returns a snapshot, or nil, with the leases that there are by now.
func (w *Watcher) current(snapshot *sampler.Snapshot) *sampler.Snapshot {
	if snapshot == nil {
		return nil
	}
	s := *snapshot
	w.addWork(&s)
	return &s
}
