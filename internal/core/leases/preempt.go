package leases

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
)

// GiveWay notes that a preemptible job must have left its GPUs by a time, and has its
// supervisor told. To call it again tells the supervisor again, and changes nothing.
func (t *Table) GiveWay(id string, by time.Time) {
	l := t.byID[id]
	if l.GivesWayBy.IsZero() {
		l.GivesWayBy = by
		t.save(l)
		t.out.CommitNow()
	}
	if !l.Unstarted {
		t.out.AfterTry(effect.GiveWay{Lease: l.Lease.Lease})
	}
}
