// Package pool is the GPU pool that the script GPU.py keeps in Redis: the
// script's commands, with the same output, and a guard by which a watcher takes
// part. Both work beside unmodified copies of the script.
package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// DefaultPrefix starts the script's keys.
const DefaultPrefix = "GPU"

// A Pool runs the script's commands. Each returns what the script prints,
// without the last newline.
type Pool struct {
	store store
	url   string
}

// Open returns the pool with this prefix in the Redis at url, without connecting yet.
func Open(url, prefix string) (*Pool, error) {
	if redisconn.IsCluster(url) {
		return nil, errors.New("a pool cannot live in a Redis Cluster")
	}
	client, err := redisconn.Open(url)
	if err != nil {
		return nil, err
	}
	return &Pool{newStore(client, prefix), url}, nil
}

// Close drops the connection.
func (p *Pool) Close() error { return p.store.client.Close() }

// Ping reports whether Redis can be used.
func (p *Pool) Ping(ctx context.Context) error { return p.store.client.Ping(ctx).Err() }

// run is store.update for a pool that must not be broken. It first removes the dead waiters.
func (p *Pool) run(ctx context.Context, decide func(*state, *change) string) (out string, err error) {
	err = p.store.update(ctx, func(s *state, c *change) {
		if c.err = s.broken; c.err == nil {
			c.removeDeadWaiters()
			out = decide(s, c)
		}
	})
	return out, err
}

// Manage sets the pool up with these GPUs, of total in the host.
func (p *Pool) Manage(ctx context.Context, indices []int, total int, force bool) (out string, err error) {
	var kept []int
	for _, index := range indices {
		if index >= 0 && index < total && !slices.Contains(kept, index) {
			kept = append(kept, index)
		}
	}
	err = p.store.update(ctx, func(s *state, c *change) {
		if s.initialized && !force {
			out = "Objects already initialized, add force to proceed."
			return
		}
		out = strconv.Itoa(len(kept))
		c.clear(total)
		for _, index := range kept {
			c.do("LPUSH", c.managed(), strconv.Itoa(index))
			c.do("LPUSH", c.idle(), strconv.Itoa(index))
		}
		c.do("HSET", c.init(), "TIME", c.time, "GPUMANAGED", text.Indices(kept), "GPUCOUNT", strconv.Itoa(total))
		c.log("Redis initialized, %d managed GPUs.", len(kept))
	})
	return out, err
}

// Delete removes every key of the pool.
func (p *Pool) Delete(ctx context.Context) (string, error) {
	// The script may have left the entries of GPUs that it once managed.
	const maxGPUs = 64
	return "All Redis objects related to GPU management were deleted.", p.store.update(ctx, func(_ *state, c *change) {
		c.clear(maxGPUs)
		c.do("DEL", c.events(), c.host())
	})
}

// clear removes the lists, and the entries of the managed GPUs and of the first
// n. A living waiter stays, to be served by the next pool.
func (c *change) clear(n int) {
	if c.state.broken == nil {
		c.removeDeadWaiters()
	} else if len(c.state.waiters) == 0 {
		c.do("DEL", c.waiting())
	}
	c.do("DEL", c.managed(), c.idle(), c.init())
	for _, gpu := range c.state.managed {
		c.do("DEL", c.entry(gpu))
	}
	for index := range n {
		c.do("DEL", c.entry(strconv.Itoa(index)))
	}
	for token := range c.state.waiters {
		c.do("DEL", c.given(token))
	}
}

// Release makes a GPU idle, whoever holds it.
func (p *Pool) Release(ctx context.Context, index int, caller proc.ID) (string, error) {
	gpu := strconv.Itoa(index)
	var firstSeen entry
	return p.run(ctx, func(s *state, c *change) string {
		e := s.entries[gpu]
		switch {
		case !s.isManaged(gpu):
			return fmt.Sprintf("GPU %s is not managed.", gpu)
		// On a second try another holder means that it was released meanwhile, and taken again.
		case s.isIdle(gpu), s.isGivenToWaiter(gpu), firstSeen.time != "" && !firstSeen.same(e):
			return fmt.Sprintf("GPU %s is already idle.", gpu)
		case slices.ContainsFunc(s.leases(gpu), watcherLease.hasLivingProcess):
			c.err = fmt.Errorf("GPU %s is %w; end that with `gpuwatch release` or `gpuwatch cancel`", gpu, ErrLeased)
			return ""
		}
		firstSeen, c.err = e, e.newer(gpu)
		c.makeIdle(gpu)
		c.log("GPU %s released by PID %d.", gpu, caller.PID)
		return fmt.Sprintf("GPU %s released.", gpu)
	})
}

// ErrLeased means that a GPU is a watcher's, and not the caller's to release.
var ErrLeased = errors.New("held by a lease")

// hasLivingProcess reports whether any process that keeps the lease may still run.
func (l watcherLease) hasLivingProcess() bool {
	return slices.ContainsFunc(l.Claim.Keepers, proc.ID.Alive)
}

// Purge releases the GPUs of processes that no longer exist. It prints nothing.
func (p *Pool) Purge(ctx context.Context) (string, error) {
	return p.run(ctx, func(s *state, c *change) string {
		for _, gpu := range s.active() {
			if id, named, alive := s.entries[gpu].holder(); named && !alive && !s.isGivenToWaiter(gpu) {
				c.purge(gpu, id.PID)
			}
		}
		return ""
	})
}

func (c *change) purge(gpu string, pid int) {
	c.makeIdle(gpu)
	c.log("GPU %s acquired by process with PID %d, was released by redis purge as the process with given PID does no longer exist.", gpu, pid)
}

// Idle lists the free GPUs.
func (p *Pool) Idle(ctx context.Context) (string, error) {
	return p.run(ctx, func(s *state, _ *change) string {
		return fmt.Sprintf("There is %d IDDLE GPUs, IDs: %s", len(s.idle), ids(s.idle))
	})
}

// Managed lists the pool's GPUs.
func (p *Pool) Managed(ctx context.Context) (string, error) {
	return p.run(ctx, func(s *state, _ *change) string {
		return fmt.Sprintf("There is %d MANAGED GPUs, IDs: %s", len(s.managed), ids(s.managed))
	})
}

// ManagedCount counts the pool's GPUs.
func (p *Pool) ManagedCount(ctx context.Context) (string, error) {
	return p.run(ctx, func(s *state, _ *change) string { return strconv.Itoa(len(s.managed)) })
}

// Active lists the taken GPUs and their holders.
func (p *Pool) Active(ctx context.Context) (string, error) {
	return p.run(ctx, func(s *state, _ *change) string {
		active := s.active()
		if len(active) == 0 {
			return "There are no active GPUs."
		}
		lines := []string{fmt.Sprintf("There is %d ACTIVE GPUs, IDs: %s", len(active), ids(active))}
		for _, gpu := range active {
			holder := "unknown process."
			if e := s.entries[gpu]; e.pid != "" {
				holder = fmt.Sprintf("PID %s at %s", e.pid, e.time)
			}
			lines = append(lines, foreign.Text(fmt.Sprintf("GPU %s acquired by %s", gpu, holder)))
		}
		return strings.Join(lines, "\n")
	})
}

// Info returns a summary of the pool, for a host with total GPUs.
func (p *Pool) Info(ctx context.Context, total int) (string, error) {
	return p.run(ctx, func(s *state, _ *change) string {
		if len(s.managed) == 0 {
			return fmt.Sprintf("GPU total:%d no managed", total)
		}
		return fmt.Sprintf("GPU total:%d managed:%d idle:%d", total, len(s.managed), len(s.idle))
	})
}

// Log lists the events, oldest first.
func (p *Pool) Log(ctx context.Context) (string, error) {
	events, err := p.store.client.LRange(ctx, p.store.events(), 0, -1).Result()
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		err = nil // the key holds no events, and the next event replaces it
	}
	slices.Reverse(events)
	for i, event := range events {
		events[i] = text.Line(event)
	}
	return strings.Join(events, "\n"), err
}
