package leases

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// maxWarning is how long before its end lease.expiring comes at the earliest.
const maxWarning = 5 * time.Minute

// ConfirmHold turns a draft into a hold: a lease whose holder is a process or the
// clock. It lasts for ttl, or with zero for as long as its process.
func (t *Table) ConfirmHold(id string, ttl time.Duration) {
	l := t.byID[id]
	t.confirm(l, ttl)
	t.out.AfterCommit(effect.Hold{Lease: l.Lease.Lease, Grace: t.grace})
	t.watchHolder(l)
	message := fmt.Sprintf("%s holds %s", l, mig.Name(l.GPUs, l.UUIDs))
	if ttl > 0 {
		message += " for " + units.FormatDuration(ttl)
	}
	t.out.Raise(l.Event(event.LeaseAcquired, message))
}

func (t *Table) watchHolder(l *entry) {
	if l.Holder.PID != 0 {
		t.out.Do(effect.Watch{Lease: l.ID, Process: l.Holder})
	}
}

// Exited takes the news that a hold's holder or supervisor has exited.
func (t *Table) Exited(id string, p model.Process) {
	l := t.byID[id]
	if l == nil || l.Draft || l.Job != 0 {
		return
	}
	overdue := l.StopsHolder && t.out.Due(l.Expires)
	switch {
	case p == l.Holder && overdue: // the supervisor is still ending what the holder started
		l.holderGone = true
		t.out.Do(effect.Watch{Lease: id, Process: l.Supervisor})
	case p == l.Holder:
		t.EndHold(id, event.LeaseReaped, "its process has exited")
	case p == l.Supervisor && overdue:
		t.EndHold(id, event.LeaseReaped, "its time has run out")
	}
}

// SupervisorDied replaces a hold's supervisor, unless that has been seen to.
func (t *Table) SupervisorDied(id string, p model.Process) {
	switch l := t.byID[id]; {
	case l == nil || l.Draft || l.replacing > 0 || l.Supervisor != p:
	case l.holderGone:
		t.EndHold(id, event.LeaseReaped, "its time has run out")
	default:
		t.replace(l)
	}
}

// replace asks for a supervisor that knows a hold's present GPUs and end. In
// between, the watcher's copies of the locks and the hold's notice keep the GPUs.
func (t *Table) replace(l *entry) {
	l.replacing++
	t.out.Do(effect.Replace{Lease: l.Lease.Lease})
}

// Replaced takes a hold's new supervisor, or the zero Process if none could be
// started. SupervisorDied then leads to another try.
func (t *Table) Replaced(id string, supervisor model.Process) {
	l := t.byID[id]
	if l.replacing--; l.replacing == 0 && supervisor.PID != 0 {
		l.Supervisor = supervisor
		t.save(l)
		t.out.AfterCommit(effect.Hold{Lease: l.Lease.Lease, Grace: t.grace})
	}
}

// Replacing reports whether any hold waits for a new supervisor.
func (t *Table) Replacing() bool {
	return slices.ContainsFunc(t.byAge, func(l *entry) bool { return l.replacing > 0 })
}

// EndHold ends one, and says why.
func (t *Table) EndHold(id string, typ event.Type, why string) {
	l := t.byID[id]
	if l.CancelledBy != "" {
		defer t.out.ActFor(l.CancelledBy)()
		why = "cancelled by " + l.CancelledBy
	}
	t.End(id)
	if l.Run != 0 {
		why += fmt.Sprintf("; it was job %d (%s), in a terminal, so gpuwatch did not see its exit code", l.Run, l.Note)
	}
	t.out.Raise(l.Event(typ, fmt.Sprintf("%s of %s has ended: %s", l, mig.Name(l.GPUs, l.UUIDs), why)))
}

// Shrink takes GPUs out of a hold, and ends it if none is left.
func (t *Table) Shrink(id string, gpus []int, why string) {
	l := t.byID[id]
	var staying, leaving model.Lease
	for i, index := range l.GPUs {
		part := &staying
		if slices.Contains(gpus, index) {
			part = &leaving
		}
		part.GPUs, part.UUIDs = append(part.GPUs, index), append(part.UUIDs, l.UUIDs[i])
	}
	if len(staying.GPUs) == 0 {
		t.EndHold(id, event.LeaseReleased, why)
		return
	}
	e := l.Event(event.LeaseReleased, fmt.Sprintf("%s has released %s: %s", l, text.GPUs(leaving.GPUs), why))
	e.GPUs = leaving.GPUs
	t.charge(l)
	l.GPUs, l.UUIDs = staying.GPUs, staying.UUIDs
	t.save(l)
	t.replace(l)
	t.left = append(t.left, Departure{id, leaving.UUIDs})
	t.out.Raise(e)
}

// Renew has a hold last for ttl from now.
func (t *Table) Renew(id string, ttl time.Duration) {
	l := t.byID[id]
	l.Renewed, l.Expires, l.Warned = t.out.Now(), t.out.Now().Add(ttl), false
	t.save(l)
	t.replace(l)
	t.out.Raise(l.Event(event.LeaseRenewed, fmt.Sprintf("%s of %s is renewed for %s", l, mig.Name(l.GPUs, l.UUIDs), units.FormatDuration(ttl))))
}

// next returns when a hold must next be looked at, or zero for never.
func (l *entry) next() time.Time {
	switch {
	case l.Draft || l.Job != 0 || l.Expires.IsZero() || l.Warned && l.StopsHolder:
		return time.Time{}
	case l.Warned:
		return l.Expires
	}
	return l.Expires.Add(-min(maxWarning, l.Expires.Sub(cmp.Or(l.Renewed, l.Since))/5))
}

// Next returns when Tick is due, or zero for never.
func (t *Table) Next() (next time.Time) {
	for _, l := range t.byAge {
		next = effect.Earliest(next, l.next())
	}
	return next
}

// Tick warns of the holds that are about to end, and ends those whose time has come.
func (t *Table) Tick() {
	for _, l := range t.byAge {
		switch left := l.Expires.Sub(t.out.Now()); {
		case !t.out.Due(l.next()):
		case left > 0 || l.StopsHolder:
			l.Warned = true
			t.save(l)
			t.out.Raise(l.Event(event.LeaseExpiring, fmt.Sprintf("%s of %s ends in %s", l, mig.Name(l.GPUs, l.UUIDs), units.FormatDuration(left))))
		default:
			t.EndHold(l.ID, event.LeaseReaped, "its time has run out")
		}
	}
}
