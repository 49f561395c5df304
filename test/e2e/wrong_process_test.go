package e2e

import (
	"encoding/json"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store"
)

func TestPromise7NeverTheWrongProcess(t *testing.T) {
	t.Parallel()
	t.Run("a PID from Redis", func(t *testing.T) {
		t.Parallel()
		h, redis := lab.New(t, 4), redisserver.Start(t)
		h.Configure(`
host: gpu01
store: {redis: %q}
compat: {pool: {}, lazydl: {}}
rules:
  - {name: leases, each: lease, when: age >= 0s, do: {reap: {kill: true}}}
  - {name: hogs, each: process, when: memory > 1GiB, do: {reap: {kill: true}}}
`, redis.URL())
		inLazydl, inPool, inClaims := startSleeper(h, "lazydl"), startSleeper(h, "pool"), startSleeper(h, "claims")
		redis.Do("HSET", "running_processes", "a", fmt.Sprintf(`{"task_id": "a", "system_pid": %d, "cuda": "0"}`, inLazydl.PID))
		h.Run("pool", "--redis-url", redis.URL(), "--redis-manage", "1")
		redis.Do("DEL", "GPU_IDLE")
		redis.Do("HSET", "GPU_GPU1", "PID", inPool.pid(), "TIME", time.Now().Format(time.DateTime))
		claim, _ := json.Marshal(guard.Claim{
			Lease: sampler.Lease{ID: "planted", User: "bob", PID: &inClaims.PID, GPUs: []int{2}, Since: time.Now()},
			UUIDs: []string{h.Status().GPUs[2].UUID}, Keepers: []proc.ID{identify(t, inClaims)},
		})
		redis.Do("HSET", "gpuwatch:claims:{gpu01}", "other", fmt.Sprintf(`{"version": 1, "stamp": %d, "claims": [%s]}`, time.Now().UnixMicro(), claim))

		h.Watch()
		awaitPrintedTimes(h, 3, "another watcher or program gave it out")
		startSleeper(h, "hog").on(3).wantDeathBy(syscall.SIGTERM)
		for _, s := range []sleeper{inLazydl, inPool, inClaims} {
			s.wantUntouched()
		}
	})

	t.Run("a reused PID", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		newHolder, newSupervisor := startSleeper(h, "holder"), startSleeper(h, "supervisor")
		// The kernel cannot be made to reuse a PID without privileges. So the state
		// is that of a run past its time, whose processes had these PIDs earlier.
		holder, supervisor := identify(t, newHolder), identify(t, newSupervisor)
		holder.Start--
		supervisor.Start--
		leaveLease(h, model.Lease{
			ID: event.NewID(), User: model.User{Name: proc.UserName(syscall.Geteuid()), UID: syscall.Geteuid()},
			GPUs: []int{0}, UUIDs: []string{h.Status().GPUs[0].UUID}, Holder: model.Process(holder), Supervisor: model.Process(supervisor),
			Since: time.Now().Add(-time.Hour), Expires: time.Now().Add(-time.Minute), StopsHolder: true,
		})
		h.Watch()
		awaitPrinted(h, "lease for PID %d of GPU 0 has ended", holder.PID)
		wantOutput(h, "0", "acquire", "--ttl", "1h")
		newHolder.wantUntouched()
		newSupervisor.wantUntouched()
	})

	t.Run("what the driver lists", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 3)
		h.Configure(`
sampler: {interval: 200ms}
rules:
  - {name: harsh, each: process, when: gpu.index == 0, do: {reap: {kill: true}}}
  - {name: mild, each: process, when: gpu.index == 1, do: reap}
  - {name: mild-on-leases, each: lease, when: processes > 0, do: reap}
`)
		display, mps := startSleeper(h, "Xorg"), startSleeper(h, "nvidia-cuda-mps-server").on(0)
		h.Driver.AddProcess(0, driver.Process{PID: display.PID, Kind: sampler.Graphics, Memory: 4096})
		h.Driver.AddProcess(0, driver.Process{PID: driver.UnresolvablePID, Memory: 4096, Stays: true})
		outsider, holder := startSleeper(h, "outsider").on(1), startSleeper(h, "holder").on(2)
		h.Watch()
		h.Run("acquire", "--pid", holder.pid(), "--gpu-ids", "2")

		awaitPrinted(h, "(PID %d) on GPU 0, but it is a display or MPS server", display.PID)
		awaitPrinted(h, "(PID %d) on GPU 0, but it is a display or MPS server", mps.PID)
		awaitPrinted(h, "(PID %d) on GPU 0, but its process cannot be found from here", driver.UnresolvablePID)
		awaitPrinted(h, "(PID %d) on GPU 1, but the rule does not set kill: true", outsider.PID)
		awaitPrinted(h, "(PID %d) on GPU 2, but the rule does not set kill: true", holder.PID)
		startSleeper(h, "hog").on(0).wantDeathBy(syscall.SIGTERM)
		wantLeased(h, "[2]")
		for _, s := range []sleeper{display, mps, outsider, holder} {
			s.wantUntouched()
		}
	})
}

func identify(t *testing.T, s sleeper) proc.ID {
	t.Helper()
	id, err := proc.Find(s.PID)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// leaveLease stores one as an earlier watcher would have.
func leaveLease(h *lab.Host, l model.Lease) {
	h.T.Helper()
	// A fork by another test would keep the store's lock for a moment.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	h.Env = append(h.Env, "GPUWATCH_STATE_DIR="+h.Dir)
	db, err := store.Open(h.Dir)
	if err != nil {
		h.T.Fatal(err)
	}
	defer db.Close()
	var change store.Change
	store.Table[model.Lease]("leases").Put(&change, l.ID, l)
	if err := db.Commit(&change); err != nil {
		h.T.Fatal(err)
	}
}
