package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
)

// This file is the model of the daemon's launcher, and of supervisors.

// A lease is what one has on its host, from its claim until its release.
type lease struct {
	model.Lease
	locks map[string]*lock
	// ready is a supervisor that waits for an order.
	ready *process
}

type attemptKey struct {
	job     int64
	attempt int
}

// An attempt is what a job's folder knows of one, and its command.
type attempt struct {
	log     string
	start   time.Time
	limit   time.Duration
	lease   model.Lease
	job     jobKey
	command *process
	// stopped keeps one from beginning.
	begun, stopped, timedOut bool
	warned, preempted        bool
	exitCode                 int
	grace                    time.Duration
	result                   *model.Result
}

var errHeld, errNoFolder = errors.New("held by someone else"), errors.New("cannot make its folder")

const terminated = 128 + 15

func (x *watcher) owns(uuid string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(x.leases)), func(l *lease) bool { return slices.Contains(l.UUIDs, uuid) })
}

func (x *watcher) launch(e effect.Effect) {
	m := x.machine
	switch e := e.(type) {
	case effect.Claim:
		x.claim(e)
	case effect.Resume:
		x.resume(e)
	case effect.Release:
		x.release(e.Lease)
	case effect.Replace:
		x.replace(e)
	case effect.Hold:
		x.hold(e)
	case effect.Watch:
		p := m.find(e.Process)
		x.when(x.process, func() bool { return !p.alive }, func() { x.post(core.Exited{Lease: e.Lease, Process: e.Process}) })
	case effect.StartJob:
		x.startJob(e)
	case effect.SetLimit:
		for _, a := range x.attempts {
			if supervisor := m.find(e.Lease.Supervisor); a.lease.ID == e.Lease.ID && supervisor.alive && a.limit != e.Limit {
				x.setLimit(a, supervisor, e.Limit, e.Warning)
			}
		}
	case effect.StopJob:
		if a, supervisor := x.attempts[attemptKey{e.Lease.Job, e.Attempt}], m.find(e.Lease.Supervisor); a != nil && supervisor.alive {
			x.stopAttempt(a, supervisor)
		}
	case effect.GiveWay:
		x.giveWay(e.Lease)
	case effect.EndStrays:
		for _, p := range x.strays(e.Lease.ID) {
			x.terminate(m, p, x.process, x.now.Add(e.Grace))
		}
	default:
		panic(fmt.Sprintf("the model does not know the effect %T", e))
	}
}

func (x *watcher) claim(e effect.Claim) {
	l := &lease{Lease: e.Lease, locks: map[string]*lock{}}
	x.leases[l.ID] = l
	for _, id := range e.From {
		for uuid, held := range x.leases[id].locks {
			if slices.Contains(l.UUIDs, uuid) {
				l.locks[uuid], held.holders = held, append(held.holders, x.process)
			}
		}
	}
	prepare := func(passed bool) {
		outcome := core.Prepared{Lease: l.ID, UID: userNamed(l.User.Name).UID}
		switch {
		case !passed:
			outcome.Refused, outcome.Raced = errHeld, true
		case e.Submission != 0 && x.foldersFail:
			outcome.Failed = errNoFolder
		default:
			outcome.Supervisor = x.readySupervisor(l)
		}
		if l.ready == nil {
			x.release(l.ID)
		}
		x.post(outcome)
	}
	if locked := x.lock(l); locked && x.inFleet {
		x.soon(x.process, func() { prepare(x.redis.claim(x, l.Lease)) })
	} else {
		prepare(locked)
	}
}

// lock takes all the locks that a lease lacks, or none.
func (x *watcher) lock(l *lease) bool {
	lacking := slices.DeleteFunc(slices.Clone(l.UUIDs), func(uuid string) bool { return l.locks[uuid] != nil })
	for _, uuid := range lacking {
		if _, locked := x.machine.lockedBy(uuid, l.ID, l.Shared, x.now); locked {
			return false
		}
	}
	for _, uuid := range lacking {
		l.locks[uuid] = &lock{uuid: uuid, user: l.User.Name, shared: l.Shared, holders: []*process{x.process}}
		x.machine.locks = append(x.machine.locks, l.locks[uuid])
	}
	return true
}

