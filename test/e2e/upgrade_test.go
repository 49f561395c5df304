package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// firstRelease is the commit whose commands, state and watchers must keep working.
const firstRelease = "5d1fd74c29894a06eec9225ddb0470ffe5753f0f"

func TestAnUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	released := lab.BuildCommit(t, firstRelease)
	for name, test := range map[string]func(*testing.T, string){
		"work goes on": workOutlivesAnUpgrade, "old commands": oldCommandsReachTheNewWatcher,
		"old watcher": anOldWatcherRefusesByName, "mixed fleet": oldAndNewShareAFleet,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, released)
		})
	}
}

func workOutlivesAnUpgrade(t *testing.T, released string) {
	h := lab.New(t, 4)
	old := h.Using(released)
	old.Watch()
	var running []string
	for _, name := range []string{"ends-before", "ends-after", "is-cancelled"} {
		running = append(running, old.Submit("--", "sh", "-c", "echo "+name+" | tee "+name+".began; "+lab.Until(name)+"; exit 7"))
		h.AwaitFile(name + ".began")
	}
	old.Run("acquire", "--ttl", "1h")
	waiting := old.Submit("--gpus", "4", "--", "true")
	old.Run("stop")
	h.Write("ends-before", "")

	h.Watch()
	h.Write("ends-after", "")
	for _, id := range running[:2] {
		if j := h.AwaitJob(id, "failed"); *j.ExitCode != 7 || j.Attempt != 1 {
			t.Errorf("after the upgrade: %+v", j)
		}
	}
	wantOutput(h, "ends-after", "logs", running[1])
	h.Run("cancel", running[2])
	h.AwaitJob(running[2], "cancelled")
	h.Run("renew", "--ttl", "2h")
	wantLeased(h, "[3]")
	h.Run("release")
	h.AwaitJob(waiting, "succeeded")
}

func oldCommandsReachTheNewWatcher(t *testing.T, released string) {
	h := lab.New(t, 2)
	old := h.Using(released)
	h.Watch()
	wantOutput(old, "0", "acquire", "--ttl", "1h")
	wantOutput(old, "1", "run", "--", "printenv", "CUDA_VISIBLE_DEVICES")
	id := old.Submit("--gpus", "2", "--", "sh", "-c", "echo trained; exit 3")
	wantWords(t, old.Run("why", id), "leased")
	for _, command := range []string{"pause " + id, "resume " + id, "status", "leases", "renew --ttl 2h", "drain", "undrain", "release"} {
		old.Run(strings.Fields(command)...)
	}
	old.AwaitJob(id, "failed")
	wantOutput(old, "trained", "logs", id)
	old.Run("alert", "--cancel", old.Run("alert", "--when", "temp > 150"))
	old.Run("retry", id)
	old.AwaitEvent(event.JobRunning, "as attempt 2")
	old.Run("stop")
}

func anOldWatcherRefusesByName(t *testing.T, released string) {
	h := lab.New(t, 1)
	h.Using(released).Watch()
	h.Refused(1, "does not know --cpu-jobs, so nothing was done", "drain", "--cpu-jobs")
	h.Refused(1, "does not know --preemptible", "submit", "--preemptible", "--", "true")
	h.AwaitJob(h.Submit("--", "true"), "succeeded")
	if jobs := h.Jobs(); len(jobs) != 1 {
		t.Errorf("half of a request was done: %+v", jobs)
	}
}

func oldAndNewShareAFleet(t *testing.T, released string) {
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	recent, old := f.join(1), f.machine(1).Using(released)
	old.Watch()
	awaitFleetHost(recent, "gpu02", false)
	awaitFleetHost(old, "gpu01", false)
	for i, from := range []*lab.Host{old, recent} {
		host := fmt.Sprintf("gpu%02d", i+1)
		id := fleetJob(from, host, "echo there; exit 7")
		if j := from.AwaitJob(id, "failed"); j.Host != host || *j.ExitCode != 7 {
			t.Errorf("a job for %s: %+v", host, j)
		}
		wantOutput(from, "there", "logs", id)
	}

	// The old host has room, and takes the later job, but never the one that it would half understand.
	recent.Refused(1, "does not know --requeue", "submit", "--host", "gpu02", "--requeue", "--", "true")
	fleetOccupy(recent, "1", "busy")
	featured := fleetJob(recent, "any", "true", "--requeue")
	recent.AwaitJob(fleetJob(recent, "any", "true"), "succeeded")
	wantWords(t, recent.Run("why", featured), "older gpuwatch")
	recent.Write("busy", "")
	if j := recent.AwaitJob(featured, "succeeded"); j.Host != "gpu01" {
		t.Errorf("it ran on %s", j.Host)
	}
	if slices.ContainsFunc(recent.Events(event.StoreFailed), func(e event.Event) bool { return strings.Contains(e.Message, "gpu02") }) {
		t.Error("the old watcher's records were taken for junk")
	}
}
