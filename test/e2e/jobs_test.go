package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// This file has what the tests of jobs share.

// launchAtOnce is a config that does not wait a minute after an outsider.
const launchAtOnce = "rules: [{name: start, when: idle, do: [launch]}]\n"

// submitScript queues a shell script with these flags.
func submitScript(h *lab.Host, script string, flags ...string) string {
	h.T.Helper()
	return h.Submit(append(flags, "--", "sh", "-c", script)...)
}

// A heldJob runs until it is told to finish.
type heldJob struct {
	id               string
	main, supervisor proc.ID
	finish           func()
}

// holdingScript writes its PID and its parent's to name.pids, and waits for name.end.
func holdingScript(name string) string {
	return fmt.Sprintf("echo $$ $PPID >>%s.pids; %s", name, lab.Until(name+".end"))
}

// startHeldJob returns once the job runs. When told to finish, it exits with code.
func startHeldJob(h *lab.Host, name string, code int, flags ...string) heldJob {
	h.T.Helper()
	id := submitScript(h, fmt.Sprintf("%s; exit %d", holdingScript(name), code), flags...)
	pids := processesIn(h, name+".pids")
	return heldJob{id, pids[0], pids[1], func() { h.Write(name+".end", "") }}
}

// processesIn waits for a file of PIDs.
func processesIn(h *lab.Host, name string) (ids []proc.ID) {
	h.T.Helper()
	for word := range strings.FieldsSeq(h.AwaitFile(name)) {
		pid, _ := strconv.Atoi(word)
		id, err := proc.Find(pid)
		if err != nil {
			h.T.Fatalf("PID %s of %s: %v", word, name, err)
		}
		ids = append(ids, id)
	}
	return ids
}

// childrenInRole returns a watcher's readers or supervisors.
func childrenInRole(watcher *lab.Process, role string) (ids []proc.ID) {
	for stat := range proc.All() {
		if stat.Parent != watcher.PID {
			continue
		}
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", stat.PID)); strings.Contains(string(args), "__"+role) {
			ids = append(ids, stat.ID)
		}
	}
	return ids
}

func killAndAwait(t testing.TB, ids ...proc.ID) {
	t.Helper()
	for _, id := range ids {
		if err := id.Signal(syscall.SIGKILL); err != nil && !errors.Is(err, proc.ErrGone) {
			t.Fatal(err)
		}
	}
	awaitExits(t, ids...)
}

func awaitExits(t testing.TB, ids ...proc.ID) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("%v have exited", ids), func() bool { return !slices.ContainsFunc(ids, proc.ID.Alive) })
}

// wantEnding waits until a job is over, and checks its state and how often it started.
func wantEnding(h *lab.Host, id, state string, attempts int) lab.Job {
	h.T.Helper()
	h.Try("wait", "--job", id)
	j := h.Job(id)
	if j.State != state || j.Attempt != attempts {
		h.T.Fatalf("job %s should be %s after %d attempts, and is %+v", id, state, attempts, j)
	}
	return j
}

// wantWaiting checks that a job is still queued after a fresh sample.
func wantWaiting(h *lab.Host, id, because string) {
	h.T.Helper()
	h.Try("status")
	h.AwaitReason(id, because)
}

// wantStates checks those of all jobs, in order of id.
func wantStates(h *lab.Host, want string) {
	h.T.Helper()
	var got []string
	for _, j := range h.Jobs() {
		got = append(got, j.State)
	}
	if strings.Join(got, " ") != want {
		h.T.Fatalf("the jobs are %v, want [%s]", got, want)
	}
}

func wantText(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}

// runScript runs a shell script that must succeed, and returns its trimmed output.
func runScript(h *lab.Host, script string) string {
	h.T.Helper()
	r := h.Start(h.Program("sh", "-ec", script)).Wait()
	if r.Code != 0 {
		h.T.Fatalf("%s: %+v", script, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// watchThrough starts a watcher by a shell script that ends in exec, and returns
// once it answers.
func watchThrough(h *lab.Host, script string) *lab.Process {
	h.T.Helper()
	p := h.Start(h.Program("sh", "-ec", script))
	testkit.Eventually(h.T, "the watcher is ready", func() bool {
		if p.Exited() {
			h.T.Fatalf("%s: %+v", script, p.Wait())
		}
		return strings.Contains(p.Output().Stderr, "watching")
	})
	return p
}
