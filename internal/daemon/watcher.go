package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon/guards"
	"github.com/gpuwatch/gpuwatch/internal/daemon/inbox"
	"github.com/gpuwatch/gpuwatch/internal/daemon/journal"
	"github.com/gpuwatch/gpuwatch/internal/daemon/launcher"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/internal/daemon/sampling"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/ui/slack"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store"
	"github.com/gpuwatch/gpuwatch/store/history"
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
	// Show is given each event, and Log each other line. Both may block.
	Show func(event.Event)
	Log  func(string)
}

// A Watcher is the core with its loop and workers. Its methods are safe for concurrent use.
type Watcher struct {
	options Options
	self    model.Watcher
	db      *store.DB
	server  api.Server

	// The loop's own.
	state     *core.State
	commitErr error
	// watched ends the waits for the processes that alerts are about.
	watched map[model.Process]context.CancelFunc

	inputs  *inbox.Inbox[core.Input]
	queries *inbox.Inbox[*query]
	calls   calls
	// groups is read at start, and then belongs to reloadOnChange.
	groups unixGroups
	// reporting is held while a report is made.
	reporting sync.Mutex
	// sampled is set once it is known that a sample has been tried.
	sampled atomic.Bool
	// logReaders has, by uid, a channel that is full while that user's logs are read.
	logReaders sync.Map

	sampler  *sampling.Worker
	launcher *launcher.Launcher
	guards   *guards.Set
	journal  *journal.Journal
	outbox   *outbox.Outbox
	slack    *slack.Service
	fleet    *member // nil outside a fleet

	// ctx ends with the loop, and with it the tasks. closed is closed after the last answer.
	ctx    context.Context
	stop   context.CancelFunc
	tasks  sync.WaitGroup
	closed chan struct{}
}

// Open reads a watcher's state. It must be followed by Start or Close.
func Open(o Options) (*Watcher, error) {
	process, err := proc.Find(os.Getpid())
	if err != nil {
		return nil, fmt.Errorf("gpuwatch needs /proc: %w", err)
	}
	db, err := openStore(o.StateDir, o.Log)
	if err != nil {
		return nil, err
	}
	w := &Watcher{
		options: o, db: db, inputs: inbox.New[core.Input](), queries: inbox.New[*query](), guards: &guards.Set{}, closed: make(chan struct{}),
		self: model.Watcher{ID: db.ID(), Host: o.Config.Host, User: model.User{Name: proc.UserName(os.Geteuid()), UID: os.Geteuid()}, Process: model.Process(process)},
	}
	w.journal, err = journal.Open(journal.Options{
		Dir: paths.History(o.StateDir), Bounds: history.Options{Keep: o.Config.History.Keep, MaxBytes: int64(o.Config.History.MaxSize * (1 << 20))},
		Show: o.Show, Log: o.Log, Written: func(ids []string) { w.inputs.Put(core.Published{IDs: ids}) },
	})
	if err != nil {
		return nil, errors.Join(model.Unavailable.Errorf("%v", err), db.Close())
	}
	if err = w.connect(); err == nil {
		err = w.load()
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	w.handleRoutes()
	return w, nil
}

// connect makes the clients of shared stores. A dry run has none, for they reap and write.
func (w *Watcher) connect() error {
	if w.options.DryRun {
		return nil
	}
	set, err := guards.Open(w.options.Config, w.self, w.inputs.Put)
	if err == nil {
		w.guards = set
		w.fleet, err = newMember(w)
	}
	return err
}

// load makes the core from the store, and touches nothing else.
func (w *Watcher) load() (err error) {
	stored := effect.Stored{}
	err = w.db.Each(func(table string) bool { return table == string(jobs.Environments) }, func(table, key string, value []byte) {
		stored.Apply(effect.Write{Table: table, Key: key, Value: value})
	})
	var unpublished []event.Event
	if err = errors.Join(err, effect.Events.Each(stored, func(e event.Event) { unpublished = append(unpublished, e) })); err != nil {
		return err
	}
	w.state, err = core.New(time.Now(), core.Setup{
		Self: w.self, Config: w.options.Config, Seed: event.NewID() + event.NewID(), Cores: runtime.NumCPU(),
		UnixGroups: w.groups.lookUp(context.Background(), w.options.Config, w.options.Log),
		LastFolder: lastFolder(w.options.StateDir, stored), Guards: w.guards.List(), InFleet: w.fleet != nil, DryRun: w.options.DryRun,
	}, stored)
	if err != nil {
		return err
	}
	// A crash may have come between an event's commit and its line in the history.
	slices.SortStableFunc(unpublished, func(a, b event.Event) int { return a.Time.Compare(b.Time) })
	missing, written := journal.Missing(paths.History(w.options.StateDir), unpublished)
	for _, e := range missing {
		w.journal.Event(e)
	}
	w.inputs.Put(core.Published{IDs: written})
	return nil
}

// environment reads the stored one of a submission.
func (w *Watcher) environment(submission int64) (model.JobEnvironment, error) {
	return store.Table[model.JobEnvironment](jobs.Environments).Get(w.db, effect.Number(submission))
}

// Start sets the watcher going, until ctx ends or it is told to stop. It returns the
// function that waits for that, and then closes it. Jobs and leases go on after it.
func (w *Watcher) Start(ctx context.Context) (wait func() error) {
	w.ctx, w.stop = context.WithCancel(ctx)
	o := launcher.Options{
		System: w.self.System(), Locks: w.options.Locks, JobsDir: jobsDir(w.options.StateDir), Supervisor: w.options.Supervisor,
		Environment: w.environment, Post: w.inputs.Put, Log: w.journal.Log,
	}
	if len(w.guards.List()) > 0 {
		o.AskGuards = w.guards.Claim
	}
	w.launcher = launcher.Start(o)
	w.sampler = sampling.New(w.options.Source, w.launcher.Reveal, w.inputs.Put)
	w.outbox = outbox.New(w.delivered)
	w.slack = w.newSlack()
	w.useNotifiers(w.options.Config)
	w.start(w.sampler.Run)
	w.start(w.guards.Run)
	if w.state.Learning() {
		w.start(w.learnHistory)
	}
	w.fleet.join(w.state)
	if !w.options.DryRun {
		w.start(w.slack.Run)
	}

	ended := make(chan error, 1)
	go func() {
		w.fillWindows()
		w.loop()
		ended <- w.finish()
	}()
	return func() error { return <-ended }
}

// finish commits what has happened, so that the next watcher repeats none of it.
func (w *Watcher) finish() error {
	w.outbox.Close()
	w.step(append([]core.Input{core.Stopping{}}, w.inputs.Take()...)...)
	w.journal.Flush(context.Background())
	w.step(append(w.inputs.Take(), core.Stopping{})...)
	close(w.closed)
	w.launcher.Close()
	w.tasks.Wait()
	return errors.Join(w.commitErr, w.Close())
}

// Close lets go of a watcher that was opened and will not be started.
func (w *Watcher) Close() error {
	w.fleet.close()
	w.guards.Close()
	return errors.Join(w.journal.Close(), w.db.Close())
}
