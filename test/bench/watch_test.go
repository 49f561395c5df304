package bench

import (
	"os/exec"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// busyHost has 8 GPUs with a process on each.
func busyHost(b *testing.B) *lab.Host {
	const gpus = 8
	h := newHost(b, gpus)
	for gpu := range gpus {
		h.Outsider(gpu)
	}
	return h
}

// buildFloor returns the program in testdata/floor.
func buildFloor(h *lab.Host) string {
	if out, err := exec.Command("go", "build", "-o", h.Path("floor"), "./testdata/floor").CombinedOutput(); err != nil {
		h.T.Fatalf("compiling the floor: %v\n%s", err, out)
	}
	dropFromPageCache(h.T, h.Path("floor"))
	return h.Path("floor")
}

// The whole life of a command that prints the state of 8 busy GPUs as JSON. The
// shell and the floor print nothing.
func BenchmarkStatus(b *testing.B) {
	measure := func(b *testing.B, h *lab.Host, program string, args ...string) {
		var lives []time.Duration
		for b.Loop() {
			began := time.Now()
			mustRun(h, program, args...)
			lives = append(lives, time.Since(began))
		}
		reportDelays(b, lives)
	}
	b.Run("shell", func(b *testing.B) { measure(b, busyHost(b), "/bin/sh", "-c", ":") })
	b.Run("floor", func(b *testing.B) {
		h := busyHost(b)
		measure(b, h, buildFloor(h))
	})
	b.Run("gpuwatch", func(b *testing.B) { measure(b, busyHost(b), lab.Binary(), "status", "--json") })
	b.Run("gpuwatch-with-watcher", func(b *testing.B) {
		h := busyHost(b)
		h.Watch()
		measure(b, h, lab.Binary(), "status", "--json")
	})
	b.Run("gpustat", func(b *testing.B) { measure(b, busyHost(b), peer(b, "gpustat"), "--json") })
}

// What it costs to watch 8 busy GPUs once a second, in all processes together.
func BenchmarkWatching(b *testing.B) {
	b.Run("floor", func(b *testing.B) {
		h := busyHost(b)
		measureWatching(b, h.Start(h.Program(buildFloor(h), "watch")))
	})
	b.Run("gpuwatch", func(b *testing.B) {
		h := busyHost(b)
		h.Configure("rules: [{name: free, when: memory_ratio < 0.5 and util < 10 and not leased, for: 2m, do: [launch]}]")
		measureWatching(b, h.Watch())
	})
	b.Run("gpustat", func(b *testing.B) {
		h := busyHost(b)
		h.Env = append(h.Env, "TERM=xterm")
		p := h.Start(h.Program(peer(b, "gpustat"), "--interval", "1"))
		measureWatching(b, p)
	})
}

func measureWatching(b *testing.B, p *lab.Process) {
	const (
		warmUp  = 2500 * time.Millisecond // ends between two samples
		samples = 10                      // of which one goes to the history
	)
	time.Sleep(warmUp)
	if p.Exited() {
		b.Fatalf("it has stopped watching: %+v", p.Output())
	}
	pids := ownProcesses(p.PID)
	var costs []time.Duration
	for b.Loop() {
		before := cpuTime(b, pids)
		time.Sleep(samples * time.Second)
		costs = append(costs, (cpuTime(b, pids)-before)/samples)
	}
	reportFigure(b, inMilliseconds(quantile(costs, 0.5)), "CPU-ms/sample")
	reportMemory(b, pids)
}
