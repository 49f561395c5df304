package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestPromise4JobsOutliveTheWatcher(t *testing.T) {
	t.Parallel()
	wantExit := func(h *lab.Host, job heldJob, code int) {
		h.T.Helper()
		if j := wantEnding(h, job.id, "failed", 1); *j.ExitCode != code {
			h.T.Errorf("job %s has exit code %d, want %d", job.id, *j.ExitCode, code)
		}
	}

	t.Run("stop, Ctrl-C and kill -9", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 2)
		h.Watch()
		long, short := startHeldJob(h, "long", 5), startHeldJob(h, "short", 6)
		h.Run("stop")
		short.finish()
		awaitExits(t, short.supervisor)

		inTerminal := watchThrough(h, "exec "+lab.Binary()+" watch")
		wantExit(h, short, 6)
		if err := long.supervisor.Signal(syscall.SIGTERM); err != nil { // as by pkill gpuwatch
			t.Fatal(err)
		}
		inTerminal.Signal(syscall.SIGINT)
		inTerminal.Wait()
		h.Watch().Kill()

		h.Watch()
		wantWaiting(h, h.Submit("--gpus", "2", "--", "true"), "kept for it")
		long.finish()
		wantExit(h, long, 5)
	})

	t.Run("its binary is replaced, and its process group killed", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 2)
		old := watchThrough(h, "cp "+lab.Binary()+" installed; exec setsid ./installed watch")
		before := startHeldJob(h, "before", 5)
		h.Write("installed", "#!/bin/sh\nexit 99\n")
		after := startHeldJob(h, "after", 6)
		if err := syscall.Kill(-old.PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		old.Wait()

		h.Watch()
		before.finish()
		wantExit(h, before, 5)
		h.Run("cancel", after.id)
		wantEnding(h, after.id, "cancelled", 1)
	})

	t.Run("a lost job keeps its GPU while any process lives", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Watch()
		// Neither child keeps the lock. One can be found only by its session, and the
		// other only by its environment.
		id := submitScript(h, `[ -e pids ] && exit; exec 3<&-
			env -i HOME=$HOME /bin/sleep 3600 & bare=$!
			setsid sh -c 'echo $$ >apart; exec sleep 3600' &
			echo $$ $PPID $bare >pids; wait`, "--retries", "1")
		pids, apart := processesIn(h, "pids"), processesIn(h, "apart")[0]
		main, supervisor, bare := pids[0], pids[1], pids[2]
		h.Watcher().Kill()
		killAndAwait(t, supervisor, main)

		h.Watch()
		next := h.Submit("--", "true")
		wantWaiting(h, next, "leased by")
		if j := h.Job(id); j.State != "lost" || !strings.Contains(j.Reason, "still run") {
			t.Errorf("the job is %+v", j)
		}
		h.Refused(1, "still run", "retry", id)
		killAndAwait(t, bare)
		wantWaiting(h, next, "leased by")
		killAndAwait(t, apart)
		wantEnding(h, id, "succeeded", 2)
		wantEnding(h, next, "succeeded", 1)
	})

	t.Run("cancel ends what a lost job left", func(t *testing.T) {
		t.Parallel()
		h := lab.New(t, 1)
		h.Watch()
		id := submitScript(h, `exec env -i HOME=$HOME /bin/sh -c 'echo $$ $PPID >pids; exec /bin/sleep 3600'`)
		pids := processesIn(h, "pids")
		killAndAwait(t, pids[1])
		h.AwaitJob(id, "lost")
		h.Run("cancel", id)
		wantEnding(h, id, "cancelled", 1)
		if pids[0].Alive() {
			t.Error("its process still runs")
		}
	})
}
