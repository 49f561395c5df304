package claims

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// What this guard shares with the others is tested in internal/host/guard/foreign.

const key = "gpuwatch:claims:{gpu01}"

func watcher(t testing.TB, client redis.UniversalClient, id string) *guardkit.Watcher {
	return guardkit.NewWatcher(t, New(client, "gpu01", id))
}

func two(t *testing.T) (server *redisserver.Server, a, b *guardkit.Watcher) {
	t.Parallel()
	server = redisserver.Start(t)
	return server, watcher(t, server.Client(), "a"), watcher(t, server.Client(), "b")
}

func TestWhatRedisLosesIsHonouredAndPutBack(t *testing.T) {
	for name, lose := range map[string]func(*redisserver.Server){
		"flushed":    func(s *redisserver.Server) { s.Do("flushall") },
		"restarted":  (*redisserver.Server).Restart,
		"wrong type": func(s *redisserver.Server) { s.Do("set", key, "junk") },
	} {
		t.Run(name, func(t *testing.T) {
			server, a, b := two(t)
			a.Granted(a.Lease("kept", 0))
			a.Granted(a.Lease("ends meanwhile", 1))
			b.Sees("0 1")
			lose(server)
			b.Held(b.Lease("1", 0))
			b.Recover()
			b.Saw("0 1")
			a.Drop("ends meanwhile")
			a.Recover()
			b.Sees("0")
			watcher(t, server.Client(), "newcomer").Sees("0")
		})
	}
}

func TestAFailoverThatLosesTheLastWrites(t *testing.T) {
	t.Parallel()
	group := redisserver.StartSentinel(t)
	a, b := watcher(t, group.Client(), "a"), watcher(t, group.Client(), "b")
	a.Granted(a.Lease("replicated", 0))
	group.StopReplicating()
	a.Granted(a.Lease("lost", 1))
	b.Sees("0 1")
	group.Failover()
	newcomer := watcher(t, group.Client(), "newcomer")
	newcomer.Sees("0")
	b.Recover()
	b.Held(b.Lease("1", 1))
	a.Recover()
	newcomer.Sees("0 1")
}

func TestALostClaimThatIsNeverPutBackLapses(t *testing.T) {
	server, a, b := two(t)
	a.Granted(a.Lease("1", 0))
	b.Sees("0")
	server.Kill()
	for range 3 { // time without Redis does not count
		b.Pass(time.Hour)
		_ = b.Sync()
		b.Held(b.Lease("1", 0))
	}
	server.Restart()
	b.Recover()
	b.Sees("0")
	b.Pass(lostClaimTimeout)
	b.Sees("0")
	b.Pass(time.Second)
	b.Sees("")
}

func TestWhileRedisIsAwayADeadHoldersGPUComesBack(t *testing.T) {
	server, a, b := two(t)
	holder, kill := guardkit.Process(t)
	a.Keepers = []proc.ID{holder}
	a.Granted(a.Lease("1", 0))
	b.Sees("0")
	server.Kill()
	b.Held(b.Lease("1", 0))
	kill()
	b.Granted(b.Lease("1", 0))
}

func TestAGPUGivenTwiceWithoutRedisIsReportedOnce(t *testing.T) {
	server, a, b := two(t)
	server.Kill()
	a.Granted(a.Lease("1", 0))
	b.Granted(b.Lease("1", 0))
	server.Restart()
	a.Recover()
	b.Recover()
	b.Sees("0")
	b.Raised(event.LeaseIntruded)
}

func TestAReplicaIsAFailureUntilItTakesWrites(t *testing.T) {
	server, a, b := two(t)
	master := redisserver.Start(t)
	master.Kill()
	server.Do("replicaof", "127.0.0.1", master.Port())
	a.Granted(a.Lease("1", 0))
	if err := a.Sync(); !redis.IsReadOnlyError(err) {
		t.Fatalf("got %v, want READONLY", err)
	}
	server.Do("replicaof", "no", "one")
	a.Sees("")
	b.Sees("0")
}

