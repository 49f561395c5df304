// Package guards keeps the shared stores in step with this watcher's leases, each in
// a goroutine of its own, so that one that is slow delays nothing else.
package guards

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/compat/lazydl"
	"github.com/gpuwatch/gpuwatch/internal/compat/pool"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/redis/claims"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
	"github.com/redis/go-redis/v9"
)

const (
	syncEvery   = time.Second
	callTimeout = 2 * time.Second
)

// A Set is the guards of one watcher. The zero Set has none.
type Set struct {
	self    model.Watcher
	post    func(core.Input)
	workers []*worker
	// latest is what they are to agree with.
	latest atomic.Pointer[effect.SyncGuards]
}

type worker struct {
	core.Guard
	store  guard.Guard
	index  int
	orders chan order
	wake   chan struct{}
	// passed holds the ids of the drafts that it has claimed.
	passed  map[string]bool
	watches map[proc.ID]context.CancelFunc
}

type order struct {
	claim guard.Claim
	done  chan<- error
}

// Open makes those that a config asks for.
func Open(cfg *config.Config, self model.Watcher, post func(core.Input)) (*Set, error) {
	s := &Set{self: self, post: post}
	newClaims := claims.New
	if cfg.Store.Strict {
		newClaims = claims.NewStrict
	}
	err := s.add("store.redis", cfg.Store.Redis, func(c redis.UniversalClient) guard.Guard { return newClaims(c, self.Host, self.ID) })
	if l := cfg.Compat.Lazydl; l != nil && err == nil {
		err = s.add("compat.lazydl", l.Redis, func(c redis.UniversalClient) guard.Guard { return lazydl.NewGuard(c, l.Prefix, self.Host) })
	}
	if p := cfg.Compat.Pool; p != nil && err == nil {
		err = s.add("compat.pool", p.Redis, func(c redis.UniversalClient) guard.Guard { return pool.NewGuard(c, p.Prefix, self.Host, self.ID) })
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Set) add(key, url string, newGuard func(redis.UniversalClient) guard.Guard) error {
	if url == "" {
		return nil
	}
	client, err := redisconn.Open(url)
	if err != nil {
		return model.Invalid.Errorf("%s: %v", key, err)
	}
	s.workers = append(s.workers, &worker{
		Guard: core.Guard{Key: key, Name: key + " (" + redisconn.Describe(url) + ")"}, store: newGuard(client), index: len(s.workers),
		orders: make(chan order), wake: make(chan struct{}, 1), passed: map[string]bool{}, watches: map[proc.ID]context.CancelFunc{},
	})
	return nil
}

// List returns them in the order in which their inputs number them.
func (s *Set) List() (list []core.Guard) {
	for _, w := range s.workers {
		list = append(list, w.Guard)
	}
	return list
}

// Close drops the connections, and leaves the claims.
func (s *Set) Close() {
	for _, w := range s.workers {
		_ = w.store.Close()
	}
}

// Sync carries out the effect. It never blocks.
func (s *Set) Sync(e effect.SyncGuards) {
	s.latest.Store(&e)
	for _, w := range s.workers {
		if e.Changed {
			select {
			case w.wake <- struct{}{}:
			default:
			}
		}
	}
}

// Claim returns once every guard has passed a draft, or one has not.
func (s *Set) Claim(ctx context.Context, draft model.Lease) error {
	for _, w := range s.workers {
		done := make(chan error, 1)
		select {
		case w.orders <- order{s.claimOf(&draft), done}:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := <-done; err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
	}
	return nil
}

func (s *Set) claimOf(l *model.Lease) guard.Claim {
	keepers := []proc.ID{proc.ID(s.self.Process), proc.ID(l.Supervisor), proc.ID(l.Holder)}
	return guard.Claim{Lease: l.Public(s.self.Host), UUIDs: l.UUIDs, Keepers: slices.DeleteFunc(keepers, func(id proc.ID) bool { return id.PID == 0 })}
}

// Run works until ctx ends.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, w := range s.workers {
		running.Go(func() { s.work(ctx, w) })
	}
	running.Wait()
}

// work makes both kinds of call, which keeps a Sync from releasing a claim that it
// has not heard of.
func (s *Set) work(ctx context.Context, w *worker) {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case o := <-w.orders:
			bounded, cancel := context.WithTimeout(ctx, callTimeout)
			err := w.store.Claim(bounded, o.claim)
			cancel()
			w.passed[o.claim.ID] = err == nil
			o.done <- err
		case <-w.wake:
			s.sync(ctx, w)
		case <-ticker.C:
			s.sync(ctx, w)
		}
	}
}

func (s *Set) sync(ctx context.Context, w *worker) {
	latest := s.latest.Load()
	if latest == nil {
		return
	}
	var own []guard.Claim
	for _, l := range latest.Leases {
		own = append(own, s.claimOf(&l))
	}
	passed := map[string]bool{}
	for _, draft := range latest.Drafts {
		if w.passed[draft.ID] {
			own, passed[draft.ID] = append(own, s.claimOf(&draft)), true
		}
	}
	w.passed = passed
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	view, err := w.store.Sync(bounded, own, latest.Snapshot)
	if ctx.Err() == nil {
		s.post(core.GuardSynced{Guard: w.index, Leases: view.Leases, Events: view.Events, Err: err})
		s.watch(ctx, w, view.Watch)
	}
}

// watch waits for the exit of just these processes.
func (s *Set) watch(ctx context.Context, w *worker, ids []proc.ID) {
	for id, cancel := range w.watches {
		if !slices.Contains(ids, id) {
			cancel()
			delete(w.watches, id)
		}
	}
	for _, id := range ids {
		if w.watches[id] != nil {
			continue
		}
		watching, cancel := context.WithCancel(ctx)
		w.watches[id] = cancel
		go func() {
			if id.Wait(watching) == nil {
				s.post(core.ForeignHolderLeft{})
			}
		}()
	}
}