// unlock closes the watcher's copy of a lock, of which it may have two.
func (x *watcher) unlock(l *lease, uuid string) {
	held := l.locks[uuid]
	i := slices.Index(held.holders, x.process)
	held.holders = slices.Delete(held.holders, i, i+1)
	delete(l.locks, uuid)
}

func (x *watcher) readySupervisor(l *lease) model.Process {
	if l.ready != nil {
		l.ready.alive = false
	}
	l.ready = x.machine.spawn(l.User.Name, "supervisor", nil)
	return l.ready.id
}

// order gives a lease's supervisor its copies of the locks.
func (l *lease) order() *process {
	supervisor := l.ready
	for _, held := range l.locks {
		held.holders = append(held.holders, supervisor)
	}
	l.ready = nil
	return supervisor
}

func (x *watcher) release(id string) {
	l := x.leases[id]
	if l == nil {
		return
	}
	for uuid := range l.locks {
		x.unlock(l, uuid)
	}
	if l.ready != nil {
		l.ready.alive = false
	}
	x.machine.find(l.Supervisor).alive = false
	delete(x.machine.notices, id)
	delete(x.leases, id)
}

func (x *watcher) resume(e effect.Resume) {
	l, supervisor := &lease{Lease: e.Lease, locks: map[string]*lock{}}, x.machine.find(e.Lease.Supervisor)
	x.leases[l.ID] = l
	for _, held := range x.machine.locks {
		if supervisor.alive && slices.Contains(held.holders, supervisor) {
			l.locks[held.uuid], held.holders = held, append(held.holders, x.process)
		}
	}
	if x.lock(l); l.Job != 0 {
		x.awaitOutcome(l.Lease, e.Attempt.Number)
	} else {
		x.tend(l)
	}
}

// tend reports the death of a hold's supervisor.
func (x *watcher) tend(l *lease) {
	supervisor := x.machine.find(l.Supervisor)
	current := func() bool { return x.leases[l.ID] == l && l.ready == nil && l.Supervisor == supervisor.id }
	x.when(x.process, func() bool { return !current() || !supervisor.alive && x.lock(l) }, func() {
		if current() {
			x.post(core.SupervisorDied{Lease: l.ID, Supervisor: l.Supervisor})
		}
	})
}

func (x *watcher) replace(e effect.Replace) {
	l := x.leases[e.Lease.ID]
	x.machine.find(l.Supervisor).alive = false
	l.Lease = e.Lease
	x.postNotice(l)
	for uuid := range l.locks {
		if !slices.Contains(l.UUIDs, uuid) {
			x.unlock(l, uuid)
		}
	}
	x.post(core.Prepared{Lease: l.ID, Supervisor: x.readySupervisor(l)})
}

func (x *watcher) postNotice(l *lease) {
	n := notice{Lease: l.Lease}
	if l.Holder.PID != 0 {
		n.holder = x.machine.find(l.Holder)
	}
	x.machine.notices[l.ID] = n
}

func (x *watcher) hold(e effect.Hold) {
	l, m := x.leases[e.Lease.ID], x.machine
	if l == nil || l.ready == nil || l.ready.id != e.Lease.Supervisor {
		return
	}
	l.Lease = e.Lease
	x.postNotice(l)
	supervisor, holder := l.order(), m.notices[l.ID].holder
	x.tend(l)
	if holder != nil {
		x.when(supervisor, func() bool { return !holder.alive }, func() { supervisor.alive = false })
	}
	if !l.Expires.IsZero() {
		x.at(supervisor, l.Expires, func() {
			if supervisor.alive = e.Lease.StopsHolder; supervisor.alive {
				x.terminate(m, holder, supervisor, x.now.Add(e.Grace))
			}
		})
	}
}