func TestJunkIsReportedOnceAndRemoved(t *testing.T) {
	server, a, b := two(t)
	a.Granted(a.Lease("1", 0))
	for _, invalid := range [][]string{
		{"set", key, "text"},
		{"hset", key, "x\xff", "\x00"},
		{"hset", key, "x", ""},
		{"hset", key, "a", `{"version": 1, "claims": 7}`},
	} {
		for range 2 {
			server.Do(invalid...)
			a.Sees("")
		}
		a.Sees("")
		a.Raised(event.StoreFailed)
		b.Sees("0")
		b.Raised()
	}
}

func TestANewerFormatIsRefusedByNameAndUntouched(t *testing.T) {
	const versionErr = `{"version": 2, "claims": "another shape"}`
	for _, field := range []string{"a", "other"} {
		t.Run(field, func(t *testing.T) {
			server, a, _ := two(t)
			server.Do("hset", key, field, versionErr)
			for _, err := range []error{a.Claim(a.Lease("1", 0)), a.Sync()} {
				if err == nil || !strings.Contains(err.Error(), "format version 2") {
					t.Errorf("got %v", err)
				}
			}
			if got := server.Client().HGet(t.Context(), key, field).Val(); got != versionErr {
				t.Errorf("the field became %s", got)
			}
			server.Do("hdel", key, field)
			a.Granted(a.Lease("1", 0))
		})
	}
}

func TestAVersion1RecordIsRead(t *testing.T) {
	server, a, _ := two(t)
	server.Do("hset", key, "0123456789", `{"version":1,"stamp":1,"claims":[{"id":"7","user":"bob","gpus":[0],"uuids":["GPU-2"]}]}`)
	if a.Sees("2"); a.View.Leases[0].ID != "7@01234567" || a.View.Leases[0].User != "bob" {
		t.Errorf("got %+v", a.View.Leases[0])
	}
}

func TestAContainerNumbersItsCardsDifferently(t *testing.T) {
	server, host, container := two(t)
	container.Now.GPUs = []sampler.GPU{{Index: 0, UUID: "GPU-3", Processes: []sampler.Process{}}}
	holder, kill := guardkit.Process(t)
	host.Keepers = []proc.ID{holder}
	host.Granted(host.Lease("1", 0))
	host.Granted(host.Lease("2", 2, 3))
	container.Sees("0")
	container.Held(container.Lease("1", 0))

	kill()
	container.Granted(container.Lease("1", 0))
	// It has reaped only what it can see to be empty.
	host = watcher(t, server.Client(), "next")
	host.Now.GPUs[2].Processes = []sampler.Process{{PID: 7, Kind: sampler.Compute}}
	host.Sees("2 3")
}

func TestARebootEndsAClaimButAnotherMachinesIsLeftAlone(t *testing.T) {
	server, before, after := two(t)
	before.Keepers[0].Boot = "an earlier boot"
	before.Granted(before.Lease("1", 0))
	namesake := watcher(t, server.Client(), "namesake")
	namesake.Keepers[0].Boot, namesake.Now.GPUs[1].UUID = "another machine", "GPU-elsewhere"
	namesake.Now.GPUs[0].UUID = "GPU-also-elsewhere"
	namesake.Granted(namesake.Lease("1", 1))
	stored := server.Client().HGet(t.Context(), key, "namesake").Val()

	after.Now.GPUs[0].Processes = []sampler.Process{{PID: 7, Kind: sampler.Compute}}
	for range 3 {
		after.Sees("")
		after.Pass(24 * time.Hour)
	}
	after.Raised(event.LeaseReaped)
	after.Granted(after.Lease("1", 0, 1))
	if now := server.Client().HGet(t.Context(), key, "namesake").Val(); now != stored {
		t.Errorf("the other machine's record became %s", now)
	}
}

