package leases

import (
	"cmp"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const stopTable = effect.Table[model.Stop]("stops") // by id

// Stop has a process sent TERM, and KILL after the grace. With family, the same goes
// for its descendants.
func (t *Table) Stop(p model.Process, family bool, reason string) {
	for _, s := range t.stops {
		if slices.Contains(s.Processes, p) && (s.Family || !family) {
			return
		}
	}
	s := model.Stop{ID: t.out.NewID(), Reason: reason, Processes: []model.Process{p}, Family: family, KillAt: t.out.Now().Add(t.grace)}
	stopTable.Put(t.out, s.ID, s)
	t.beginStop(s)
}

// CancelRun stops the command that holds a lease, with all that it has started.
func (t *Table) CancelRun(id string) {
	l := t.byID[id]
	l.CancelledBy = cmp.Or(l.CancelledBy, t.out.By())
	t.save(l)
	t.Stop(l.Holder, true, "cancelled by "+l.CancelledBy)
}

func (t *Table) beginStop(s model.Stop) {
	t.stops[s.ID] = s
	t.out.AfterCommit(effect.Stop{Stop: s})
}

// StopGrew stores the descendants that a stop has found. Once their parent has gone,
// the next watcher could not find them.
func (t *Table) StopGrew(id string, processes []model.Process) {
	s := t.stops[id]
	s.Processes = processes
	t.stops[id] = s
	stopTable.Put(t.out, id, s)
}

// Stopped forgets a stop whose processes are all gone.
func (t *Table) Stopped(id string) {
	delete(t.stops, id)
	stopTable.DeleteLazily(t.out, id)
}

// EndStrays does the work of a job's dead supervisor, on a cancel or at its time
// limit. Both are stored, so the next watcher comes to the same end.
func (t *Table) EndStrays(id string) {
	if l := t.byID[id]; !l.endingStrays {
		l.endingStrays = true
		t.out.AfterTry(effect.EndStrays{Lease: l.Lease.Lease, Grace: t.grace})
	}
}
