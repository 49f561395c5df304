package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestPromise3Once(t *testing.T) {
	t.Parallel()
	const noteStart = "echo $GPUWATCH_JOB_ID >>starts"

	t.Run("the watcher is killed again and again", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 2)
		starts := func() []string { return strings.Fields(h.Read("starts")) }
		h.Watch()
		submitScript(h, noteStart, "--array", "1-9")
		for range 4 {
			h.Watcher().Kill()
			before := len(starts())
			killed := h.Start(h.Command("watch"))
			testkit.Eventually(t, "another job starts", func() bool { return len(starts()) > min(before, 8) })
			killed.Kill()
		}
		h.Watch()
		h.Run("wait", "--job", "1-9")
		wantText(t, "what started", strings.Join(slices.Sorted(slices.Values(starts())), " "), "1 2 3 4 5 6 7 8 9")
	})

	t.Run("a crash between the commit and the start", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		watcher := h.Watch()
		h.Run("drain")
		id := submitScript(h, noteStart)
		var spare []proc.ID
		testkit.Eventually(t, "a supervisor stands by", func() bool { spare = childrenInRole(watcher, "supervisor"); return spare != nil })
		if err := spare[0].Signal(syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		h.Run("undrain")
		h.AwaitJob(id, "running")
		watcher.Kill()
		killAndAwait(t, spare...)

		h.Watch()
		wantEnding(h, id, "succeeded", 1)
		wantText(t, "what started", h.Read("starts"), "1\n")
	})

	t.Run("a crash of all that knew of the start", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Watch()
		job := startHeldJob(h, "job", 0)
		h.Watcher().Kill()
		killAndAwait(t, job.supervisor, job.main)
		job.finish()

		h.Watch()
		if j := wantEnding(h, job.id, "lost", 1); j.ExitCode != nil {
			t.Errorf("nobody saw its exit code, and yet it is %d", *j.ExitCode)
		}
	})

	t.Run("the store forgets the start", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Driver.SetLoad(0, 95, 60000)
		h.Watch()
		id := submitScript(h, noteStart)
		h.Watcher().Kill()
		runScript(h, "cp state/state.db backup")
		h.Driver.SetLoad(0, 0, 0)
		h.Watch()
		wantEnding(h, id, "succeeded", 1)
		h.Watcher().Kill()

		runScript(h, "cp backup state/state.db")
		h.Watch()
		wantEnding(h, id, "succeeded", 1)
		wantText(t, "what started", h.Read("starts"), "1\n")
	})
}
