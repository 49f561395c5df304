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

// removeScript deletes a field only while it has the value that was judged: a
// program may have registered under the same name since.
const removeScript = `
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
return redis.call('HDEL', KEYS[1], ARGV[1])`

// A task is a well-formed entry.
type task struct {
	place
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

type janitor struct {
	client       redis.UniversalClient
	set          *keyset.Set
	prefix, host string

	// tasks are the entries as last read.
	tasks []task
	board board
	news  foreign.News
}

// NewGuard returns the janitor of the keys that start with prefix, which is
// usually empty and may contain {host}. Closing it closes client.
func NewGuard(client redis.UniversalClient, prefix, host string) guard.Guard {
	prefix = keyset.Expand(prefix, host)
	return &janitor{
		client: client, set: keyset.New(client, prefix+hostKey, host), prefix: prefix, host: host,
		board: board{client: client, prefix: prefix},
	}
}

func (j *janitor) Close() error { return j.client.Close() }

// Claim records nothing, for lazydl's programs choose their GPUs themselves.
// While Redis is away, the entries that were last seen decide.
func (j *janitor) Claim(ctx context.Context, c guard.Claim) error {
	if len(c.GPUs) == 0 {
		return nil
	}
	if err := j.set.Use(ctx, func() error { return j.read(ctx) }); errors.Is(err, keyset.ErrRefused) {
		return wrap(err)
	}
	for _, t := range j.tasks {
		if slices.ContainsFunc(t.lease.GPUs, func(index int) bool { return slices.Contains(c.GPUs, index) }) && t.alive() {
			return foreign.Refusal(t.lease)
		}
	}
	return nil
}

func (j *janitor) Sync(ctx context.Context, _ []guard.Claim, now *sampler.Snapshot) (guard.View, error) {
	err := j.set.Use(ctx, func() error {
		if err := j.read(ctx); err != nil {
			return err
		}
		if err := j.reap(ctx); err != nil {
			return err
		}
		return j.board.publish(ctx, now)
	})

	var view guard.View
	for _, t := range j.tasks {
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
	view.Events = j.news.Take(err == nil)
	if err != nil {
		return view, wrap(err)
	}
	return view, nil
}

func wrap(err error) error { return fmt.Errorf("lazydl's keys in Redis: %w", err) }

func (j *janitor) read(ctx context.Context) error {
	pipe := j.client.Pipeline()
	occupied := pipe.HGetAll(ctx, j.prefix+occupiedKey)
	running := pipe.HGetAll(ctx, j.prefix+runningKey)
	queue := pipe.LRange(ctx, j.prefix+queueKey, 0, -1)
	commands, err := pipe.Exec(ctx)
	if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return err
	}
	for _, command := range commands {
		if err := command.Err(); redis.HasErrorPrefix(err, "WRONGTYPE") {
			j.news.Trouble(foreign.Junk(fmt.Sprintf("lazydl's Redis key %s has the wrong type; it is left alone", command.Args()[1])))
		} else if err != nil {
			return err
		}
	}

	places := slices.Concat(hashPlaces(occupiedKey, occupied.Val()), hashPlaces(runningKey, running.Val()))
	for _, value := range queue.Val() {
		places = append(places, place{key: queueKey, value: value})
	}
	j.absorb(places)
	return nil
}

func hashPlaces(key string, hash map[string]string) (places []place) {
	for _, field := range slices.Sorted(maps.Keys(hash)) {
		places = append(places, place{key, field, hash[field]})
	}
	return places
}

// absorb keeps the tasks that it knows, so that a reused PID is someone else.
func (j *janitor) absorb(places []place) {
	known := map[place]task{}
	for _, t := range j.tasks {
		known[t.place] = t
	}
	j.tasks = nil
	for _, p := range places {
		t, ok := known[p]
		if !ok {
			var err error
			if t, err = j.newTask(p); err != nil {
				j.news.Trouble(foreign.Junk(fmt.Sprintf("the entry %q in lazydl's %s is left alone: %v",
					foreign.Text(cmp.Or(p.field, p.value)), j.prefix+p.key, err)))
				continue
			}
		}
		j.tasks = append(j.tasks, t)
	}
}

func (j *janitor) newTask(p place) (task, error) {
	e, pid, err := parseEntry(p.value)
	if err != nil {
		return task{}, err
	}
	process, alive := foreign.Find(pid)
	t := task{p, process, sampler.Lease{
		ID: fmt.Sprint(pid, "@lazydl"), User: foreign.Owner(process), Host: j.host, PID: &pid, Since: time.Now(),
		Note: "lazydl task " + foreign.Text(cmp.Or(scalar(e.TaskID), p.field)), Foreign: true,
	}}
	if p.key == queueKey {
		return t, nil // it only wishes for GPUs
	}
	if t.lease.GPUs, err = e.gpus(); !alive {
		err = nil // the PID is all it takes to remove it
	}
	return t, err
}

func (j *janitor) reap(ctx context.Context) error {
	for _, t := range j.tasks {
		if t.alive() {
			continue
		}
		var removed int64
		var err error
		if key := j.prefix + t.key; t.key == queueKey {
			removed, err = j.client.LRem(ctx, key, 1, t.value).Result()
		} else {
			removed, err = j.client.Eval(ctx, removeScript, []string{key}, t.field, t.value).Int64()
		}
		if err != nil {
			return err
		}
		if removed > 0 {
			j.news.Add(foreign.Reaped(t.lease, fmt.Sprintf("removed %s from %s: PID %d is gone", t.lease.Note, j.prefix+t.key, t.process.PID)))
		}
	}
	return nil
}
