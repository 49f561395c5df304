package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// checkpointScript saves on a signal if its worker is still alive, and then exits with 0.
// Its next attempt finds the checkpoint, and is done.
func checkpointScript(signal string) string {
	return `if [ -e checkpoint ]; then echo resumed from $(cat checkpoint); exit; fi
		sleep 600 & worker=$!
		trap 'sleep 0.1; grep -q "^State:.S" /proc/$worker/status && echo saved >checkpoint; kill $worker; exit 0' ` + signal + `
		echo $$ $PPID >pids; wait`
}

func TestAWarnedJobSavesAndGoesOnWithoutAWatcher(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	id := submitScript(h, checkpointScript("USR1"), "--time", "1h", "--signal", "sigusr1@59m57s", "--requeue")
	next := h.Submit("--gpus", "0", "--after-any", id, "--", "cat", "checkpoint")
	pids := processesIn(h, "pids")
	h.Watcher().Kill()
	awaitExits(t, pids...)

	h.Watch()
	h.Run("wait", "--job", next)
	wantEnding(h, id, "succeeded", 2)
	log := h.Run("logs", id)
	if !strings.Contains(log, "sent SIGUSR1") || !strings.Contains(log, "resumed from saved") {
		t.Errorf("its log is %q", log)
	}
	if list := h.Run("queue", "--all"); !strings.Contains(list, "requeued 1 time") {
		t.Errorf("the queue does not show the requeue:\n%s", list)
	}
}

func TestAPreemptibleJobSavesAndGivesWayToARun(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	id := submitScript(h, checkpointScript("TERM"), "--preemptible", "--grace", "10m")
	h.AwaitFile("pids")
	h.Refused(1, "preemptible", "acquire", "--ttl", "1m", "--no-wait")
	wantText(t, "what the run saw", h.Run("run", "--", "cat", "checkpoint"), "saved")
	h.AwaitEvent(event.JobPreempted, "job "+id)
	wantEnding(h, id, "succeeded", 2)
}

func TestAPreemptibleJobCannotStayByIgnoringSignals(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	id := submitScript(h, `trap 'echo >>warned' USR2; trap '' TERM; echo $$ $PPID >pids; while :; do sleep 0.05; done`,
		"--preemptible", "--signal", "USR2", "--grace", "2s")
	pids := processesIn(h, "pids")
	if err := pids[1].Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	other := submitScript(h, lab.Until("end"))
	h.AwaitFile("warned")
	h.Watcher().Kill()
	awaitExits(t, pids...)

	h.Watch()
	h.AwaitJob(other, "running")
	if j := h.Job(id); j.State != "queued" || j.Attempt != 1 || h.Read("warned") != "\n" {
		t.Errorf("it should be warned once, and wait for its next attempt: %+v, warnings %q", j, h.Read("warned"))
	}
	h.Run("cancel", id, other)
}

func TestFleetJobGivesWayAndGoesOn(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	owner, _ := f.join(1), f.join(1)
	id := fleetJob(owner, "gpu02", checkpointScript("USR1"), "--preemptible", "--signal", "USR1", "--grace", "10m")
	owner.AwaitFile("pids")
	owner.Run("wait", "--job", fleetJob(owner, "gpu02", "grep saved checkpoint"))
	owner.AwaitEvent(event.JobPreempted, "at gpu02")
	wantEnding(owner, id, "succeeded", 2)
}

func TestWarningsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	for flags, words := range map[string]string{
		"--signal KILL":              "use one of",
		"--signal USR1@0s --time 1h": "more than 0",
		"--signal USR1@1m":           "add --time",
		"--signal 10@1h --time 1h":   "before the job has begun",
		"--grace 0s":                 "more than 0",
		"--grace 1h --preemptible":   "10m at most",
		"--after-any x":              "--after-any",
	} {
		h.Refused(2, words, strings.Fields("submit "+flags+" -- true")...)
	}
}

func TestAJobSaysThatItsWarningKilledIt(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	id := submitScript(h, "[ -e began ] && trap '' USR1; touch began; sleep 600", "--time", "1h", "--signal", "USR1@59m58s", "--requeue")
	const reason = "the warning killed the command in attempt 1"
	fleetAwaitOutput(h, "queue", reason)
	fleetAwaitOutput(h, "show "+id, reason, "which does not handle it")
	h.Run("cancel", id)
}
