package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/compat/keyset"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// scriptHolderTimeout is how long a GPU that the script took must be empty after its
// holder's death. The script often records a subshell, which is dead long
// before the real holder has started its program.
const scriptHolderTimeout = time.Minute

type poolGuard struct {
	store         store
	set           *keyset.Set
	host, watcher string

	// state is the pool as last seen.
	state *state
	// empty says since when the GPUs of the script's dead holders have been vacant.
	empty map[entryKey]time.Time
	// failed makes the next Sync write, because a read cannot tell a
	// read-only server from one that has recovered.
	failed bool
	news   foreign.News
}

// An entryKey identifies one of the script's entries.
type entryKey struct{ gpu, pid, time string }

// NewGuard returns the guard by which the watcher with this id takes GPUs from
// the pool. prefix may contain {host}. Closing the guard closes client.
func NewGuard(client redis.UniversalClient, prefix, host, watcherID string) guard.Guard {
	st := newStore(client, keyset.Expand(cmp.Or(prefix, DefaultPrefix), host))
	return &poolGuard{store: st, set: keyset.New(client, st.host(), host), host: host, watcher: watcherID, state: &state{}}
}

func (g *poolGuard) Close() error { return g.store.client.Close() }

func (g *poolGuard) update(ctx context.Context, decide func(*state, *change)) error {
	var last *state
	err := g.set.Use(ctx, func() error {
		return g.store.update(ctx, func(s *state, c *change) {
			if last = s; s.broken == nil {
				c.removeDeadWaiters()
				decide(s, c)
			}
		})
	})
	if err == nil {
		g.state, err = last, last.broken
	}
	if err != nil {
		g.failed = true
		return fmt.Errorf("the GPU pool %s: %w", g.store.keys, err)
	}
	return nil
}

func (g *poolGuard) Claim(ctx context.Context, claim guard.Claim) error {
	if len(claim.GPUs) == 0 {
		return nil
	}
	var refusal error
	err := g.update(ctx, func(s *state, c *change) {
		for _, index := range claim.GPUs {
			if refusal = g.refusal(s, index, claim); refusal != nil {
				return
			}
		}
		for _, index := range claim.GPUs {
			if gpu := strconv.Itoa(index); s.isManaged(gpu) {
				leases := slices.DeleteFunc(s.leases(gpu), func(l watcherLease) bool { return l.Watcher == g.watcher && l.Claim.ID == claim.ID })
				c.lease(gpu, append(leases, watcherLease{g.watcher, claim}))
			}
		}
	})
	return cmp.Or(err, refusal)
}

func (g *poolGuard) refusal(s *state, index int, claim guard.Claim) error {
	for _, other := range g.holders(s, index) {
		if !other.Shared || !claim.Shared {
			return cmp.Or(s.entries[strconv.Itoa(index)].newer(strconv.Itoa(index)), foreign.Refusal(other.Lease))
		}
	}
	return nil
}

func (g *poolGuard) Sync(ctx context.Context, own []guard.Claim, now *sampler.Snapshot) (guard.View, error) {
	var reaped []event.Event
	var empty map[entryKey]time.Time
	err := g.update(ctx, func(s *state, c *change) {
		reaped, empty = nil, map[entryKey]time.Time{}
		for _, index := range s.indices() {
			reaped = append(reaped, g.reap(c, index, now, empty)...)
			g.reconcile(c, index, own)
		}
		if g.failed {
			c.do("HDEL", c.waiting(), "")
		}
	})
	if err == nil {
		g.failed, g.empty = false, empty
		g.news.Add(reaped...)
	} else {
		g.empty = nil
	}
	view, newer := g.view(own)
	view.Events = g.news.Take(err == nil)
	return view, cmp.Or(err, newer)
}

// reconcile makes a GPU's entry hold just this watcher's leases on it, beside
// those of other watchers. A GPU that a process has taken stays that one's.
func (g *poolGuard) reconcile(c *change, index int, own []guard.Claim) {
	gpu := strconv.Itoa(index)
	have := c.state.leases(gpu)
	if len(have) == 0 && !c.state.isIdle(gpu) {
		return
	}
	want := slices.DeleteFunc(slices.Clone(have), func(l watcherLease) bool { return l.Watcher == g.watcher })
	for _, claim := range own {
		if slices.Contains(claim.GPUs, index) {
			want = append(want, watcherLease{g.watcher, claim})
		}
	}
	c.lease(gpu, want)
}

// reap frees a GPU of its dead holders. It notes in empty what must wait longer.
func (g *poolGuard) reap(c *change, index int, now *sampler.Snapshot, empty map[entryKey]time.Time) (reaped []event.Event) {
	gpu, card := strconv.Itoa(index), foreign.GPU(now, index)
	for _, h := range g.holders(c.state, index) {
		e := c.state.entries[gpu]
		switch {
		case h.watcher != "":
			if !foreign.Abandoned(h.keepers, card) {
				continue
			}
			c.lease(gpu, slices.DeleteFunc(c.state.leases(gpu), func(l watcherLease) bool { return l.Watcher == h.watcher && l.Claim.ID == h.claim }))
		case !h.dead || !foreign.Vacant(card):
			continue
		default:
			if key := (entryKey{gpu, e.pid, e.time}); e.info.Request == "" {
				if empty[key] = cmp.Or(g.empty[key], now.Time); now.Time.Sub(empty[key]) < scriptHolderTimeout {
					continue
				}
			}
			c.purge(gpu, *h.PID)
		}
		reaped = append(reaped, foreign.Reaped(h.Lease,
			fmt.Sprintf("returned GPU %s to the pool %s: the holder of lease %s is gone", gpu, g.store.keys, h.ID)))
	}
	return reaped
}

// view shows the pool as last seen. Its error names an entry in a newer format.
func (g *poolGuard) view(own []guard.Claim) (view guard.View, newer error) {
	for _, index := range g.state.indices() {
		gpu := strconv.Itoa(index)
		for _, h := range g.holders(g.state, index) {
			newer = cmp.Or(newer, g.state.entries[gpu].newer(gpu))
			clashes := func(c guard.Claim) bool { return slices.Contains(c.GPUs, index) && (!c.Shared || !h.Shared) }
			if i := slices.IndexFunc(own, clashes); i >= 0 {
				g.news.Trouble(foreign.Clash(own[i].Lease, h.Lease))
			}
			if i := slices.IndexFunc(view.Leases, func(l sampler.Lease) bool { return l.ID == h.ID }); i >= 0 {
				view.Leases[i].GPUs = append(view.Leases[i].GPUs, index)
				continue
			}
			view.Leases = append(view.Leases, h.Lease)
			view.Watch = append(view.Watch, foreign.Watchable(h.keepers...)...)
		}
	}
	return view, newer
}
