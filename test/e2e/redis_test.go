package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

const gpu01Claims = "gpuwatch:claims:{gpu01}"

func awaitClaim(t *testing.T, redis *redisserver.Server, note string) {
	t.Helper()
	client := redis.Client()
	testkit.Eventually(t, "Redis has the claim "+note, func() bool {
		return strings.Contains(fmt.Sprint(client.HGetAll(t.Context(), gpu01Claims).Val()), note)
	})
}

func TestEachFaultOfRedisIsToldOnceAndMendedUnaided(t *testing.T) {
	t.Parallel()
	const password = "hunter2-correct-horse"
	type server = *redisserver.Server
	for name, fault := range map[string]struct{ begin, end func(server) }{
		"down, then empty": {server.Kill, server.Restart},
		"frozen":           {server.Freeze, server.Thaw},
		"read-only": {
			func(s server) { s.Do("CONFIG", "SET", "min-replicas-to-write", "1") },
			func(s server) { s.Do("CONFIG", "SET", "min-replicas-to-write", "0") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, mail := lab.New(t, 2), mailserver.Start(t, mailserver.Options{})
			redis := redisserver.StartACL(t, "gpuwatch", password, "~*", "&*", "+@all")
			h.Configure("%s\nhost: gpu01\nstore: {redis: %q}\nrules: [{on: store.failed, do: {notify: mail}}]", mailNotifier(mail), redis.URL())
			h.Watch()
			wantOutput(h, "0", "acquire", "--gpu-ids", "0", "--ttl", "1h", "--note", "before")
			awaitClaim(t, redis, "before")

			fault.begin(redis)
			wantOutput(h, "1", "acquire", "--ttl", "1h", "--note", "meanwhile")
			told := mail.Wait(1)[0]
			h.Refused(1, "no GPU now", "acquire", "--no-wait")
			fault.end(redis)
			awaitPrinted(h, "store.recovered")
			awaitClaim(t, redis, "before")
			awaitClaim(t, redis, "meanwhile")

			events := h.Run("events", "--json")
			if strings.Count(events, `"type":"store.failed"`) != 1 || strings.Count(events, `"type":"store.recovered"`) != 1 {
				t.Errorf("want one failure and one recovery:\n%s", events)
			}
			if said := fmt.Sprint(events, h.Log(), told, h.Try("check")); strings.Contains(said, password) {
				t.Errorf("the password shows in:\n%s", said)
			}
		})
	}
}

func TestWatchersShowEachOthersLeasesThroughAFlushAndJunk(t *testing.T) {
	t.Parallel()
	h, redis := lab.New(t, 1), redisserver.Start(t)
	other := h.Neighbour()
	other.Env = append(other.Env, "GPUWATCH_LOCK_DIR="+other.Path("locks"))
	h.Configure("host: gpu01\nstore: {redis: %q}", redis.URL())
	other.Configure("%s", h.Read("gpuwatch.yaml"))
	h.Watch()
	holder := startSleeper(h, "holder")
	h.Run("acquire", "--pid", holder.pid(), "--note", "notebook")

	redis.Do("SET", gpu01Claims, "junk")
	awaitPrinted(h, "not a table of claims")
	awaitClaim(t, redis, "notebook")
	if n := strings.Count(h.Log(), "store.failed"); n != 1 {
		t.Errorf("the junk was told %d times", n)
	}

	other.Watch()
	other.Refused(1, "no GPU now", "acquire", "--no-wait")
	testkit.Eventually(t, "the other watcher shows the lease", func() bool { return len(other.Leases()) == 1 })
	wantWords(t, other.Run("leases"), "PID "+holder.pid(), "notebook", "granted elsewhere")
	other.Refused(1, "no lease of GPU 0", "release", "--gpu-ids", "0")
	redis.Do("FLUSHALL")
	other.Refused(1, "no GPU now", "acquire", "--no-wait")
	awaitClaim(t, redis, "notebook")

	h.Watcher().Kill()
	holder.Kill()
	wantOutput(other, "0", "acquire", "--ttl", "1h")
}

func TestAWatcherTakesTurnsWithAPlainClientOfThePool(t *testing.T) {
	t.Parallel()
	h, redis := lab.New(t, 1), redisserver.Start(t)
	client := redis.Client()
	h.Configure("compat: {pool: {redis: %q}}", redis.URL())
	h.Run("pool", "--redis-url", redis.URL(), "--redis-manage-all")
	take := func() {
		t.Helper()
		if got, err := client.BRPop(t.Context(), testkit.Timeout, "GPU_IDLE").Result(); err != nil || got[1] != "0" {
			t.Fatalf("BRPOP gave %v, %v", got, err)
		}
	}
	h.Watch()
	for turn := range 2 {
		take()
		h.Refused(1, "no GPU now", "acquire", "--no-wait")
		run := h.Start(h.Command("run", "--", "sh", "-c", fmt.Sprintf("echo >started%d; exec sleep 3600", turn)))
		awaitInLine(h, 1)
		redis.Do("LPUSH", "GPU_IDLE", "0")
		h.AwaitFile(fmt.Sprint("started", turn))
		if idle := client.LRange(t.Context(), "GPU_IDLE", 0, -1).Val(); len(idle) > 0 {
			t.Fatalf("the pool offers %v while gpuwatch holds GPU 0", idle)
		}
		run.Kill()
	}
	take()

	redis.Kill()
	h.Refused(1, "no GPU now", "acquire", "--no-wait")
}

func TestAWatcherIsLazydlsJanitor(t *testing.T) {
	t.Parallel()
	h, redis := lab.New(t, 2), redisserver.Start(t)
	client, task := redis.Client(), startSleeper(h, "train")
	h.Configure("compat: {lazydl: {redis: %q}}", redis.URL())
	entry := fmt.Sprintf(`{"task_id": "t1", "system_pid": "%d", "cuda_devices": "0"}`, task.PID)
	redis.Do("HSET", "self_occupied_gpus", "t1", entry)
	redis.Do("RPUSH", "wait_queue", entry)
	h.Driver.SetLoad(1, 95, 0)
	h.Watch()
	testkit.Eventually(t, "the GPUs are published", func() bool {
		return slices.ContainsFunc(client.Keys(t.Context(), "GPU info*").Val(), func(key string) bool {
			return strings.HasPrefix(key, "GPU info --> 1 utilization 95%  Free memory ")
		})
	})
	h.Refused(1, "no GPU now", "acquire", "--gpu-ids", "0", "--no-wait")
	wantWords(t, h.Run("leases"), "lazydl task t1")

	task.Kill()
	wantOutput(h, "0", "acquire", "--gpu-ids", "0", "--ttl", "1h")
	awaitPrintedTimes(h, 2, "lease.reaped")
	if left := client.Exists(t.Context(), "self_occupied_gpus", "wait_queue").Val(); left != 0 {
		t.Errorf("%d keys still have the dead task", left)
	}
}
