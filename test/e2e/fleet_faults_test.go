package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestFleetRunsEachJobOnceWhileRedisRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	runFleetJobsOnce(t, server.URL(), 60, func() {}, func(h *lab.Host) {
		server.Kill()
		h.AwaitEvent(event.StoreFailed, "")
		server.Restart()
	})
}

func TestFleetRunsEachJobOnceThroughAFailoverThatLosesWrites(t *testing.T) {
	t.Parallel()
	group := redisserver.StartSentinel(t)
	runFleetJobsOnce(t, group.URL(), 60, group.StopReplicating, func(*lab.Host) { group.Failover() })
}

func TestFleetRunsOnACluster(t *testing.T) {
	t.Parallel()
	runFleetJobsOnce(t, redisserver.StartCluster(t).URL(), 24, func() {}, func(*lab.Host) {})
}

// runFleetJobsOnce has two of three hosts submit jobs, and the fault strike while
// they are being handed out. The third has work only if the fleet works after it.
func runFleetJobsOnce(t *testing.T, url string, jobs int, prepare func(), fault func(*lab.Host)) {
	f := newFleetLab(t, url, "")
	first, second, third := f.join(2), f.join(2), f.join(2)
	prepare()
	script := fmt.Sprintf(`cd %s; echo $0-{index} >>ran; [ $(wc -l <ran) -lt %d ] || { echo $$ >>held; %s; }`, first.Dir, jobs*2/3, lab.Until("go"))
	half := fmt.Sprintf("1-%d", jobs/2)
	owners := map[string]*lab.Host{"first": first, "second": second}
	for name, h := range owners {
		h.Submit("--host", "any", "--array", half, "--", "sh", "-c", script, name)
	}
	fleetAwaitLines(first, "ran", jobs/6)
	fault(first)
	fleetAwaitLines(first, "held", 6)
	if leases := third.Leases(); len(leases) != 2 {
		t.Errorf("the third host should be full, and has %v", leases)
	}
	first.Write("go", "")
	for _, h := range owners {
		h.Run("wait", "--job", half)
	}

	ran := fleetAwaitLines(first, "ran", jobs)
	if slices.Sort(ran); len(ran) != jobs || len(slices.Compact(slices.Clone(ran))) != jobs {
		t.Errorf("each of %d jobs should run once, and these ran: %v", jobs, ran)
	}
	var all []lab.Job
	testkit.Eventually(t, "both owners are back in the third host's view", func() bool {
		all = lab.JSON[[]lab.Job](third, "queue", "--fleet", "--all", "--json")
		return len(all) == jobs
	})
	if slices.ContainsFunc(all, func(j lab.Job) bool { return j.State != "succeeded" || j.Attempt != 1 }) {
		t.Errorf("each should have succeeded at its first attempt: %+v", all)
	}
}

