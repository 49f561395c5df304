package pool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/compat/pool"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// The lines that the commands print are compared in cmd/gpuwatch, and what the
// guard shares with the others is tested in internal/host/guard/foreign.

// waiterEnv makes the test binary a --get on the server that it names.
const waiterEnv = "POOL_TEST_WAITER"

func TestMain(m *testing.M) {
	if url := os.Getenv(waiterEnv); url != "" {
		p, err := pool.Open(url, pool.DefaultPrefix)
		if err == nil {
			err = p.Get(context.Background(), guardkit.Self(), os.Stdout)
		}
		fmt.Println(err)
		return
	}
	os.Exit(m.Run())
}

// A lab is a pool on a server of its own, and a stand-in for GPU.py.
type lab struct {
	*testing.T
	server *redisserver.Server
	redis  redis.UniversalClient
	pool   *pool.Pool
}

func newLab(t *testing.T, gpus ...int) lab {
	t.Parallel()
	server := redisserver.Start(t)
	p, err := pool.Open(server.URL(), pool.DefaultPrefix)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	l := lab{t, server, server.Client(), p}
	l.must(p.Manage(t.Context(), gpus, 4, false))
	return l
}

func (l lab) must(out string, err error) string {
	l.Helper()
	if err != nil {
		l.Error(err)
	}
	return out
}

func (l lab) get(holder proc.ID) int {
	var out strings.Builder
	l.must("", l.pool.Get(l.Context(), holder, &out))
	index, _ := strconv.Atoi(strings.TrimSpace(out.String()))
	return index
}

func (l lab) release(index int) string {
	return l.must(l.pool.Release(l.Context(), index, guardkit.Self()))
}

func (l lab) scriptGet(pid int) int {
	popped, err := l.redis.BRPop(l.Context(), 0, "GPU_IDLE").Result()
	if err != nil {
		l.Error(err)
		return 0
	}
	l.redis.HSet(l.Context(), "GPU_GPU"+popped[1], "PID", pid, "TIME", time.Now().Format(time.DateTime))
	index, _ := strconv.Atoi(popped[1])
	return index
}

func (l lab) scriptRelease(index int) {
	l.redis.Del(l.Context(), fmt.Sprint("GPU_GPU", index))
	l.redis.LPush(l.Context(), "GPU_IDLE", index)
}

// idle wants the idle list to be this, from left to right.
func (l lab) idle(want string) {
	l.Helper()
	if got := strings.Join(l.redis.LRange(l.Context(), "GPU_IDLE", 0, -1).Val(), " "); got != want {
		l.Fatalf("idle are %q, want %q", got, want)
	}
}

func (l lab) awaitBlocked(n int) {
	l.Helper()
	testkit.Eventually(l, "the waiters are blocked", func() bool {
		return strings.Contains(l.redis.Info(l.Context(), "clients").Val(), fmt.Sprintf("\nblocked_clients:%d\r", n))
	})
}

func TestTheScriptTheCommandAndAWatcherNeverHoldTheSameGPU(t *testing.T) {
	l := newLab(t, 0, 1)
	w := l.watcher("a")
	var holders [2]atomic.Int32
	var wg sync.WaitGroup
	turns := func(get func() int, release func(int)) {
		wg.Go(func() {
			for range 25 {
				index := get()
				if holders[index].Add(1) > 1 {
					t.Errorf("GPU %d has two holders", index)
				}
				l.redis.Ping(t.Context()) // the work
				holders[index].Add(-1)
				release(index)
			}
		})
	}
	for range 2 {
		turns(func() int { return l.scriptGet(os.Getpid()) }, l.scriptRelease)
		turns(func() int { return l.get(guardkit.Self()) }, func(index int) { l.release(index) })
	}
	turns(func() (index int) {
		testkit.Eventually(t, "the watcher has its turn", func() bool {
			index = 1 - index
			return w.Claim(w.Lease("1", index)) == nil
		})
		return index
	}, func(int) {
		w.Drop("1")
		l.must("", w.Sync())
	})
	wg.Wait()
	if got := l.must(l.pool.Idle(t.Context())); got != "There is 2 IDDLE GPUs, IDs: 0,1" {
		t.Error(got)
	}
	if left := l.redis.Keys(t.Context(), "GPU_[GW]*").Val(); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestGetKeepsItsPlaceAmongTheScriptsWaiters(t *testing.T) {
	l := newLab(t, 0)
	l.scriptGet(os.Getpid())
	served := make(chan string, 3)
	for i, who := range []string{"script", "gpuwatch", "script"} {
		go func() {
			if who == "script" {
				l.scriptGet(os.Getpid())
			} else {
				l.get(guardkit.Self())
			}
			served <- who
		}()
		l.awaitBlocked(i + 1)
	}
	for _, want := range []string{"script", "gpuwatch", "script"} {
		l.scriptRelease(0)
		if got := <-served; got != want {
			t.Fatalf("served %s, want %s", got, want)
		}
	}
}

func TestAGetThatIsKilledAsItIsServedLeaksNothing(t *testing.T) {
	l := newLab(t, 0)
	l.scriptGet(os.Getpid())
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), waiterEnv+"="+l.server.URL())
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	l.awaitBlocked(1)
	l.must("", child.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(child.Process.Pid, nil, syscall.WUNTRACED, nil)
	l.must("", err)

	l.release(0)
	l.idle("")
	if got := l.release(0); got != "GPU 0 is already idle." {
		t.Errorf("a second release said %q", got)
	}
	l.must("", child.Process.Kill())
	_ = child.Wait()
	l.must(l.pool.Idle(t.Context()))
	l.idle("0")
}

