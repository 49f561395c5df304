// Package watcher is the event loop that joins sampler, rules, placement, store
// and runner.
//
// One goroutine owns all state. It takes an input, decides, commits, and only
// then acts. It never waits on the driver, a notifier, a hook or Redis: each
// has a goroutine that posts its news to the loop. Exported methods may be
// called from any goroutine; unexported ones run on the loop unless they say
// otherwise.
package watcher

import (
	"context"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store"
)

// Options are what a watcher is made from.
type Options struct {
	Config   *config.Config
	Source   sampler.Source
	StateDir string
	Locks    guard.Locks
	// Supervisor starts a process that calls runner.Supervise.
	Supervisor []string
	// DryRun has the watcher say what its rules would do, and refuse all requests
	// for a change. It needs a StateDir of its own.
	DryRun bool
	// Show is given each event, and Log each remark that is none. Both may block.
	Show func(event.Event)
	Log  func(string)
	// Serve answers a request that another watcher of the fleet passes on.
	Serve func(ctx context.Context, w *Watcher, c Caller, route string, body []byte) []byte
}

// A Watcher watches one host's GPUs.
type Watcher struct {
	options Options
	self    proc.ID
	user    model.User
	// host is the name that it started with, which a reload does not change.
	host string

	// ctx ends with the loop, and with it the goroutines in tasks.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	inbox chan func()
	// closed is closed after the last answer.
	closed chan struct{}

	db      *store.DB
	pending pending
	journal *journal
	outbox  *outbox.Outbox

	cfg      *config.Config
	lastRead config.State
	sampling sampling
	marks    map[string]*model.Mark
	presence presence

	engine     *rules.Engine
	rules      map[string]*config.Rule
	launchers  map[string]*rules.Expr
	alerts     map[int64]*model.Alert
	reaps      map[string]*model.Reap
	hooks      int
	deliveries map[string]Deliveries

	vitals     vitals
	jobs       jobBook
	waiters    map[int64]*waiter
	requests   map[int64]*request
	queue      placement.Queue
	conditions conditions
	usage      placement.Usage
	leases     map[string]*lease
	guards     guards
	pool       runner.Pool
	fleet      *member // nil outside a fleet

	nextChores, nextPrune, usageSaved time.Time
}

// choresEvery is the pace of what needs no better timing.
const choresEvery = time.Second

// Run watches until ctx ends or Stop is called. Jobs and leases go on after it.
func (w *Watcher) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, w.stop)()
	defer close(w.closed)
	w.start()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for w.ctx.Err() == nil {
		select {
		case input := <-w.inbox:
			input()
			// What has queued up meanwhile shares one commit.
			for range len(w.inbox) {
				(<-w.inbox)()
			}
		case <-timer.C:
		case <-w.ctx.Done():
		}
		w.runDue(time.Now())
		w.settle()
		timer.Reset(time.Until(w.nextDue()))
	}
	return w.close()
}

func (w *Watcher) runDue(now time.Time) {
	w.expireLeases(now)
	w.sampleIfDue(now)
	if now.Before(w.nextChores) {
		return
	}
	w.nextChores = now.Add(choresEvery)
	w.pending.urgent, w.pending.saveRules = true, true
	w.act(w.announce(w.engine.Due(now)))
	w.tendLeases()
	w.chargeUsage(now)
	w.pruneIfDue(now)
	w.fleet.chores(now)
}

// settle carries out what the inputs since the last call have decided.
func (w *Watcher) settle() {
	w.startSample() // first, so that the driver works while the disk does
	if w.sampling.wanted && w.fresh() == nil {
		w.schedule() // what needs no GPU does not wait for a driver that hangs
	}
	w.commit()
	w.syncGuards()
	w.answerAwaits()
	w.fleet.settle()
	w.startSample()
	if !w.sampling.busy { // by now, what still waits will wait for a while
		w.pool.Tend(w.queue.Len() > 0)
	}
}

func (w *Watcher) nextDue() time.Time {
	next := earliest(w.nextChores, w.sampling.due())
	for _, l := range w.leases {
		next = earliest(next, l.due())
	}
	return earliest(next, w.pending.due)
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// post hands an input to the loop. Any goroutine but the loop's may call it.
func (w *Watcher) post(input func()) {
	select {
	case w.inbox <- input: // also while the watcher stops, which takes in what it can
		return
	default:
	}
	select {
	case w.inbox <- input:
	case <-w.ctx.Done():
	}
}

// later runs an input on the loop after a while.
func (w *Watcher) later(d time.Duration, input func()) {
	time.AfterFunc(d, func() { w.post(input) })
}

// onExit runs an input on the loop when a process exits, unless cancelled first.
func (w *Watcher) onExit(id proc.ID, input func()) context.CancelFunc {
	ctx, cancel := context.WithCancel(w.ctx)
	go func() {
		if id.Wait(ctx) != nil {
			return
		}
		w.post(func() {
			if ctx.Err() == nil {
				cancel()
				input()
			}
		})
	}()
	return cancel
}

// system reports whether this watcher serves all users.
func (w *Watcher) system() bool { return w.user.UID == 0 }
