package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// No holder here shows on the GPU, so nothing but its lease keeps others off.
func TestPromise1OneHolder(t *testing.T) {
	t.Parallel()

	t.Run("two watchers race for one GPU", func(t *testing.T) {
		t.Parallel()
		a := lab.New(t, 1)
		b := a.Neighbour()
		alone := "mkdir " + a.Path("inside") + " && sleep 0.03 && rmdir " + a.Path("inside")
		for _, h := range []*lab.Host{a, b} {
			h.Configure("sampler: {interval: 100ms}")
			h.Watch()
		}
		first := startHeldJob(a, "first", 0)
		submitScript(a, alone, "--array", "1-4")
		submitScript(b, alone, "--array", "1-4")
		first.finish()
		a.Run("wait", "--job", "1-5")
		b.Run("wait", "--job", "1-4")
	})

	t.Run("the job holds it when watcher and supervisor are killed", func(t *testing.T) {
		t.Parallel()
		a := lab.New(t, 1)
		b := a.Neighbour()
		a.Watch()
		b.Watch()
		holder := startHeldJob(a, "holder", 0)
		next := b.Submit("--", "true")
		wantWaiting(b, next, "leased by")

		a.Watcher().Kill()
		wantWaiting(b, next, "leased by")
		killAndAwait(t, holder.supervisor)
		wantWaiting(b, next, "leased by")
		holder.finish()
		wantEnding(b, next, "succeeded", 1)
	})

	t.Run("wait holds it for a command that closes its descriptors", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Start(h.Command("wait", "--", "sh", "-c", "exec 3<&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-; "+holdingScript("holder")))
		h.AwaitFile("holder.pids")
		h.Refused(1, "gave up", "wait", "--when", "util < 10", "--timeout", "300ms", "--", "true")
		h.Watch()
		next := h.Submit("--", "true")
		wantWaiting(h, next, "leased by")
		h.Write("holder.end", "")
		wantEnding(h, next, "succeeded", 1)
	})

	t.Run("a lock that no sample shows decides", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		runScript(h, "mkdir locks")
		lock, err := os.Create(h.Path("locks/" + driver.UUID(0) + ".lock"))
		if err == nil {
			err = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH)
		}
		if err != nil {
			t.Fatal(err)
		}
		h.Watch()
		next := h.Submit("--", "true")
		wantWaiting(h, next, "held by someone else")
		_ = lock.Close()
		wantEnding(h, next, "succeeded", 1)
	})

	t.Run("an unusable lock folder grants nothing", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Write("locks", "no folder")
		h.Refused(3, "lock folder", "wait", "--", "true")
		h.Watch()
		wantWaiting(h, h.Submit("--", "true"), "lock folder")
	})
}
