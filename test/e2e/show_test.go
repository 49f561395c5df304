package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// shownJob has what the tests read of `show --json`.
type shownJob struct {
	Name, State, Cause, Progress, Folder, Log string
	Command                                   []string
	ScriptChanged                             bool `json:"script_changed"`
	Git                                       struct{ Commit string }
	Attempts                                  []struct{ State, Cause, Host string }
}

func TestQueueAndShowTellWhyAJobFailedAndHowFarItIs(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	for script, cause := range map[string]string{
		`printf 'Traceback (most recent call last):\n  File "a"\nKeyError: 7\nbye\n'; exit 1`: "KeyError: 7",
		"no-such-program": "command not found",
		"kill -9 $$":      "memory (RAM)",
	} {
		id := submitScript(h, script, "--gpus", "0")
		h.AwaitJob(id, "failed")
		if j := lab.JSON[shownJob](h, "show", id, "--json"); !strings.Contains(j.Cause, cause) || j.Folder != h.Dir {
			t.Errorf("%s: got %+v, want the cause %q", script, j, cause)
		}
		fleetAwaitOutput(h, "queue --mine --state failed", cause)
	}
	running := submitScript(h, `printf 'one\ntwo\n\r10%%|#\r20%%|##'; `+lab.Until("end"))
	fleetAwaitOutput(h, "queue --json", `"progress": "20%|##"`)
	if got := h.Run("queue", "--state", "running", "--user", "nobody"); got != "" {
		t.Errorf("nobody has these jobs:\n%s", got)
	}
	if got := h.Run("logs", running, "--tail", "2"); got != "two\n\r10%|#\r20%|##" {
		t.Errorf("the last two lines are %q", got)
	}
	h.Refused(0, "cancelled: job "+running, "cancel", "--all")
	h.AwaitJob(running, "cancelled")
	h.Refused(0, "no waiting or running jobs", "wait", "--all")
	h.Refused(2, "did you mean `gpuwatch status`", "top")
	h.Refused(2, "did you mean `gpuwatch submit`", "sbatch", "--gres=gpu:1", "job.sh")
}

func TestShowTellsAttemptsApartAndSeesAChangedScript(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Write("train.sh", "printf 'ValueError: first'; exit 1\n")
	git := exec.Command("sh", "-c", "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a && git rev-parse HEAD")
	git.Dir = h.Dir
	commit, _ := git.Output() // with no git, there is none to show
	id := h.Submit("--time", "1h", "--", "sh", "train.sh")
	h.AwaitJob(id, "failed")
	if j := lab.JSON[shownJob](h, "show", "--json"); j.ScriptChanged || j.Git.Commit != strings.TrimSpace(string(commit)) {
		t.Errorf("got %+v, want commit %s", j, commit)
	}
	h.Write("train.sh", "echo second; exit 2\n")
	h.Run("retry", id)
	h.Refused(2, "has ended as failed", "wait", "--job", id)
	j := lab.JSON[shownJob](h, "show", id, "--json")
	if len(j.Attempts) != 2 || j.Attempts[0].Cause != "ValueError: first" || j.Cause != "second" || !j.ScriptChanged {
		t.Errorf("got %+v", j)
	}
	fleetAwaitOutput(h, "show "+id, "train.sh was changed", "--gpus 1 --time 1h")
	fleetAwaitOutput(h, "logs "+id, "first\ngpuwatch: attempt 2 starts")
}

func TestAFinishedRunCanBeFound(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Try("run", "--", "sh", "-c", "exit 3")
	if e := h.AwaitEvent(event.LeaseReaped, "did not see its exit code"); e.Job != 1 {
		t.Errorf("got %+v", e)
	}
	h.Run("stop")
	h.Watcher().Wait()
	h.Watch()
	fleetAwaitOutput(h, "show 1", "has ended", "did not see its exit code")
}

func TestOnlyItsUserSeesIntoAJob(t *testing.T) {
	t.Parallel()
	fleetNeedsRoot(t)
	h := lab.New(t, 1)
	h.Watch()
	alice, bob := h.As(1001, 1001), h.As(1002, 1002)
	id := submitScript(alice, "echo ValueError: secret; exit 1")
	alice.AwaitJob(id, "failed")
	fleetAwaitOutput(alice, "queue --all", "ValueError: secret")
	for _, command := range []string{"queue --all", "queue --all --json", "show 1", "show 1 --json"} {
		if got := bob.Run(strings.Fields(command)...); strings.Contains(got, "secret") || strings.Contains(got, h.Dir) {
			t.Errorf("`%s` shows another user this:\n%s", command, got)
		}
	}
	bob.Refused(1, "or root may retry job 1", "retry", id, "--", "true")
}
