package watcher

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// An AcquireRequest asks for a lease that a process or the clock holds.
type AcquireRequest struct {
	// Lease is the id to give it, from event.NewID. With it the request is safe to
	// repeat, and can be taken back even if its answer never came.
	Lease string     `json:"lease"`
	Need  model.Need `json:"need"`
	// Holder is the process that holds it. With none it lasts for Need.Time; with
	// both, the holder is ended at that time.
	Holder proc.ID `json:"holder"`
	Note   string  `json:"note"`
	// Run marks a command that stays in the queue's list while it holds the lease.
	Run bool `json:"run"`
	// NoWait gives up after one look, and Timeout after that long.
	NoWait  bool          `json:"no_wait"`
	Timeout time.Duration `json:"timeout_ns"`
}

// A waiter is a command that waits in the queue. It is not stored: if the watcher
// restarts, the command asks again.
type waiter struct {
	AcquireRequest
	id        int64
	user      model.User
	submitted time.Time
	answer    chan acquired
}

type acquired struct {
	grant jobenv.Grant
	err   error
}

// Acquire waits its turn for GPUs.
func (w *Watcher) Acquire(ctx context.Context, c Caller, r AcquireRequest) (jobenv.Grant, error) {
	if err := cmp.Or(w.checkHold(c, r), w.awaitGPUs(ctx)); err != nil {
		return jobenv.Grant{}, err
	}
	v := &waiter{AcquireRequest: r, user: c.User, answer: make(chan acquired, 1)}
	_, err := write(ctx, w, c, func() (None, error) { return None{}, w.addWaiter(c, v) })
	if r.Holder.PID != 0 {
		defer w.onExit(r.Holder, func() { w.refuse(v, refusef("PID %d has exited, and was to hold the lease", r.Holder.PID)) })()
	}
	var got acquired
	if err == nil {
		got, err = receive(ctx, w, v.answer)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		w.post(func() { w.withdraw(v) })
	}
	return got.grant, cmp.Or(err, got.err)
}

func (w *Watcher) checkHold(c Caller, r AcquireRequest) error {
	if id, err := hex.DecodeString(r.Lease); err != nil || len(id) != len(event.NewID())/2 {
		return invalidf("%q is not a lease id", r.Lease)
	}
	if len(r.Note) > longestName {
		return invalidf("the note is over the limit of %d bytes", longestName)
	}
	switch {
	case r.Holder.PID == 0 && r.Need.Time <= 0:
		return invalidf("a lease needs a holder: a process, or --ttl")
	case r.Holder.PID == 0:
		return nil
	case !r.Holder.Visible():
		return refusef("the watcher is in another PID namespace, and could not tell when PID %d exits; use --ttl", r.Holder.PID)
	}
	uid, err := proc.UID(r.Holder.PID)
	if err != nil || !r.Holder.Alive() {
		return refusef("there is no process with PID %d", r.Holder.PID)
	}
	if uid != c.UID && c.UID != 0 {
		return refusef("PID %d is %s's, and only your own process can hold your lease; use --pid or --ttl", r.Holder.PID, proc.UserName(uid))
	}
	return nil
}

func (w *Watcher) addWaiter(c Caller, v *waiter) error {
	if l := w.leases[v.Lease]; l != nil {
		if l.draft || l.Job != 0 || l.User != v.user {
			return refusef("lease %s exists already", v.Lease)
		}
		if l.locked() {
			v.answer <- acquired{grant: w.grantOf(l, l.Run)}
			return nil
		}
		w.endHold(l, event.LeaseReleased, "another took its GPUs while the watcher was down")
	}
	for _, other := range w.waiters {
		if other.Lease == v.Lease {
			return refusef("lease %s is being waited for already", v.Lease)
		}
	}
	if err := cmp.Or(w.checkNeed(c, v.Need), w.feasible(v.Need), w.checkRoom(1)); err != nil {
		return err
	}
	w.vitals.LastJob++
	vitalsTable.Put(w.lazily(), only, w.vitals)
	v.id, v.submitted = w.vitals.LastJob, time.Now()
	w.waiters[v.id] = v
	w.enqueue(&request{
		Request: placement.Request{ID: v.id, Submitted: v.submitted, Need: v.Need},
		terms:   &model.Lease{ID: v.Lease, User: v.user, Holder: v.Holder, Note: v.Note, StopsHolder: v.Holder.PID != 0 && v.Need.Time > 0},
		begin:   func(l *lease) error { return w.serve(v, l) },
	})
	if v.Timeout > 0 {
		w.later(v.Timeout, func() { w.turnAway(v, "no GPU after "+units.FormatDuration(v.Timeout)) })
	}
	return nil
}

func (w *Watcher) serve(v *waiter, l *lease) error {
	// Its own processes may have been there first.
	l.Beside = slices.DeleteFunc(l.Beside, func(pid int) bool { return descends(pid, v.Holder) })
	if v.Run {
		l.Run = v.id
	}
	if err := w.beginHold(l, v.Need.Time); err != nil {
		return err
	}
	delete(w.waiters, v.id)
	w.then(func() { v.answer <- acquired{grant: w.grantOf(l, l.Run)} })
	return nil
}

func (w *Watcher) grantOf(l *lease, job int64) jobenv.Grant {
	return jobenv.Grant{Job: job, GPUs: l.GPUs, UUIDs: l.UUIDs, ByUUID: w.cfg.Queue.UUIDs || jobenv.IndicesMislead(w.sampling.gpus())}
}

// turnAway refuses a waiter, and tells it what was in its way.
func (w *Watcher) turnAway(v *waiter, why string) {
	if w.waiters[v.id] == v {
		w.refuse(v, refusef("%s: %s", why, w.explainer().reason(v.id)))
	}
}

// refuse answers a waiter with no, unless it has had its answer.
func (w *Watcher) refuse(v *waiter, err error) {
	if w.waiters[v.id] == v {
		v.answer <- acquired{err: err}
		w.dismiss(v)
	}
}

func (w *Watcher) dismiss(v *waiter) {
	delete(w.waiters, v.id)
	w.dequeue(v.id)
}

// withdraw undoes all that was done for a command that has gone away.
func (w *Watcher) withdraw(v *waiter) {
	if v.id == 0 || w.ctx.Err() != nil { // after a restart it asks again
		return
	}
	w.dismiss(v)
	if l := w.leases[v.Lease]; l != nil && !l.draft {
		w.endHold(l, event.LeaseReleased, "its command gave up")
	}
}

// dismissImpatient turns away those who would not wait, once a sample has been
// tried for them. After a lost race they get another look.
func (w *Watcher) dismissImpatient() {
	for _, v := range w.waiters {
		r := w.requests[v.id]
		looked := w.sampling.failure != nil || w.sampling.began.After(v.submitted)
		if v.NoWait && looked && (r.setback != "" || !r.granted && time.Now().After(w.guards.pausedUntil)) {
			w.turnAway(v, "no GPU now")
		}
	}
}