type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestAGetThatIsOfNoUseTakesNothing(t *testing.T) {
	l := newLab(t, 0)
	if err := l.pool.Get(t.Context(), guardkit.Self(), brokenPipe{}); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("got %v", err)
	}
	l.idle("0")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	caller, kill := guardkit.Process(t)
	for want, end := range map[string]func(){"canceled": interrupt, "has exited": kill} {
		l.scriptGet(os.Getpid())
		done := make(chan error)
		go func() {
			if want == "canceled" {
				done <- l.pool.Get(ctx, guardkit.Self(), io.Discard)
			} else {
				done <- l.pool.Get(t.Context(), caller, io.Discard)
			}
		}()
		l.awaitBlocked(1)
		end()
		if err := <-done; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		l.awaitBlocked(0)
		l.release(0)
		l.idle("0")
	}
}

func TestReleasesAtOnceListTheGPUOnce(t *testing.T) {
	l := newLab(t, 0)
	l.get(guardkit.Self())
	var released atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if l.release(0) == "GPU 0 released." {
				released.Add(1)
			}
		})
	}
	wg.Wait()
	if l.idle("0"); released.Load() != 1 {
		t.Errorf("released %d times", released.Load())
	}
}

func TestAGPUThatTheScriptListedTwiceIsTakenOnce(t *testing.T) {
	l := newLab(t, 0, 1)
	l.scriptRelease(0)
	l.server.Do("rpush", "GPU_IDLE", "junk")
	l.get(guardkit.Self())
	l.idle("1 junk")
}

func TestPurgeFreesOnlyTheDead(t *testing.T) {
	l := newLab(t, 0, 1, 2, 3)
	dead, kill := guardkit.Process(t)
	kill()
	l.scriptGet(1) // alive, and another user's
	l.scriptGet(dead.PID)
	l.get(guardkit.Self())
	// Its PID lives on, but in another process.
	l.server.Do("hset", "GPU_GPU2", "GPUWATCH", fmt.Sprintf(
		`{"version":1,"request":"r","holder":{"boot":%q,"namespace":%q,"pid":%d,"start":1}}`, dead.Boot, dead.Namespace, os.Getpid()))
	w := l.watcher("a")
	w.Granted(w.Lease("1", 3))
	l.must(l.pool.Purge(t.Context()))
	l.idle("2 1")
}

func TestForceAndDeleteLeaveNoEntriesAndMendJunk(t *testing.T) {
	l := newLab(t, 0, 1, 2)
	l.get(guardkit.Self())
	l.scriptGet(os.Getpid())
	for _, key := range []string{"GPU_IDLE", "GPU_EVENTS", "GPU_WAITING"} {
		l.server.Do("set", key, "junk")
	}
	if _, err := l.pool.Idle(t.Context()); err == nil || !strings.Contains(err.Error(), "wrong type") {
		t.Errorf("got %v", err)
	}
	l.must(l.pool.Manage(t.Context(), []int{2, 3}, 4, true))
	if left := l.redis.Keys(t.Context(), "GPU_GPU*").Val(); len(left) > 0 {
		t.Errorf("--force left %v", left)
	}
	l.get(guardkit.Self())
	l.watcher("a").Sees("2")
	l.must(l.pool.Delete(t.Context()))
	if left := l.redis.Keys(t.Context(), "*").Val(); len(left) > 0 {
		t.Errorf("--redis-delete left %v", left)
	}
}

func TestTheLogIsBounded(t *testing.T) {
	l := newLab(t, 0)
	l.redis.LPush(t.Context(), "GPU_EVENTS", strings.Fields(strings.Repeat("old ", 12000)))
	l.get(guardkit.Self())
	log := strings.Split(l.must(l.pool.Log(t.Context())), "\n")
	if last := log[len(log)-1]; len(log) != 10000 || !strings.Contains(last, "acquired") {
		t.Errorf("%d events, the last %q", len(log), last)
	}
}