func (x *watcher) startJob(e effect.StartJob) {
	l := x.leases[e.Lease.ID]
	l.Lease = e.Lease
	if x.foldersFail {
		x.post(core.AttemptEnded{Lease: l.ID, NeverBegan: true, Cause: errNoFolder.Error()})
		return
	}
	locks := slices.Collect(maps.Values(l.locks))
	supervisor, a := l.order(), &attempt{lease: e.Lease, job: x.keyOf(e.Job), exitCode: terminated, grace: e.Grace}
	x.attempts[attemptKey{e.Job.ID, e.Job.Attempt}] = a
	x.awaitOutcome(e.Lease, e.Job.Attempt)
	finish := func() {
		a.result = &model.Result{ExitCode: a.exitCode, TimedOut: a.timedOut, Warned: a.warned, Preempted: a.preempted, Ended: x.now, Tail: a.log}
		if a.exitCode != 0 {
			a.result.Reason = fmt.Sprint("exit code ", a.exitCode)
		}
		supervisor.alive = false
	}
	x.soon(supervisor, func() {
		if a.begun = true; a.stopped {
			finish()
			return
		}
		x.checkStart(a)
		a.command = x.machine.spawn(e.Lease.User.Name, e.Job.Name, supervisor)
		a.command.instance = mig.Among(e.Grant.UUIDs)
		a.command.gpus, a.command.attempt, a.command.stubborn = e.Grant.GPUs, a, slices.Contains(e.Job.Args, "--stubborn")
		for _, held := range locks {
			held.holders = append(held.holders, a.command)
		}
		x.when(supervisor, func() bool { return !a.command.alive }, finish)
		a.start = x.now
		x.setLimit(a, supervisor, cmp.Or(a.limit, e.Limit), e.Warning)
	})
}

// setLimit takes the place of any limit before it.
func (x *watcher) setLimit(a *attempt, supervisor *process, limit time.Duration, w model.Warning) {
	if a.limit = limit; limit == 0 || a.command == nil {
		return
	}
	if w.Signal != "" {
		x.at(supervisor, a.start.Add(limit-w.Before), func() { a.warned = a.warned || a.limit == limit && a.command.alive })
	}
	x.at(supervisor, a.start.Add(limit), func() {
		if a.limit == limit {
			a.timedOut = a.command.alive
			x.stopAttempt(a, supervisor)
		}
	})
}

func (x *watcher) stopAttempt(a *attempt, supervisor *process) {
	if a.stopped = true; a.command != nil {
		x.terminate(x.machine, a.command, supervisor, x.now.Add(a.grace))
	}
}

// giveWay leaves it to the script to have the command exit within its grace.
func (x *watcher) giveWay(l model.Lease) {
	for _, p := range x.strays(l.ID) {
		if a, supervisor := p.attempt, x.machine.find(l.Supervisor); supervisor.alive && !a.preempted {
			a.warned, a.preempted = true, true
			x.at(supervisor, x.now.Add(a.grace), func() { x.terminate(x.machine, p, supervisor, x.now) })
		}
	}
}

func (x *watcher) strays(lease string) []*process {
	return slices.DeleteFunc(slices.Clone(x.machine.processes), func(p *process) bool {
		return !p.alive || p.attempt == nil || p.attempt.lease.ID != lease
	})
}

func (x *watcher) awaitOutcome(l model.Lease, number int) {
	supervisor := x.machine.find(l.Supervisor)
	x.when(x.process, func() bool { return !supervisor.alive }, func() {
		ended := core.AttemptEnded{Lease: l.ID, NeverBegan: true}
		if a := x.attempts[attemptKey{l.Job, number}]; a != nil {
			ended.NeverBegan, ended.Result = !a.begun, a.result
		}
		if len(x.strays(l.ID)) > 0 {
			x.post(core.AttemptEnded{Lease: l.ID, Strays: true})
		}
		x.when(x.process, func() bool { return len(x.strays(l.ID)) == 0 }, func() { x.post(attemptEnded{ended, l.UUIDs, x.next()}) })
	})
}