func TestAClaimFromAnotherPIDNamespaceEndsOnlyAfterLongSilence(t *testing.T) {
	_, a, b := two(t)
	a.Keepers[0].Namespace = "pid:[1]"
	c := a.Lease("1", 0)
	c.PID = &a.Keepers[0].PID
	a.Granted(c)
	if b.Sees("0"); b.View.Leases[0].PID != nil || len(b.View.Watch) > 0 {
		t.Errorf("a PID from another namespace was taken for one here: %+v", b.View)
	}

	b.Pass(silenceTimeout - time.Second)
	a.Guard.(*redisGuard).stamp -= heartbeat.Microseconds()
	a.Sees("")
	b.Sees("0")
	b.Pass(time.Minute)
	b.Sees("0")

	b.Now.GPUs[0].MemoryUsed = sampler.Known(9000) // by a process that b cannot list
	b.Pass(silenceTimeout)
	b.Sees("0")

	b.Now.GPUs[0].MemoryUsed = sampler.Known(0)
	b.Sees("0")
	b.Pass(silenceTimeout)
	b.Sees("")
	b.Raised(event.LeaseReaped)
}

func TestTheKeyStaysBounded(t *testing.T) {
	server, a, _ := two(t)
	server.Do("hset", key, "gone", fmt.Sprintf(`{"version":1,"stamp":%d}`, time.Now().Add(-2*emptyRecordTTL).UnixMicro()))
	for i := range 20 {
		a.Granted(a.Lease(fmt.Sprint(i), 0))
		a.Own = nil
		a.Sees("")
	}
	client, ctx := server.Client(), t.Context()
	hash, keys := client.HGetAll(ctx, key).Val(), client.Keys(ctx, "*").Val()
	if len(hash) != 1 || len(hash["a"]) > 80 || !slices.Equal(keys, []string{key}) || client.TTL(ctx, key).Val() <= 0 {
		t.Errorf("left %v in %v", hash, keys)
	}
}

// A commandHook sees each command of a client.
type commandHook func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error

func (commandHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (commandHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (f commandHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { return f(ctx, cmd, next) }
}

func TestWhatACallCosts(t *testing.T) {
	server, _, b := two(t)
	var sent atomic.Int32
	client := server.Client()
	client.AddHook(commandHook(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		if name := cmd.Name(); name == "hgetall" || name == "evalsha" {
			sent.Add(1)
		}
		return send(ctx, cmd)
	}))
	costs := func(what string, want int32, call func()) {
		t.Helper()
		sent.Store(0)
		if call(); sent.Load() != want {
			t.Errorf("%s cost %d commands, want %d", what, sent.Load(), want)
		}
	}
	a := watcher(t, client, "a")
	b.Granted(b.Lease("1", 3))
	a.Sees("3")
	costs("a claim", 1, func() { a.Granted(a.Lease("1", 0)) })
	costs("an idle Sync", 1, func() { a.Sees("3") })

	server.Freeze()
	a.Deadline = 50 * time.Millisecond
	_ = a.Sync()
	costs("work without Redis", 0, func() {
		a.Granted(a.Lease("2", 1))
		a.Held(a.Lease("3", 3))
		_ = a.Sync()
	})
}

func TestEveryCommandMayRunTwice(t *testing.T) {
	server, _, b := two(t)
	client := server.Client()
	client.AddHook(commandHook(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		if cmd.Name() == "evalsha" {
			_ = send(ctx, cmd) // and its reply is lost
		}
		return send(ctx, cmd)
	}))
	b.Granted(b.Lease("1", 1))
	a := watcher(t, client, "a")
	a.Sees("1")
	a.Granted(a.Lease("1", 0))
	b.Held(b.Lease("2", 0))
	b.Sees("0")
}

func BenchmarkClaimAndRelease(b *testing.B) {
	w := watcher(b, redisserver.Start(b).Client(), "a")
	for b.Loop() {
		w.Granted(w.Lease("1", 0))
		w.Own = nil
		w.Sees("")
	}
}
