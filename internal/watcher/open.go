package watcher

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/store"
)

// Open reads a watcher's state. It must be followed by Run or Abort.
func Open(o Options) (*Watcher, error) {
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return nil, fmt.Errorf("gpuwatch needs /proc: %w", err)
	}
	w := &Watcher{
		options: o, self: self, host: o.Config.Host, cfg: o.Config, lastRead: config.State{Read: time.Now()},
		user:       model.User{Name: proc.UserName(os.Geteuid()), UID: os.Geteuid()},
		inbox:      make(chan func(), 256),
		closed:     make(chan struct{}),
		marks:      map[string]*model.Mark{},
		alerts:     map[int64]*model.Alert{},
		reaps:      map[string]*model.Reap{},
		waiters:    map[int64]*waiter{},
		requests:   map[int64]*request{},
		leases:     map[string]*lease{},
		deliveries: map[string]Deliveries{},
		jobs:       newJobBook(),
		presence:   newPresence(),
		pool:       runner.Pool{Command: o.Supervisor},
	}
	if err := w.openStore(); err != nil {
		return nil, err
	}
	if w.journal, err = openJournal(o); err != nil {
		return nil, errors.Join(err, w.db.Close())
	}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.outbox = outbox.New(func(r outbox.Result) { w.post(func() { w.delivered(r) }) })
	for _, step := range []func() error{w.openGuards, w.openFleet, w.load} {
		if err := step(); err != nil {
			return nil, errors.Join(err, w.Abort())
		}
	}
	return w, nil
}

// MakeStateDir creates a state folder. Under root all may read its history, and
// each may enter their own jobs' folders.
func MakeStateDir(dir string) error {
	stateMode, jobsMode := fs.FileMode(0o700), fs.FileMode(0o700)
	if os.Geteuid() == 0 {
		stateMode, jobsMode = 0o755, 0o711
	}
	if err := os.MkdirAll(dir, stateMode); err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(dir, jobsFolder), jobsMode)
}

const jobsFolder = "jobs"

func (w *Watcher) openStore() error {
	dir := w.options.StateDir
	err := MakeStateDir(dir)
	if err == nil {
		w.db, err = store.Open(dir)
	}
	pidFile := filepath.Join(dir, "watcher.pid")
	switch {
	case errors.Is(err, store.ErrInUse):
		pid, _ := os.ReadFile(pidFile)
		return refusef("another watcher (PID %s) is using the state in %s; end it with `gpuwatch stop`, or set GPUWATCH_STATE_DIR",
			strings.TrimSpace(string(pid)), dir)
	case err != nil:
		return unavailablef("cannot use the state folder: %v", err)
	}
	_ = os.WriteFile(pidFile, []byte(strconv.Itoa(os.Getpid())+"\n"), 0o644) // only for the message above
	var where unix.Statfs_t
	if unix.Statfs(dir, &where) == nil && where.Type == unix.NFS_SUPER_MAGIC {
		w.options.Log("the state folder " + dir + " is on NFS, where commits are slow and less sure; set state_dir to a local disk")
	}
	return nil
}

func (w *Watcher) jobsDir() string { return filepath.Join(w.options.StateDir, jobsFolder) }

// load fills the watcher from its store, and touches nothing else.
func (w *Watcher) load() (err error) {
	if w.vitals, err = vitalsTable.Get(w.db, only); err != nil {
		return err
	}
	if w.usage, err = usageTable.Get(w.db, only); err != nil {
		return err
	}
	return errors.Join(
		each(w.db, markTable, w.loadMark),
		each(w.db, alertTable, func(a *model.Alert) { w.alerts[a.ID] = a }),
		each(w.db, reapTable, func(r *model.Reap) { w.reaps[reapKey(r)] = r }),
		each(w.db, leaseTable, func(l *model.Lease) { w.leases[l.ID] = &lease{Lease: *l, charged: time.Now()} }),
		each(w.db, outboxTable, func(item *outbox.Item) { w.pending.messages = append(w.pending.messages, *item) }),
		w.loadJobs(),
		w.loadRules(),
		w.loadUnwrittenEvents(),
	)
}

func each[T any](db *store.DB, table store.Table[T], use func(*T)) error {
	records, err := table.All(db)
	for i := range records {
		use(&records[i])
	}
	return err
}

// start sets the goroutines going, and takes up what the last watcher left.
func (w *Watcher) start() {
	w.tasks.Go(func() { w.journal.run(w.ctx, w.journaled) })
	w.startSampler()
	w.startGuards()
	w.fleet.start()
	w.useNotifiers()
	for _, l := range w.leases {
		w.resume(l)
	}
	for _, j := range w.jobs.byID {
		w.admit(j)
	}
}

func (w *Watcher) close() error {
	w.outbox.Close()
	w.tasks.Wait()
	// Deliveries that have just been reported need not be made again.
	for range len(w.inbox) {
		(<-w.inbox)()
	}
	w.pending.effects, w.pending.messages, w.pending.urgent = nil, nil, true
	w.commit()
	w.forgetEvents(w.journal.write())
	engineTable.Put(w.change(), only, w.engine.Save()) // so that holds go on over a quick restart
	return errors.Join(w.db.Commit(w.change()), w.release())
}

// Abort lets go of a watcher that was opened and will not run.
func (w *Watcher) Abort() error {
	w.stop()
	w.outbox.Close()
	return w.release()
}

func (w *Watcher) release() error {
	w.fleet.close()
	w.guards.close()
	w.pool.Close()
	for _, l := range w.leases {
		l.locks.Close()
	}
	return errors.Join(w.journal.close(), w.db.Close())
}
