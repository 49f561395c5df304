package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestAScriptHoldsWhatItAcquiresUntilItIsAZombie(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 3)
	h.Watch()
	h.Write("script", `#!/bin/sh
a=$(gpuwatch acquire --gpu-ids 0)
gpuwatch release
b=$(gpuwatch acquire --gpu-ids 1 2>/dev/null)
c=$(gpuwatch acquire --gpu-ids 2 --note piped | tr -d '\n')
echo "$a $b $c" >got; echo $$ >pid
exec sleep 3600`)
	h.Start(h.Program("sh", "-c", "./script & exec sleep 3600")) // a parent that never waits
	pid, _ := strconv.Atoi(h.AwaitFile("pid"))
	if got := h.AwaitFile("got"); got != "0 1 2" {
		t.Errorf("the script got %q", got)
	}
	wantLeased(h, "[1] [2]")
	for _, l := range h.Leases() {
		if l.PID == nil || *l.PID != pid {
			t.Errorf("the script has PID %d, and should hold %+v", pid, l)
		}
	}
	wantWords(t, h.Run("status"), "leased by", fmt.Sprint("PID ", pid), "piped")

	next := h.Start(h.Command("acquire", "--gpus", "3", "--ttl", "1h"))
	awaitInLine(h, 1)
	_ = syscall.Kill(pid, syscall.SIGKILL)
	if r := next.Wait(); r.Stdout != "0,1,2\n" {
		t.Errorf("the next in line got %+v", r)
	}
	if reaped := h.Events(event.LeaseReaped); len(reaped) != 2 {
		t.Errorf("both leases should be reaped: %v", reaped)
	}
}

func TestATimedLeaseIsReleasedInPartRenewedAndRunsOut(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 3)
	h.Watch()
	h.Refused(1, "3", "acquire", "--gpus", "4")
	h.Refused(1, "you hold no lease", "release")
	wantOutput(h, "0,1,2", "acquire", "--gpus", "3", "--ttl", "1h")
	id := h.Leases()[0].ID
	wantWords(t, h.Run("leases"), id, "0,1,2", "until ")

	h.Run("release", "--gpu-ids", "1")
	wantLeased(h, "[0 2]")
	if n := lockedGPUs(h); n != 2 {
		t.Errorf("%d GPUs are locked, want 2", n)
	}
	h.Run("renew", "--ttl", "3h")
	if l := h.Leases()[0]; time.Until(*l.Expires) < 2*time.Hour {
		t.Errorf("it should last three hours: %+v", l)
	}

	wantOutput(h, "1", "acquire", "--ttl", "1h", "--no-wait")
	h.Refused(1, "say which", "release")
	h.Run("renew", "--ttl", "300ms", id)
	awaitPrinted(h, "GPUs 0,2 has ended: its time has run out")
	h.Run("release", h.Leases()[0].ID)
	if wantLeased(h, ""); lockedGPUs(h) != 0 {
		t.Error("a lock has outlived its lease")
	}
}

func TestGivingUpLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	wantOutput(h, "1", "acquire", "--gpu-ids", "1", "--ttl", "1h")
	h.Refused(1, "no GPU now", "acquire", "--gpus", "2", "--no-wait")
	h.Refused(1, "no GPU after 200ms", "acquire", "--gpus", "2", "--timeout", "200ms")

	holder := startSleeper(h, "holder")
	both := func(args ...string) *lab.Process {
		return h.Start(h.Command(append([]string{"acquire", "--gpus", "2"}, args...)...))
	}
	interrupted, killed, orphaned := both(), both("--ttl", "1h"), both("--pid", holder.pid())
	awaitInLine(h, 3)
	if wantLeased(h, "[1]"); lockedGPUs(h) != 1 {
		t.Error("those who wait for two GPUs must not take one")
	}
	interrupted.Signal(syscall.SIGTERM)
	killed.Kill()
	holder.Kill()
	for _, p := range []*lab.Process{interrupted, orphaned} {
		if r := p.Wait(); r.Code == 0 || r.Stdout != "" {
			t.Errorf("it should fail and print no GPU: %+v", r)
		}
	}
	awaitInLine(h, 0)
	h.Run("release", "--all")
	wantOutput(h, "0,1", "acquire", "--gpus", "2", "--no-wait")
}

