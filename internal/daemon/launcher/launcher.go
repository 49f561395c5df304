// Package launcher carries out the core's effects on leases: it takes their locks,
// starts their supervisors, and follows their processes.
//
// One goroutine does that in the order in which the core asked, so a lease's locks are
// closed before the next one takes them. It waits for no job, guard or user look-up:
// those have goroutines of their own.
package launcher

import (
	"context"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon/inbox"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// Options are what a Launcher is made from.
type Options struct {
	// System is set if supervisors become their leases' users.
	System  bool
	Locks   guard.Locks
	JobsDir string
	// Supervisor starts a process that calls runner.Supervise.
	Supervisor []string
	// AskGuards, unless nil, must pass each draft that has GPUs.
	AskGuards   func(context.Context, model.Lease) error
	Environment func(submission int64) (model.JobEnvironment, error)
	Post        func(core.Input)
	Log         func(string)
}

// A Launcher is safe for concurrent use.
type Launcher struct {
	Options
	work   *inbox.Inbox[func()]
	own    ownGPUs
	ctx    context.Context
	cancel context.CancelFunc
	closed chan struct{}
	// expected is set while a request waits, and a spare supervisor with it.
	expected atomic.Bool

	// The goroutine's own.
	leases map[string]*lease
	pool   runner.Pool
}

// A lease is what one has on this host, from its claim until its release.
type lease struct {
	model.Lease
	// locks are the watcher's copies. After a restart it may have none.
	locks guard.Held
	// ready is a supervisor that waits for an order, as account.
	ready   *runner.Supervisor
	account *runner.Account
	// ordered is set once Supervisor has had one.
	ordered bool
	// env is a job's, once its folder has been made.
	env *model.JobEnvironment
	// finished is the supervisor of a job that has reported its end, and stopped says
	// that it was sent a signal.
	finished atomic.Pointer[runner.Supervisor]
	stopped  bool
	// ctx ends with the lease.
	ctx    context.Context
	cancel context.CancelFunc
}

// Start returns a Launcher that works until it is closed.
func Start(o Options) *Launcher {
	k := &Launcher{Options: o, work: inbox.New[func()](), closed: make(chan struct{}), leases: map[string]*lease{}, pool: runner.Pool{Command: o.Supervisor}}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	go k.run()
	return k
}

// Close does what was asked for so far, and lets go of the watcher's copies of the
// locks. Jobs and holds go on.
func (k *Launcher) Close() {
	k.work.Put(k.cancel)
	<-k.closed
}

func (k *Launcher) run() {
	defer close(k.closed)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for k.ctx.Err() == nil {
		tick := ticker.C
		if len(k.leases) == 0 && k.pool.Empty() {
			tick = nil
		}
		select {
		case <-k.work.Ready():
			for _, do := range k.work.Take() {
				do()
			}
		case <-tick:
			k.tend()
		}
	}
	k.pool.Close()
	for _, l := range k.leases {
		l.dismiss()
		l.locks.Close()
	}
}

// Do takes an effect on a lease. It never blocks.
func (k *Launcher) Do(e effect.Effect) { k.work.Put(func() { k.do(e) }) }

func (k *Launcher) do(e effect.Effect) {
	switch e := e.(type) {
	case effect.Claim:
		k.claim(e)
	case effect.Resume:
		k.resume(e)
	case effect.Release:
		k.release(k.leases[e.Lease])
	case effect.Replace:
		k.replace(e)
	case effect.Hold:
		k.hold(e)
	case effect.Watch:
		k.watch(e)
	case effect.StartJob:
		k.startJob(e)
	case effect.SetLimit:
		k.setLimit(e)
	case effect.StopJob:
		k.stopJob(e)
	case effect.GiveWay:
		k.giveWay(e)
	case effect.EndStrays:
		go runner.End(k.ctx, e.Grace, func() []proc.ID { return strays(&e.Lease) })
	default:
		panic("no worker takes this effect")
	}
}

// Expect says whether a request waits, for which a supervisor should be ready. One that is
// no longer needed is left to tend: its exit would take CPU time from the last job's start.
func (k *Launcher) Expect(waiting bool) {
	if k.expected.Store(waiting); waiting {
		k.work.Put(func() { k.pool.Tend(k.expected.Load()) })
	}
}

// Flush waits for the effects so far.
func (k *Launcher) Flush() { k.ask(func() bool { return true }) }

// Locked reports whether a lease exists, and the watcher has copies of all its locks.
func (k *Launcher) Locked(id string) bool {
	return k.ask(func() bool { return k.leases[id] != nil && k.leases[id].locked() })
}

func (k *Launcher) ask(question func() bool) bool {
	answer := make(chan bool, 1)
	k.work.Put(func() { answer <- question() })
	select {
	case yes := <-answer:
		return yes
	case <-k.closed:
		return false
	}
}

// Folder returns a job's.
func (k *Launcher) Folder(job int64) runner.Folder {
	return runner.Folder(filepath.Join(k.JobsDir, strconv.FormatInt(job, 10)))
}

// Account returns who a job's supervisor becomes, or nil if it stays as it is.
func (k *Launcher) Account(user model.User, env *model.JobEnvironment) *runner.Account {
	if !k.System {
		return nil
	}
	return &runner.Account{UID: user.UID, GID: env.GID, Groups: env.Groups, MaxOpenFiles: env.MaxOpenFiles}
}

func (k *Launcher) add(terms model.Lease) *lease {
	l := &lease{Lease: terms}
	l.ctx, l.cancel = context.WithCancel(k.ctx)
	k.leases[l.ID] = l
	k.own.set(l.ID, l.UUIDs)
	return l
}

// release takes nil for a draft whose claim has failed.
func (k *Launcher) release(l *lease) {
	if l == nil {
		return
	}
	l.cancel()
	if l.Job == 0 && l.ordered {
		runner.Drop(proc.ID(l.Supervisor))
		k.Locks.Withdraw(l.ID)
	}
	switch finished := l.finished.Load(); {
	case l.ready != nil:
		k.pool.Put(l.ready)
	case finished != nil && l.stopped: // the signal could hit its next job
		finished.Dismiss()
	case finished != nil:
		k.pool.Put(finished)
	}
	l.locks.Close()
	delete(k.leases, l.ID)
	k.own.set(l.ID, nil)
}

func (l *lease) dismiss() {
	if l.ready != nil {
		l.ready.Dismiss()
		l.ready = nil
	}
}

// resume takes up a lease that an earlier watcher granted.
func (k *Launcher) resume(e effect.Resume) {
	l := k.add(e.Lease)
	l.ordered = true
	if supervisor := proc.ID(l.Supervisor); supervisor.Alive() {
		l.locks = k.Locks.Adopt(l.UUIDs, runner.BorrowLocks(supervisor))
	}
	k.relock(l)
	if l.Job != 0 {
		go k.awaitOutcome(l.ctx, e.Lease, e.Attempt, "")
	}
}

// tend mends what can be lost without a sign to the watcher.
func (k *Launcher) tend() {
	k.pool.Tend(k.expected.Load())
	for _, l := range k.leases {
		if !l.ordered {
			continue
		}
		k.relock(l)
		if l.Job == 0 && l.ready == nil && l.locked() && !proc.ID(l.Supervisor).Alive() {
			k.Post(core.SupervisorDied{Lease: l.ID, Supervisor: l.Supervisor})
		}
	}
}
