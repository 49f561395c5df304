package e2e

import (
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestEditChangesPartOfASweepAndOnlyWhatIsNamed(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	blocker := startHeldJob(h, "blocker", 0, "--gpus", "2")
	h.Submit("--param", "lr=a,b,c", "--gpu-ids", "0,1", "--retries", "1", "--time", "1h", "--", "sh", "-c", "echo old {lr} >>ran")

	h.Refused(0, "changed: 2 jobs (3-4)", "edit", "3-4", "--gpus", "1", "--retries", "0", "--name", "new-{lr}")
	h.Run("edit", "3", "--shell", "--", "echo new {lr} $GPUWATCH_GPU_COUNT >>ran")
	h.Run("edit", "4", "--gpus", "2", "--signal", "USR1@5m")
	fleetAwaitOutput(h, "show 2", " --gpus 2 --gpu-ids 0,1 --time 1h --retries 1\n")
	fleetAwaitOutput(h, "show 3", "new-b", " --gpus 1 --time 1h\n")
	fleetAwaitOutput(h, "show 4", " --gpus 2 --time 1h --signal USR1@5m\n")

	h.Refused(1, "this host has 2", "edit", "2-4", "--gpus", "3")
	h.Refused(1, "not found", "edit", "2", "--", "no-such-program")
	h.Refused(2, "cannot be negative", "edit", "2", "--retries", "-1")
	h.Refused(1, "name all of it: 2-4", "edit", "2", "--after", blocker.id)
	h.Refused(1, "only its --time and --name", "edit", blocker.id, "--gpus", "1")
	h.Refused(2, "what to change", "edit", "2")

	blocker.finish()
	h.Run("wait", "--all")
	if got := h.Read("ran"); got != "old a\nnew b 1\nold c\n" {
		t.Errorf("they wrote %q", got)
	}
}

func TestRetryTakesANewCommand(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Submit("--", "false")
	h.Submit("--param", "lr=a,b", "--array", "1-2", "--", "test", "{lr}", "=", "a")
	h.Refused(1, "3 failed", "wait", "--job", "1-5")
	h.Refused(0, "queued again: 2 jobs (4-5)", "retry", "--failed", "2", "--", "sh", "-c", "echo {lr}{index} >>ran")
	h.Run("wait", "--job", "2-5")
	if got := h.Read("ran"); got != "b1\nb2\n" || h.Job("1").Attempt != 1 || h.Job("4").Name != "sh" {
		t.Errorf("they wrote %q, and are %+v", got, h.Jobs())
	}
	h.Refused(1, "none of these jobs has failed", "retry", "--failed", "2-5")
	if edits := h.Events("job.edited"); len(edits) != 1 || edits[0].By == "" || strings.Contains(edits[0].Message, "echo") {
		t.Errorf("want one event that says who, and has no command line: %+v", edits)
	}
}

func TestALongEditHasOneEvent(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Submit("--array", "1-2500", "--begin", "+1h", "--", "true")
	h.Run("edit", "1-2500", "--time", "1h")
	if edits := h.Events("job.edited"); len(edits) != 1 || edits[0].Message != "2500 jobs (1-2500) were edited: time" {
		t.Errorf("the events are %+v", edits)
	}
}

func TestANewTimeReachesTheSupervisorOfAnEarlierWatcher(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	job := startHeldJob(h, "job", 0, "--time", "1h")
	h.Run("stop")
	h.Watcher().Wait()
	h.Watch()
	shortenTime(h, job.id)
	h.AwaitJob(job.id, "timed_out")
}

// shortenTime gives a running job the shortest limit that it has not reached yet.
func shortenTime(h *lab.Host, id string) {
	h.T.Helper()
	for _, limit := range []string{"2s", "4s", "8s", "16s", "32s"} {
		r := h.Try("edit", id, "--time", limit)
		if r.Code == 0 {
			return
		}
		if !strings.Contains(r.Stderr, "already") {
			h.T.Fatalf("--time %s: %+v", limit, r)
		}
	}
	h.T.Fatal("the job has run for too long")
}

func TestAJobOnAnotherHostCanBeSeenIntoAndChanged(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	a, b := f.join(1), f.join(2)
	fleetOccupy(a, "1", "free")
	id := submitScript(a, "echo one; echo step 5; "+lab.Until("never"), "--time", "1h")
	a.Run("edit", id, "--host", "any", "--gpus", "2")
	fleetAwaitOutput(a, "queue", "gpu02:0,1", "step 5")
	fleetAwaitOutput(b, "queue --fleet", "step 5")
	if got := b.Run("logs", "gpu01:"+id, "--tail", "1"); got != "step 5" {
		t.Errorf("the last line is %q", got)
	}
	b.Refused(1, "edit it as gpu01:"+id, "edit", "1", "--time", "2h")
	shortenTime(b, "gpu01:"+id)
	a.AwaitJob(id, "timed_out")

	b.Run("retry", "gpu01:"+id, "--time", "1h", "--", "sh", "-c", "echo KeyError: 1; exit 1")
	a.AwaitJob(id, "failed")
	if j := lab.JSON[shownJob](a, "show", id, "--json"); j.Cause != "KeyError: 1" || len(j.Attempts) != 2 || j.Attempts[0].Host != "gpu02" {
		t.Errorf("got %+v", j)
	}
}
