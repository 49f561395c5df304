package watcher

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	syncEvery     = time.Second
	guardDeadline = 2 * time.Second
)

// guards are those that keep leases in a shared store.
type guards struct {
	posts []*guardPost
	// truth is what they are to agree with, and stale is set when leases have
	// changed since it was published.
	truth atomic.Pointer[truth]
	stale bool
	// pausedUntil keeps a guard that refuses from being asked without pause.
	pausedUntil time.Time
}

type truth struct {
	leases, drafts []guard.Claim
	snapshot       *sampler.Snapshot
}

// A guardPost is one guard, with the goroutine that calls it.
type guardPost struct {
	guard.Guard
	// key is where the config has it, and name adds its server.
	key, name string
	claims    chan claimOrder
	wake      chan struct{}

	// The loop's own.
	leases  []sampler.Lease
	watches map[proc.ID]context.CancelFunc
	// failing is the guard's own trouble, and cutOff the fleet's with the same Redis.
	failing, cutOff bool
}

type claimOrder struct {
	claim guard.Claim
	done  chan<- error
}

func (g *guards) add(key, server string, guard guard.Guard) {
	g.posts = append(g.posts, &guardPost{
		Guard: guard, key: key, name: key + " (" + server + ")",
		claims: make(chan claimOrder), wake: make(chan struct{}, 1), watches: map[proc.ID]context.CancelFunc{},
	})
}

func (g *guards) foreign() (leases []sampler.Lease) {
	for _, post := range g.posts {
		for _, l := range post.leases {
			// Another watcher's lease shows in each guard that the two share.
			if !slices.ContainsFunc(leases, func(known sampler.Lease) bool { return known.ID == l.ID }) {
				leases = append(leases, l)
			}
		}
	}
	return leases
}

func (g *guards) close() {
	for _, post := range g.posts {
		_ = post.Close()
	}
}

func (w *Watcher) startGuards() {
	w.guards.stale = true
	w.syncGuards()
	for _, post := range w.guards.posts {
		w.tasks.Go(func() { w.standGuard(post) })
	}
}

// standGuard runs off the loop. That one goroutine makes both kinds of call keeps
// a Sync from releasing a claim that it has not heard of.
func (w *Watcher) standGuard(post *guardPost) {
	claimed := map[string]bool{}
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-w.ctx.Done():
			return
		case order := <-post.claims:
			ctx, cancel := context.WithTimeout(w.ctx, guardDeadline)
			err := post.Claim(ctx, order.claim)
			cancel()
			claimed[order.claim.ID] = err == nil
			order.done <- err
			continue
		case <-post.wake:
		case <-ticker.C:
		}
		truth := w.guards.truth.Load()
		own, passed := slices.Clone(truth.leases), map[string]bool{}
		for _, draft := range truth.drafts {
			if claimed[draft.ID] {
				own, passed[draft.ID] = append(own, draft), true
			}
		}
		claimed = passed
		ctx, cancel := context.WithTimeout(w.ctx, guardDeadline)
		view, err := post.Sync(ctx, own, truth.snapshot)
		cancel()
		w.post(func() { w.synced(post, view, err) })
	}
}

// syncGuards publishes the truth, and wakes the guards if leases have changed.
func (w *Watcher) syncGuards() {
	g := &w.guards
	// A lease that has ended keeps its claim until that is committed.
	if len(g.posts) == 0 || !w.pending.due.IsZero() {
		return
	}
	before := g.truth.Load()
	w.publishTruth()
	if g.stale || before.snapshot == nil && w.fresh() != nil {
		for _, post := range g.posts {
			signal(post.wake)
		}
	}
	g.stale = false
}

func (w *Watcher) publishTruth() {
	t := &truth{snapshot: w.fresh()}
	for _, l := range w.leases {
		switch {
		case len(l.GPUs) == 0:
		case l.draft:
			t.drafts = append(t.drafts, w.claimOf(l))
		default:
			t.leases = append(t.leases, w.claimOf(l))
		}
	}
	w.guards.truth.Store(t)
}

func (w *Watcher) claimOf(l *lease) guard.Claim {
	keepers := slices.DeleteFunc([]proc.ID{w.self, l.Supervisor, l.Holder}, func(id proc.ID) bool { return id.PID == 0 })
	return guard.Claim{Lease: l.shown(w.host), UUIDs: l.UUIDs, Keepers: keepers}
}

// askGuards calls done, on the loop, once all have passed a draft or one has not.
func (w *Watcher) askGuards(l *lease, done func(error)) {
	if len(w.guards.posts) == 0 || len(l.GPUs) == 0 {
		done(nil)
		return
	}
	w.publishTruth()
	claim := w.claimOf(l)
	go func() {
		var err error
		for _, post := range w.guards.posts {
			answer := make(chan error, 1)
			select {
			case post.claims <- claimOrder{claim, answer}:
			case <-w.ctx.Done():
				return
			}
			if err = <-answer; err != nil {
				err = fmt.Errorf("%s: %w", post.name, err)
				break
			}
		}
		w.post(func() { done(err) })
	}()
}

// outage sets one of a post's signs of trouble, and tells of the first to come and
// the last to go.
func (w *Watcher) outage(post *guardPost, sign *bool, err error) {
	before := post.failing || post.cutOff
	*sign = err != nil
	switch now := post.failing || post.cutOff; {
	case now && !before:
		w.emit(event.Event{Type: event.StoreFailed, Message: fmt.Sprintf("%s: %v", post.name, err)})
	case before && !now:
		w.emit(event.Event{Type: event.StoreRecovered, Message: post.name + " works again"})
	}
}

func (w *Watcher) synced(post *guardPost, view guard.View, err error) {
	if w.ctx.Err() != nil {
		return
	}
	w.outage(post, &post.failing, err)
	for _, e := range view.Events {
		w.emit(e)
	}
	if !reflect.DeepEqual(post.leases, view.Leases) {
		post.leases, w.sampling.leasesMoved = view.Leases, true
		w.vacated()
	}
	for id, unwatch := range post.watches {
		if !slices.Contains(view.Watch, id) {
			unwatch()
			delete(post.watches, id)
		}
	}
	for _, id := range view.Watch {
		if post.watches[id] == nil {
			post.watches[id] = w.onExit(id, func() {
				// A guard reaps only on a sample that shows the GPU empty.
				w.sampling.askers = append(w.sampling.askers, func() { w.guards.stale = true })
				w.vacated()
			})
		}
	}
}
