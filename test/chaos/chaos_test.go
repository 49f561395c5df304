// Package chaos runs the built binary under load and faults, and holds the seven
// promises against what its jobs recorded. docs/testing.md describes the method.
package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

var (
	kills = flag.Int("kills", 8, "how many times a watcher is killed")
	seed  = flag.Uint64("seed", 1, "the seed of every choice")
	keep  = flag.Bool("keep", true, "after a violation, keep the record and the logs")
)

// privateMounts is set in the copy of this program that may mount disks.
const privateMounts = "CHAOS_PRIVATE_MOUNTS"

func TestMain(m *testing.M) {
	if target := os.Getenv(tracerVariable); target != "" {
		os.Exit(tracerMain(target))
	}
	if os.Geteuid() == 0 && os.Getenv(privateMounts) == "" {
		again := exec.Command("/proc/self/exe", os.Args[1:]...)
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), privateMounts+"=1"), os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if err := again.Run(); err == nil || errors.As(err, new(*exec.ExitError)) {
			os.Exit(again.ProcessState.ExitCode())
		}
	}
	os.Exit(lab.Main(m))
}

func TestThePromisesHoldUnderFaults(t *testing.T) {
	w := newWorld(t)
	began := time.Now()
	w.runWithFaults(*kills)
	e := w.finish()
	t.Logf("seed %d, %s\n%s", *seed, time.Since(began).Round(time.Second), w.summary(e))
	if len(e.runs) == 0 {
		t.Error("no job has run")
	}
	for _, v := range e.violations() {
		t.Error(v)
	}
}

// runWithFaults runs the load and the faults until watchers have been killed this often.
// Each actor has a stream of choices of its own, so a seed repeats what each does,
// though not how they interleave.
func (w *world) runWithFaults(kills int) {
	ctx, stop := context.WithCancel(context.Background())
	var actors sync.WaitGroup
	defer actors.Wait()
	defer stop()
	streams := uint64(0)
	choices := func() *rand.Rand { streams++; return rand.New(rand.NewPCG(*seed, streams)) }
	for _, s := range w.sites {
		rng := choices()
		actors.Go(func() { s.load(ctx, rng) })
	}
	for _, faults := range w.faults() {
		rng := choices()
		actors.Go(func() { w.injectFaults(ctx, rng, faults) })
	}
	killing, heavy := choices(), choices()
	actors.Go(func() { w.sites[0].heavyUser(ctx, heavy) })
	w.killWatchers(killing, kills)
}

// shuffled returns every item once before it repeats any, so that a short run
// leaves out as little as it can.
func shuffled[T any](rng *rand.Rand, items []T) (take func() T) {
	var left []int
	return func() T {
		if len(left) == 0 {
			left = rng.Perm(len(items))
		}
		next := items[left[0]]
		left = left[1:]
		return next
	}
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func upTo(rng *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(limit)))
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func procPath(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }
