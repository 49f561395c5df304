// Package guardkit plays a watcher in the tests of guards.
package guardkit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Process starts a process that lives until kill is called, or the test ends.
func Process(t testing.TB) (id proc.ID, kill func()) {
	t.Helper()
	cmd := exec.Command("sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	id, err := proc.Find(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	return id, kill
}

// Self returns the test's own process.
func Self() proc.ID {
	id, _ := proc.Find(os.Getpid())
	return id
}

// A Watcher calls a guard as the real one does, on a host with four empty GPUs.
type Watcher struct {
	t     testing.TB
	Guard guard.Guard
	// Now is what Sync is given. Tests change it at will.
	Now *sampler.Snapshot
	// Keepers go into new claims. At first that is the test's process.
	Keepers []proc.ID
	// Deadline bounds each call.
	Deadline time.Duration

	Own []guard.Claim
	// View is the latest, and Events has those of all views.
	View   guard.View
	Events []event.Event
}

// NewWatcher returns a watcher that has not yet called its guard.
func NewWatcher(t testing.TB, g guard.Guard) *Watcher {
	now := &sampler.Snapshot{Time: time.Now()}
	for i := range 4 {
		now.GPUs = append(now.GPUs, sampler.GPU{Index: i, UUID: fmt.Sprint("GPU-", i), Processes: []sampler.Process{}})
	}
	return &Watcher{t: t, Guard: g, Now: now, Keepers: []proc.ID{Self()}, Deadline: testkit.Timeout}
}

// Lease returns a claim of alice's on the GPUs with these indices.
func (w *Watcher) Lease(id string, gpus ...int) guard.Claim {
	c := guard.Claim{Lease: sampler.Lease{ID: id, User: "alice", GPUs: gpus, Since: w.Now.Time}, Keepers: w.Keepers}
	for _, index := range gpus {
		c.UUIDs = append(c.UUIDs, w.Now.GPUs[index].UUID)
	}
	return c
}

// Shared is Lease for a shared lease.
func (w *Watcher) Shared(id string, gpus ...int) guard.Claim {
	c := w.Lease(id, gpus...)
	c.Shared, c.Memory = true, 1024
	return c
}

// Claim asks the guard, and keeps the claim if it is granted.
func (w *Watcher) Claim(c guard.Claim) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), w.Deadline)
	defer cancel()
	err := w.Guard.Claim(ctx, c)
	if err == nil {
		w.Drop(c.ID)
		w.Own = append(w.Own, c)
	}
	return err
}

// Granted fails the test unless the claim is granted.
func (w *Watcher) Granted(c guard.Claim) {
	w.t.Helper()
	if err := w.Claim(c); err != nil {
		w.t.Fatalf("lease %s was refused: %v", c.ID, err)
	}
}

// Held fails the test unless the claim is refused because of another holder.
func (w *Watcher) Held(c guard.Claim) {
	w.t.Helper()
	if err := w.Claim(c); !errors.Is(err, guard.ErrHeld) {
		w.t.Fatalf("lease %s: got %v, want %v", c.ID, err, guard.ErrHeld)
	}
}

// Drop ends a lease. The guard hears of it at the next Sync.
func (w *Watcher) Drop(id string) {
	w.Own = slices.DeleteFunc(w.Own, func(c guard.Claim) bool { return c.ID == id })
}

// Sync calls the guard's.
func (w *Watcher) Sync() (err error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), w.Deadline)
	defer cancel()
	w.View, err = w.Guard.Sync(ctx, w.Own, w.Now)
	w.Events = append(w.Events, w.View.Events...)
	return err
}

// Recover syncs until that succeeds.
func (w *Watcher) Recover() {
	w.t.Helper()
	testkit.Eventually(w.t, "Sync succeeds", func() bool { return w.Sync() == nil })
}

// Pass moves the snapshot's time on.
func (w *Watcher) Pass(d time.Duration) { w.Now.Time = w.Now.Time.Add(d) }

// Sees syncs, and wants others' leases on just these GPUs: "0,1 3" is two leases.
func (w *Watcher) Sees(want string) {
	w.t.Helper()
	if err := w.Sync(); err != nil {
		w.t.Fatal(err)
	}
	w.Saw(want)
}

// Saw is Sees for the latest view.
func (w *Watcher) Saw(want string) {
	w.t.Helper()
	var got []string
	for _, lease := range w.View.Leases {
		if got = append(got, text.Indices(lease.GPUs)); !lease.Foreign {
			w.t.Errorf("lease %s is not marked foreign", lease.ID)
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		w.t.Fatalf("others hold %q, want %q", strings.Join(got, " "), want)
	}
}

// Raised wants just these types of event since it was last called.
func (w *Watcher) Raised(want ...event.Type) {
	w.t.Helper()
	if !slices.EqualFunc(w.Events, want, func(e event.Event, typ event.Type) bool { return e.Type == typ }) {
		w.t.Fatalf("got the events %+v, want %v", w.Events, want)
	}
	w.Events = nil
}
