// Package claims is the guard that keeps the watchers of one host apart through
// Redis, and shows each the others' leases.
//
// The host has one hash, with a record per watcher. A watcher decides on its
// copy of the hash, and one script applies the decision if the copy was current.
package claims

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// heartbeat is how often a record with claims is written though nothing
	// changed, for watchers that cannot see its processes.
	heartbeat = time.Minute
	// emptyRecordTTL is how long a record without claims stays.
	emptyRecordTTL = time.Hour
	// maxRounds bounds the retries while other watchers keep writing first.
	maxRounds = 100
)

var errTooManyConflicts = errors.New("other watchers kept changing them")

type redisGuard struct {
	table         table
	host, watcher string

	own []guard.Claim
	// stamp is that of the last record that this watcher wrote.
	stamp int64
	// failed makes the next round write, because a read cannot tell a
	// read-only server from one that has recovered.
	failed bool
	// recovered is when the first write after a failure succeeded.
	recovered time.Time
	strict    bool

	// seen is the hash as last read; the fields below are parsed from it.
	seen       fields
	mine       record
	invalid    []string
	versionErr error
	others     others

	news foreign.News
}

// New returns the guard of the watcher with this id. Closing it closes client.
func New(client redis.UniversalClient, host, watcherID string) guard.Guard {
	return newGuard(client, host, watcherID)
}

func newGuard(client redis.UniversalClient, host, watcherID string) *redisGuard {
	return &redisGuard{
		table: newTable(client, host), host: host, watcher: watcherID,
		others: others{lost: map[string]lostRecord{}, indices: map[string]int{}},
	}
}

func (g *redisGuard) Close() error { return g.table.client.Close() }

func (g *redisGuard) Claim(ctx context.Context, c guard.Claim) error {
	if len(c.UUIDs) == 0 {
		return nil
	}
	before := g.own
	g.own = append(slices.DeleteFunc(slices.Clone(before), func(old guard.Claim) bool { return old.ID == c.ID }), c)
	err := g.reconcile(ctx, func() bool { return g.refusal(c) == nil })
	if errors.Is(err, errTooManyConflicts) || err != nil && g.strict {
		g.own = before
		return g.wrap(err)
	}
	// If Redis is away, what was last seen decides, and a later Sync stores the claim.
	if err = g.refusal(c); err != nil {
		g.own = before
	}
	return err
}

func (g *redisGuard) refusal(c guard.Claim) error {
	for _, h := range g.others.active() {
		if h.conflictsWith(c) {
			return foreign.Refusal(g.others.lease(h, g.host))
		}
	}
	if g.refilling() {
		return errRefilling
	}
	return g.versionErr // it may hold any GPU
}

func (g *redisGuard) Sync(ctx context.Context, own []guard.Claim, now *sampler.Snapshot) (guard.View, error) {
	g.own = slices.DeleteFunc(slices.Clone(own), func(c guard.Claim) bool { return len(c.UUIDs) == 0 })
	g.others.observe(now, g.failed)
	err := g.reconcile(ctx, func() bool { return true })

	var view guard.View
	for _, h := range g.others.active() {
		lease := g.others.lease(h, g.host)
		if len(lease.GPUs) == 0 {
			continue
		}
		view.Leases = append(view.Leases, lease)
		view.Watch = append(view.Watch, foreign.Watchable(h.Keepers...)...)
		if i := slices.IndexFunc(g.own, h.conflictsWith); i >= 0 {
			g.news.Trouble(foreign.Clash(g.own[i].Lease, lease))
		}
	}
	view.Events = g.news.Take(err == nil)
	if err != nil {
		return view, g.wrap(err)
	}
	return view, g.versionErr
}

func (g *redisGuard) wrap(err error) error {
	return fmt.Errorf("keeping the GPU claims in Redis: %w", err)
}

// reconcile makes the hash match g.own, for as long as wanted returns true.
// With nothing to change it costs one read, and with a current copy one script.
func (g *redisGuard) reconcile(ctx context.Context, wanted func() bool) error {
	for round := range maxRounds {
		var p plan
		var err error
		if wanted() {
			if p, err = g.plan(); err != nil {
				return err
			}
		}
		if len(p.changes) == 0 && round > 0 {
			return nil
		}

		var found fields
		var done bool
		if len(p.changes) == 0 {
			found, err = g.table.read(ctx)
		} else {
			found, done, err = g.table.swap(ctx, g.seen, p.changes)
		}
		if err != nil {
			g.failed = true
			return err
		}
		g.applyHash(found)
		// If the first reply was lost, the script ran twice and found the record already written.
		if mine, wrote := p.changes[g.watcher]; done || wrote && mine != "" && found[g.watcher] == mine {
			if g.failed {
				g.recovered = time.Now()
			}
			g.failed, g.stamp = false, g.mine.Stamp
			g.news.Add(p.reaped...)
			return nil
		}
	}
	return errTooManyConflicts
}

// applyHash updates the copy of the hash, and reports its invalid fields.
func (g *redisGuard) applyHash(found fields) {
	if !maps.Equal(found, g.seen) {
		g.parse(found)
	}
	if g.strict && g.mine.Stamp < g.stamp { // Redis may have lost the others' records too
		g.failed = true
	}
	for _, field := range g.invalid {
		what := fmt.Sprintf("the unreadable field %q", foreign.Text(field))
		if field == wrongType {
			what = "something that is not a table of claims"
		}
		g.news.Trouble(foreign.Junk(fmt.Sprintf("the Redis key %s held %s; it is being removed", g.table.key, what)))
	}
}

func (g *redisGuard) parse(found fields) {
	g.seen, g.mine, g.invalid, g.versionErr = found, record{}, nil, nil
	stored := map[string]record{}
	for _, field := range slices.Sorted(maps.Keys(found)) {
		switch r, ok := decode(found[field]); {
		case !ok:
			g.invalid = append(g.invalid, field)
		case r.Version > version:
			g.versionErr = fmt.Errorf("the field %q of the Redis key %s has format version %d, and this gpuwatch reads only %d: "+
				"upgrade it, or delete the field if that watcher is gone", foreign.Text(field), g.table.key, r.Version, version)
			if field == g.watcher {
				g.mine = r
			}
		case field == g.watcher:
			g.mine = r
		default:
			stored[field] = r
		}
	}
	g.others.update(stored)
}
