package watcher

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A lease is a stored one, with what lasts only as long as this process.
type lease struct {
	model.Lease
	// draft is set until it is confirmed. A draft has its locks and stands in the
	// way of other grants, but is neither stored nor shown.
	draft bool
	// group is the sweep that a draft is for.
	group int64
	// locks are the watcher's copies. After a restart it may have none.
	locks   guard.Held
	unwatch context.CancelFunc
	charged time.Time
	// unordered is set until a job's start is committed, which a full disk puts off.
	unordered bool
	// ending is set once the processes of a lost job are being ended.
	ending bool
}

func (l *lease) String() string {
	switch {
	case l.Job != 0:
		return fmt.Sprintf("%s's job %d", l.User.Name, l.Job)
	case l.Reserved:
		return l.User.Name + "'s reservation"
	case l.Holder.PID != 0:
		return fmt.Sprintf("%s's lease for PID %d", l.User.Name, l.Holder.PID)
	}
	return l.User.Name + "'s lease"
}

func (l *lease) where() string { return text.GPUs(l.GPUs) }

func (l *lease) event(typ event.Type, message string) event.Event {
	return event.Event{Type: typ, Message: message, GPUs: l.GPUs, Job: l.Job, User: l.User.Name, Lease: l.ID}
}

// shown returns the lease as anyone may see it.
func (l *lease) shown(host string) sampler.Lease {
	s := sampler.Lease{
		ID: l.ID, User: sampler.Text(l.User.Name), Host: host, GPUs: l.GPUs, Since: l.Since, Note: l.Note,
		PID: unlessZero(l.Holder.PID), Job: unlessZero(l.Job), Expires: unlessZero(l.Expires), Shared: l.Shared,
	}
	if l.Shared {
		s.Memory = l.Memory
	}
	return s
}

func unlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// sortedLeases returns the confirmed leases, oldest first.
func (w *Watcher) sortedLeases() []*lease {
	leases := slices.DeleteFunc(slices.Collect(maps.Values(w.leases)), func(l *lease) bool { return l.draft })
	slices.SortFunc(leases, func(a, b *lease) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ID, b.ID)) })
	return leases
}

// knownLeases returns this watcher's leases of GPUs, and those that guards show.
func (w *Watcher) knownLeases() []sampler.Lease {
	shown := []sampler.Lease{}
	for _, l := range w.sortedLeases() {
		if len(l.GPUs) > 0 {
			shown = append(shown, l.shown(w.host))
		}
	}
	return append(shown, w.guards.foreign()...)
}

// revealLocks adds the leases that show only as locks.
func (w *Watcher) revealLocks(s *sampler.Snapshot) {
	probed := *s
	probed.GPUs = slices.DeleteFunc(slices.Clone(s.GPUs), func(gpu sampler.GPU) bool { return w.drafted(gpu.UUID) })
	w.options.Locks.Reveal(&probed)
	s.Leases = probed.Leases
}

func (w *Watcher) drafted(uuid string) bool {
	for _, l := range w.leases {
		if l.draft && slices.Contains(l.UUIDs, uuid) {
			return true
		}
	}
	return false
}

// taken reports whether a GPU was leased in s, or has been leased or drafted since.
func (w *Watcher) taken(s *sampler.Snapshot, gpu *sampler.GPU) bool {
	for _, l := range w.leases {
		if slices.Contains(l.UUIDs, gpu.UUID) {
			return true
		}
	}
	return s.Leased(gpu.Index) || w.settling(gpu.UUID)
}

// reindexLeases follows GPUs that the driver has numbered anew.
func (w *Watcher) reindexLeases(s *sampler.Snapshot) {
	for _, l := range w.leases {
		for i := range s.GPUs {
			if k := slices.Index(l.UUIDs, s.GPUs[i].UUID); k >= 0 && l.GPUs[k] != s.GPUs[i].Index {
				l.GPUs = slices.Clone(l.GPUs) // earlier snapshots share it
				l.GPUs[k] = s.GPUs[i].Index
			}
		}
	}
}

func (w *Watcher) saveLease(l *lease) {
	leaseTable.Put(w.change(), l.ID, l.Lease)
	w.guards.stale, w.sampling.leasesMoved = true, true
}

// confirm turns a draft into a lease, which takes the place of the user's
// reservations of its GPUs.
func (w *Watcher) confirm(l *lease) {
	for _, reserved := range w.sortedLeases() {
		if reserved.Reserved {
			w.shrink(reserved, l.GPUs, event.LeaseReleased, "taken up")
		}
	}
	l.draft, l.charged = false, l.Since
	w.saveLease(l)
	w.wantSample()
}

// discard drops a draft, or nothing if l is nil.
func (w *Watcher) discard(l *lease) {
	if l != nil {
		l.locks.Close()
		delete(w.leases, l.ID)
		w.guards.stale = true
	}
}

// drop ends a lease whose supervisor has let go of the locks.
func (w *Watcher) drop(l *lease) {
	now := time.Now()
	if l.unwatch != nil {
		l.unwatch()
	}
	w.charge(l, now)
	w.saveUsage(now)
	w.discard(l)
	leaseTable.Delete(w.change(), l.ID)
	w.leave(l, l.UUIDs)
}

// leave notes that a lease has left GPUs, which are given out only on a later sample.
func (w *Watcher) leave(l *lease, uuids []string) {
	for _, uuid := range uuids {
		w.presence.left[uuid] = departure{l.ID, time.Now()}
	}
	w.sampling.leasesMoved = true
	w.vacated()
}

// resume takes up a lease that an earlier watcher granted.
func (w *Watcher) resume(l *lease) {
	if l.Supervisor.Alive() {
		l.locks = w.options.Locks.Adopt(l.UUIDs, runner.BorrowLocks(l.Supervisor))
	}
	w.relock(l)
	if l.Job == 0 {
		w.resumeHold(l)
		return
	}
	l.unwatch = w.onExit(l.Supervisor, func() { w.supervisorGone(l, nil) })
	if j := w.jobs.byID[l.Job]; j.Cancelling {
		w.stopAttempt(j)
	}
}

// locked reports whether the watcher has copies of all the lease's locks.
func (l *lease) locked() bool { return len(l.locks) == len(l.UUIDs) }

// relock takes locks that have lapsed. It fails for as long as anyone has them,
// the lease's own processes too.
func (w *Watcher) relock(l *lease) {
	if l.locked() {
		w.options.Locks.Mend(l.locks, l.Shared, l.User.UID)
		return
	}
	if locks, err := w.options.Locks.Retake(l.ID, l.UUIDs, l.Shared, l.User.UID); err == nil {
		l.locks.Close()
		l.locks = locks
	}
}

// tendLeases mends what can be lost without a sign to the watcher.
func (w *Watcher) tendLeases() {
	for _, l := range w.sortedLeases() {
		w.relock(l)
		if l.Job == 0 && l.locked() && !l.Supervisor.Alive() {
			_ = w.seat(l) // the watcher's own copies keep the locks until the next try
		}
		if j := w.jobs.byID[l.Job]; j != nil && j.State == model.Lost {
			w.tendLost(l, j)
		}
	}
}

// Leases returns all that are on this host, other watchers' too.
func (w *Watcher) Leases(ctx context.Context, c Caller, _ None) ([]sampler.Lease, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return nil, err
	}
	return read(ctx, w, c, func() ([]sampler.Lease, error) {
		return w.current(cmp.Or(w.sampling.latest, &sampler.Snapshot{})).Leases, nil
	})
}

func (w *Watcher) hasDrafts() bool { return len(w.sortedLeases()) < len(w.leases) }
