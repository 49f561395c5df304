package pool_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/compat/pool"
	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func (l lab) watcher(id string) *guardkit.Watcher {
	return guardkit.NewWatcher(l, pool.NewGuard(l.server.Client(), "GPU", "gpu01", id))
}

func TestALeaseTakesItsIndexAndGivesItBack(t *testing.T) {
	l := newLab(t, 0, 1)
	w := l.watcher("a")
	w.Granted(w.Lease("1", 0, 3))
	w.Sees("")
	l.idle("1")
	if entry := l.redis.HGetAll(t.Context(), "GPU_GPU0").Val(); entry["TIME"] == "" || entry["PID"] != "" {
		t.Errorf("the entry is %v", entry)
	}
	w.Drop("1")
	w.Sees("")
	l.idle("0 1")
}

func TestAWaitingScriptCannotSlipIntoAHandOver(t *testing.T) {
	l := newLab(t, 0)
	w := l.watcher("a")
	w.Granted(w.Lease("first", 0))
	served := make(chan int)
	go func() { served <- l.scriptGet(os.Getpid()) }()
	l.awaitBlocked(1)

	w.Granted(w.Lease("second", 0))
	w.Drop("first")
	w.Sees("")
	w.Drop("second")
	if err := w.Sync(); err != nil {
		t.Fatal(err)
	}
	<-served
	if w.Sees("0"); *w.View.Leases[0].PID != os.Getpid() || w.View.Leases[0].User == "" {
		t.Errorf("the script shows as %+v", w.View.Leases[0])
	}
	w.Held(w.Shared("third", 0))
}

func TestDeadHoldersAreReapedOnceTheirGPUIsEmpty(t *testing.T) {
	l := newLab(t, 0, 1, 2)
	holder, kill := guardkit.Process(t)
	l.get(holder)
	l.scriptGet(holder.PID)
	l.redis.RPop(t.Context(), "GPU_IDLE") // by a client that names nobody
	kill()

	w := l.watcher("a")
	busy, empty := []sampler.Process{{PID: 7, Kind: sampler.Compute}}, []sampler.Process{}
	w.Now.GPUs[0].Processes = busy
	w.Sees("0 1 2")
	w.Now.GPUs[0].Processes = empty
	w.Pass(59 * time.Second)
	w.Sees("1 2")
	w.Raised(event.LeaseReaped)

	w.Now.GPUs[1].Processes = busy // and the minute starts again
	w.Sees("1 2")
	w.Now.GPUs[1].Processes = empty
	w.Sees("1 2")
	w.Pass(59 * time.Second)
	w.Sees("1 2")
	w.Pass(time.Second)
	w.Sees("2")
	w.Raised(event.LeaseReaped)
	l.idle("1 0")
}

func TestALeaseIsPutBackIntoAPoolThatForgotIt(t *testing.T) {
	l := newLab(t, 0)
	w := l.watcher("a")
	w.Granted(w.Lease("1", 0))
	l.server.Do("lpush", "GPU_IDLE", "0") // the script's --force, which leaves the entry
	w.Sees("")
	l.idle("")

	l.server.Do("flushall")
	w.Sees("")
	l.must(l.pool.Manage(t.Context(), []int{0}, 4, false))
	w.Sees("")
	l.idle("")

	// If the script gets there first, it keeps the GPU when the lease ends.
	l.server.Do("lpush", "GPU_IDLE", "0")
	l.scriptGet(os.Getpid())
	w.Sees("0")
	w.Sees("0")
	w.Raised(event.LeaseIntruded)
	w.Drop("1")
	w.Sees("0")
	l.idle("")
}

func TestJunkAndNewerFormatsGrantNothing(t *testing.T) {
	const newer = `{"version": 2}`
	l := newLab(t, 0)
	w := l.watcher("a")
	refused := func(want string) {
		t.Helper()
		for _, err := range []error{w.Claim(w.Lease("1", 0)), w.Sync()} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
	l.server.Do("set", "GPU_HOST", newer)
	refused("GPU_HOST has format version 2")
	l.server.Do("set", "GPU_HOST", "junk")

	l.server.Do("set", "GPU_IDLE", "junk")
	refused("GPU_IDLE has the wrong type")
	l.server.Do("del", "GPU_IDLE")

	l.server.Do("hset", "GPU_GPU0", "GPUWATCH", newer)
	refused("GPU 0 has format version 2")
	if _, err := l.pool.Release(t.Context(), 0, guardkit.Self()); err == nil {
		t.Error("a newer entry was released")
	}
	l.idle("")
}
