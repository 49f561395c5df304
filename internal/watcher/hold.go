package watcher

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// noGroup is the group of a hold's supervisor, which touches no file.
const noGroup = 65534

// beginHold confirms a draft as a hold: a lease whose holder is a process or the
// clock. It lasts for ttl, or with zero for as long as its process.
func (w *Watcher) beginHold(l *lease, ttl time.Duration) error {
	if ttl > 0 {
		l.Expires = time.Now().Add(ttl)
	}
	if err := w.seat(l); err != nil {
		return err
	}
	w.confirm(l)
	w.watchHolder(l)
	message := fmt.Sprintf("%s holds %s", l, l.where())
	if ttl > 0 {
		message += " for " + units.FormatDuration(ttl)
	}
	w.emit(l.event(event.LeaseAcquired, message))
	return nil
}

// seat gives a hold a new supervisor, which knows its present GPUs and expiry.
// In between, the watcher's copies and the hold's notice keep the GPUs.
func (w *Watcher) seat(l *lease) error {
	// A reservation may be for a name that has no account here.
	supervisor, err := w.pool.Take(w.account(max(l.User.UID, 0), noGroup, nil))
	if err != nil {
		return err
	}
	runner.Drop(l.Supervisor)
	l.Supervisor = supervisor.ID
	w.saveLease(l)
	w.then(func() {
		if w.leases[l.ID] != l {
			supervisor.Dismiss() // it has ended meanwhile
			return
		}
		notice := guard.Notice{UID: l.User.UID, UUIDs: l.UUIDs, Shared: l.Shared, Holder: l.Holder, Until: l.Expires}
		if err := w.options.Locks.Post(l.ID, notice); err != nil {
			w.remark("only its locks keep %s for %s: %v", l.where(), l, err)
		}
		// If this fails the supervisor is dead, and tendLeases finds it so.
		_ = supervisor.Hold(runner.Hold{Holder: l.Holder, Until: l.Expires, StopHolder: l.StopsHolder, Grace: w.cfg.Queue.Grace}, l.locks.Files())
	})
	return nil
}

func (w *Watcher) watchHolder(l *lease) {
	if l.Holder.PID == 0 {
		return
	}
	l.unwatch = w.onExit(l.Holder, func() {
		if !l.StopsHolder || time.Now().Before(l.Expires) {
			w.endHold(l, event.LeaseReaped, "its holder has exited")
			return
		}
		// The supervisor is still ending what the holder started.
		l.unwatch = w.onExit(l.Supervisor, func() { w.endHold(l, event.LeaseReaped, "its time has run out") })
	})
}

func (w *Watcher) resumeHold(l *lease) {
	if l.Supervisor.Boot != proc.Boot() {
		w.endHold(l, event.LeaseReaped, "the host has rebooted")
		return
	}
	w.watchHolder(l)
}

func (w *Watcher) endHold(l *lease, typ event.Type, why string) {
	runner.Drop(l.Supervisor)
	w.options.Locks.Withdraw(l.ID)
	w.drop(l)
	w.emit(l.event(typ, fmt.Sprintf("%s of %s has ended: %s", l, l.where(), why)))
}

// shrink takes GPUs out of a hold, and ends it if none is left.
func (w *Watcher) shrink(l *lease, gpus []int, typ event.Type, why string) {
	var staying, leaving []int
	var stayingUUIDs, leavingUUIDs []string
	for i, index := range l.GPUs {
		if slices.Contains(gpus, index) {
			leaving, leavingUUIDs = append(leaving, index), append(leavingUUIDs, l.UUIDs[i])
		} else {
			staying, stayingUUIDs = append(staying, index), append(stayingUUIDs, l.UUIDs[i])
		}
	}
	switch {
	case len(staying) == 0:
		w.endHold(l, typ, why)
		return
	case len(leaving) == 0:
		return
	}
	e := l.event(typ, fmt.Sprintf("%s has let go of %s: %s", l, text.GPUs(leaving), why))
	e.GPUs = leaving
	w.charge(l, time.Now())
	l.GPUs, l.UUIDs = staying, stayingUUIDs
	for _, uuid := range leavingUUIDs {
		_ = l.locks[uuid].Close()
		delete(l.locks, uuid)
	}
	if w.seat(l) != nil {
		runner.Drop(l.Supervisor) // it has too many locks; tendLeases replaces it
		w.saveLease(l)
	}
	w.then(func() { w.leave(l, leavingUUIDs) })
	w.emit(e)
}

// due returns when a hold must next be looked at, or zero for never.
func (l *lease) due() time.Time {
	switch {
	case l.draft || l.Job != 0 || l.Expires.IsZero() || l.Warned && l.StopsHolder:
		return time.Time{}
	case l.Warned:
		return l.Expires
	}
	const longestWarning = 5 * time.Minute
	return l.Expires.Add(-min(longestWarning, l.Expires.Sub(cmp.Or(l.Renewed, l.Since))/5))
}

func (w *Watcher) expireLeases(now time.Time) {
	for _, l := range w.leases {
		switch due := l.due(); {
		case due.IsZero() || now.Before(due):
		case now.Before(l.Expires) || l.StopsHolder:
			l.Warned = true
			w.saveLease(l)
			w.emit(l.event(event.LeaseExpiring, fmt.Sprintf("%s of %s ends in %s", l, l.where(), units.FormatDuration(l.Expires.Sub(now)))))
		default:
			w.endHold(l, event.LeaseReaped, "its time has run out")
		}
	}
}