func TestARunIsAdoptedAndAnIntruderIsToldOnce(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure("rules: [%s]", offerIdle)
	run, bystander := startSleeper(h, "train").on(0), startSleeper(h, "bystander")
	h.Watch()
	h.Refused(1, "no GPU now", "acquire", "--pid", bystander.pid(), "--gpu-ids", "0", "--no-wait")
	wantOutput(h, "0", "acquire", "--pid", run.pid(), "--gpu-ids", "0", "--no-wait")
	if p := h.Status().GPUs[0].Processes[0]; p.Lease != h.Leases()[0].ID {
		t.Errorf("the run should belong to its lease: %+v", p)
	}

	job := h.Submit("--", "sh", "-c", h.Driver.Occupy(1000, 50)+"; echo >started; exec sleep 3600")
	h.AwaitFile("started")
	bystander.on(1)
	h.Status()
	h.Watcher().Kill()
	h.Watch()
	h.Status()
	told := h.Events(event.LeaseIntruded)
	if len(told) != 1 {
		t.Fatalf("want one intrusion, got %v", told)
	}
	wantWords(t, told[0].Message, "bystander", bystander.pid(), "GPU 1", "job "+job)
	h.Refused(1, "gpuwatch cancel "+job, "release", "--gpu-ids", "1")
}

func TestLeasesAndTheirLocksOutliveTheWatcher(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	holder := startSleeper(h, "holder")
	h.Run("acquire", "--gpu-ids", "0", "--pid", holder.pid())
	h.Run("acquire", "--gpu-ids", "1", "--ttl", "1h")
	waiting := h.Start(h.Command("acquire", "--ttl", "1h"))
	awaitInLine(h, 1)

	done, lapsed := make(chan struct{}), make(chan bool, 1)
	go func() {
		for lockedGPUs(h) == 2 {
			select {
			case <-done:
				lapsed <- false
				return
			case <-t.Context().Done():
				return
			case <-time.After(time.Millisecond):
			}
		}
		lapsed <- true
	}()
	h.Watcher().Kill()
	h.Refused(1, "", "free")
	neighbour := h.Neighbour()
	neighbour.Watch()
	wantWords(t, neighbour.Run("leases"), "its lock", "locked by another gpuwatch")
	h.Watch()
	h.Run("renew", "--ttl", "2h") // hands the lock to a new supervisor
	h.Run("stop")
	close(done)
	if <-lapsed {
		t.Error("a lock lapsed")
	}

	holder.Kill()
	testkit.Eventually(t, "the dead holder's lock is free with no watcher", func() bool { return lockedGPUs(h) == 1 })
	h.Watch()
	if r := waiting.Wait(); r.Stdout != "0\n" {
		t.Errorf("the command should have waited through two restarts: %+v", r)
	}
	wantLeased(h, "[1] [0]")
}

func TestAcquireWarnsWhereIndicesMislead(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 4)
	h.Watch()
	if r := h.Try("acquire", "--ttl", "1h", "--gpu-ids", "1"); r.Code != 0 || strings.Contains(r.Stderr, "--uuids") {
		t.Errorf("on a plain host: %+v", r)
	}
	h.Driver.Lose(0)
	if r := h.Try("acquire", "--ttl", "1h", "--gpu-ids", "2"); r.Stdout != "2\n" || !strings.Contains(r.Stderr, "--uuids") {
		t.Errorf("with a GPU lost: %+v", r)
	}
	wantOutput(h, driver.UUID(3), "acquire", "--ttl", "1h", "--uuids")
}

func TestAJobOnAnotherGPUIsReported(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	id := h.Submit("--gpu-ids", "0", "--", "sh", "-c", "echo $$ >pid; exec sleep 3600")
	pid, _ := strconv.Atoi(strings.TrimSpace(h.AwaitFile("pid")))
	h.Driver.AddProcess(1, driver.Process{PID: pid, Memory: 1000})
	h.AwaitEvent(event.JobStrayed, "job "+id+" (sh) computes on GPU 1, but was given GPU 0")
}
