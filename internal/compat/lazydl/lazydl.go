// Package lazydl does the work of the Redis janitor that lazydl's training
// programs rely on: it removes the entries of dead programs, and publishes the
// state of the GPUs. As a guard, it keeps a watcher off the living ones' GPUs.
package lazydl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/compat/keyset"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	occupiedKey = "self_occupied_gpus"
	runningKey  = "running_processes"
	queueKey    = "wait_queue"
	hostKey     = "gpuwatch:lazydl:host"
)

// removeScript deletes a field only while it has the value that was checked: a
// program may have registered under the same name since.
const removeScript = `
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
return redis.call('HDEL', KEYS[1], ARGV[1])`

// A task is a well-formed entry.
type task struct {
	rawEntry
	// process is whoever had the PID when the entry was first seen.
	process proc.ID
	lease   sampler.Lease
}

func (t task) alive() bool {
	if t.process.Visible() {
		return t.process.Alive()
	}
	_, alive := foreign.Find(t.process.PID)
	return alive
}

type lazydlGuard struct {
	client       redis.UniversalClient
	set          *keyset.Set
	prefix, host string

	// tasks are the entries as last read.
	tasks     []task
	publisher publisher
	news      foreign.News
}

// NewGuard returns the guard for the keys that start with prefix, which is
// usually empty and may contain {host}. Closing it closes client.
func NewGuard(client redis.UniversalClient, prefix, host string) guard.Guard {
	prefix = keyset.Expand(prefix, host)
	return &lazydlGuard{
		client: client, set: keyset.New(client, prefix+hostKey, host), prefix: prefix, host: host,
		publisher: publisher{client: client, prefix: prefix},
	}
}

func (g *lazydlGuard) Close() error { return g.client.Close() }

// Claim records nothing, for lazydl's programs choose their GPUs themselves.
// While Redis is away, the entries that were last seen decide.
func (g *lazydlGuard) Claim(ctx context.Context, c guard.Claim) error {
	if len(c.GPUs) == 0 {
		return nil
	}
	if err := g.set.Use(ctx, func() error { return g.read(ctx) }); errors.Is(err, keyset.ErrRefused) {
		return wrap(err)
	}
	for _, t := range g.tasks {
		if slices.ContainsFunc(t.lease.GPUs, func(index int) bool { return slices.Contains(c.GPUs, index) }) && t.alive() {
			return foreign.Refusal(t.lease)
		}
	}
	return nil
}

func (g *lazydlGuard) Sync(ctx context.Context, _ []guard.Claim, now *sampler.Snapshot) (guard.View, error) {
	err := g.set.Use(ctx, func() error {
		if err := g.read(ctx); err != nil {
			return err
		}
		if err := g.reap(ctx); err != nil {
			return err
		}
		return g.publisher.publish(ctx, now)
	})

	var view guard.View
	for _, t := range g.tasks {
		// A program is often in both hashes.
		same := func(l sampler.Lease) bool { return l.ID == t.lease.ID }
		if len(t.lease.GPUs) == 0 || !t.alive() {
			continue
		} else if i := slices.IndexFunc(view.Leases, same); i >= 0 {
			view.Leases[i].GPUs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(view.Leases[i].GPUs, t.lease.GPUs))))
			continue
		}
		view.Leases = append(view.Leases, t.lease)
		view.Watch = append(view.Watch, foreign.Watchable(t.process)...)
	}
	view.Events = g.news.Take(err == nil)
	if err != nil {
		return view, wrap(err)
	}
	return view, nil
}

func wrap(err error) error { return fmt.Errorf("lazydl's keys in Redis: %w", err) }

func (g *lazydlGuard) read(ctx context.Context) error {
	pipe := g.client.Pipeline()
	occupied := pipe.HGetAll(ctx, g.prefix+occupiedKey)
	running := pipe.HGetAll(ctx, g.prefix+runningKey)
	queue := pipe.LRange(ctx, g.prefix+queueKey, 0, -1)
	commands, err := pipe.Exec(ctx)
	if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return err
	}
	for _, command := range commands {
		if err := command.Err(); redis.HasErrorPrefix(err, "WRONGTYPE") {
			g.news.Trouble(foreign.Junk(fmt.Sprintf("lazydl's Redis key %s has the wrong type; it is left alone", command.Args()[1])))
		} else if err != nil {
			return err
		}
	}

	entries := slices.Concat(hashEntries(occupiedKey, occupied.Val()), hashEntries(runningKey, running.Val()))
	for _, value := range queue.Val() {
		entries = append(entries, rawEntry{key: queueKey, value: value})
	}
	g.updateTasks(entries)
	return nil
}

func hashEntries(key string, hash map[string]string) (entries []rawEntry) {
	for _, field := range slices.Sorted(maps.Keys(hash)) {
		entries = append(entries, rawEntry{key, field, hash[field]})
	}
	return entries
}

// updateTasks keeps the tasks that it knows, so that a reused PID is someone else.
func (g *lazydlGuard) updateTasks(entries []rawEntry) {
	known := map[rawEntry]task{}
	for _, t := range g.tasks {
		known[t.rawEntry] = t
	}
	g.tasks = nil
	for _, p := range entries {
		t, ok := known[p]
		if !ok {
			var err error
			if t, err = g.newTask(p); err != nil {
				g.news.Trouble(foreign.Junk(fmt.Sprintf("the entry %q in lazydl's %s is left alone: %v",
					foreign.Text(cmp.Or(p.field, p.value)), g.prefix+p.key, err)))
				continue
			}
		}
		g.tasks = append(g.tasks, t)
	}
}

func (g *lazydlGuard) newTask(p rawEntry) (task, error) {
	e, pid, err := parseEntry(p.value)
	if err != nil {
		return task{}, err
	}
	process, alive := foreign.Find(pid)
	t := task{p, process, sampler.Lease{
		ID: fmt.Sprint(pid, "@lazydl"), User: foreign.Owner(process), Host: g.host, PID: &pid, Since: time.Now(),
		Note: "lazydl task " + foreign.Text(cmp.Or(scalar(e.TaskID), p.field)), Foreign: true,
	}}
	if p.key == queueKey {
		return t, nil // it is still waiting for GPUs
	}
	if t.lease.GPUs, err = e.gpus(); !alive {
		err = nil // the PID is all it takes to remove it
	}
	return t, err
}

func (g *lazydlGuard) reap(ctx context.Context) error {
	for _, t := range g.tasks {
		if t.alive() {
			continue
		}
		var removed int64
		var err error
		if key := g.prefix + t.key; t.key == queueKey {
			removed, err = g.client.LRem(ctx, key, 1, t.value).Result()
		} else {
			removed, err = g.client.Eval(ctx, removeScript, []string{key}, t.field, t.value).Int64()
		}
		if err != nil {
			return err
		}
		if removed > 0 {
			g.news.Add(foreign.Reaped(t.lease, fmt.Sprintf("removed %s from %s: PID %d is gone", t.lease.Note, g.prefix+t.key, t.process.PID)))
		}
	}
	return nil
}