func TestFleetWaitsForAHostThatIsKilledOrFrozen(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	owner, witness, killed, frozen := f.join(1), f.join(1), f.join(1), f.join(2)
	fleetOccupy(owner, "1", "free")
	fleetOccupy(witness, "1", "free")
	fleetOccupy(frozen, "2", "free")
	kept := fleetJob(owner, "any", "echo ran >>kept; "+lab.Until("end")+"; exit 7")
	fleetAwaitLines(owner, "kept", 1)
	frozen.Write("free", "")
	given := fleetJob(owner, "any", "echo ran >>given; "+lab.Until("end"))
	fleetAwaitLines(owner, "given", 1)
	names := []string{"gpu03", "gpu04"}

	light := fleetJob(owner, "gpu02", "true", "--gpus", "0") // a full host finds it within ten seconds
	killed.Watcher().Kill()
	frozen.Watcher().Signal(syscall.SIGSTOP)
	// Watched in the logs, which costs nothing for the ten seconds that it takes.
	testkit.Eventually(t, "both are told as lost", func() bool { return strings.Count(owner.Log()+witness.Log(), "has been silent") >= 2 })
	for _, name := range names {
		h := awaitFleetHost(owner, name, true)
		if _, known := h.GPUs[0].MemoryFree.Get(); known || !strings.Contains(h.Problem, "silent") {
			t.Errorf("a silent host should have no readings: %+v", h)
		}
	}
	owner.Refused(1, "gave up", "wait", "--fleet", "--timeout", "300ms")
	fleetAwaitOutput(owner, "queue --fleet", "the jobs of gpu03 are missing: silent")
	owner.Refused(3, "gpu04 is silent", "logs", "gpu04:1")

	owner.Run("wait", "--job", light)

	// There is room elsewhere, and the jobs stay where they are.
	owner.Write("free", "")
	witness.Write("free", "")
	owner.Run("wait", "--job", fleetJob(owner, "gpu02", "true"))
	owner.Run("cancel", given)
	if kept, given := owner.Job(kept), owner.Job(given); kept.State != "running" || given.State != "running" || !strings.Contains(given.Reason, "being cancelled") {
		t.Errorf("only their hosts can end them: %+v, %+v", kept, given)
	}
	owner.Run("cancel", "--force", given)
	owner.AwaitJob(given, "cancelled")

	// The cancel reaches its host at last, even across a restart of the owner.
	owner.Watcher().Kill()
	owner.Watch()
	frozen.Watcher().Signal(syscall.SIGCONT)
	killed.Watch()
	frozen.AwaitJob("2", "cancelled")
	owner.Write("end", "")
	owner.Refused(7, "failed", "wait", "--job", kept)
	if ran := owner.Read("kept") + owner.Read("given"); ran != "ran\nran\n" {
		t.Errorf("each should have run once: %q", ran)
	}
	for _, name := range names {
		testkit.Eventually(t, name+" is told as back", func() bool { return fleetTold(event.HostRecovered, name, f.hosts...) > 0 })
		if lost, back := fleetTold(event.HostLost, name, f.hosts...), fleetTold(event.HostRecovered, name, f.hosts...); lost != 1 || back != 1 {
			t.Errorf("%s was told as lost %d times, and as back %d times", name, lost, back)
		}
	}
}

func TestFleetJobEndsWhileItsOwnerIsDown(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	owner, host := f.join(1), f.join(1)
	id := fleetJob(owner, "gpu02", "echo ran >>ran; "+lab.Until("end")+"; echo bye")
	next := fleetJob(owner, "gpu02", "echo next >>ran", "--after", id)
	fleetAwaitLines(owner, "ran", 1)

	owner.Watcher().Kill()
	owner.Write("end", "")
	host.Run("wait", "--job", "1")
	host.Watcher().Kill()
	host.Watch()
	owner.Watch()
	owner.Run("wait", "--job", id, next)
	if ran, log := owner.Read("ran"), owner.Run("logs", id); ran != "ran\nnext\n" || log != "bye" {
		t.Errorf("these ran: %q, and the log is %q", ran, log)
	}
}

func TestFleetHostsGoOnWithoutRedis(t *testing.T) {
	t.Parallel()
	server := redisserver.Start(t)
	f := newFleetLab(t, server.URL(), "")
	owner, host := f.join(1), f.join(2)
	fleetOccupy(host, "1", "free")
	wide := fleetJob(owner, "gpu02", "true", "--gpus", "2")
	own := ""
	testkit.Eventually(t, "the idle GPU is held for the fleet's job", func() bool {
		if own != "" {
			host.Try("cancel", own)
		}
		own = host.Submit("--", "true")
		return strings.Contains(host.Job(own).Reason, "kept for")
	})

	server.Kill()
	host.Run("wait", "--job", own)
	if h := awaitFleetHost(owner, "gpu02", true); !strings.Contains(h.Problem, "Redis") {
		t.Errorf("it should say what is wrong: %q", h.Problem)
	}
	owner.Run("wait", "--job", fleetJob(owner, "any", "true"))
	server.Restart()
	host.Write("free", "")
	owner.Run("wait", "--job", wide)
}

func TestFleetShutsOutAnotherKey(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	member, stranger := f.join(1), f.machine(1)
	f.configure(stranger, "gpu02", stranger.Path("another.key"))
	stranger.Watch()
	stranger.AwaitEvent(event.StoreFailed, "the watcher on gpu01 has another fleet key")
	stranger.Refused(1, `the fleet has no host "gpu01"`, "submit", "--host", "gpu01", "--", "true")
	stranger.Run("wait", "--job", fleetJob(stranger, "any", "true"))
	if hosts := lab.JSON[[]fleetHost](member, "status", "--fleet", "--json"); len(hosts) != 1 || len(member.Jobs()) != 0 {
		t.Errorf("the member should be alone and idle: %+v", hosts)
	}
}
