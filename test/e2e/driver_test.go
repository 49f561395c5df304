package e2e

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// slowCall makes a sample of one GPU take more than the 3 seconds after which a
// quick driver's is stale.
const slowCall = 225 * time.Millisecond

func TestASlowDriverStillFiresRulesAndStartsJobs(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("sampler: {interval: 100ms}\nrules: [{name: start, when: idle, for: 1s, do: [launch]}]")
	h.Driver.Slow(slowCall, 0)
	alone := lab.New(t, 1)
	alone.Driver.Slow(slowCall, 0)
	wait := alone.Start(alone.Command("wait", "--for", "1s", "--", "echo", "found"))
	h.Watch()
	wantEnding(h, h.Submit("--", "true"), "succeeded", 1)
	wantWords(t, wait.Wait().Stdout, "found")
	wantWords(t, h.Log(), "the NVIDIA driver is slow", "nvidia-smi -pm 1")
	if failed := h.Events(event.SamplerFailed); len(failed) > 0 {
		t.Errorf("a slow driver has not failed: %v", failed)
	}
}

func TestStatusAndCheckWaitForADriverThatIsSlowToOpen(t *testing.T) {
	t.Parallel()
	watched := lab.New(t, 1)
	watched.Driver.Slow(0, 21*time.Second)
	watched.Watch()
	alone := watched.Neighbour()
	status := alone.Start(alone.Command("status"))
	alone.Configure("rules: [{when: memory_free > 500GiB}]")
	check := alone.Start(alone.Command("check"))
	wantWords(t, watched.Run("status"), "H100")
	wantWords(t, check.Wait().Stderr, "never true here: the largest card has")
	wantWords(t, status.Wait().Stdout, "H100", "the NVIDIA driver is slow", "nvidia-smi -pm 1")
}

func TestTheDriverSeesALowLimitOnFilesAndProgramsKeepTheirs(t *testing.T) {
	t.Parallel()
	const lowered = 16384
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || limit.Max < lowered+100 {
		t.Skipf("the hard limit on open files is too low: %d, %v", limit.Max, err)
	}
	h := lab.New(t, 1)
	own := strconv.Itoa(lowered + 50)
	raise := "ulimit -Sn " + own + "; "
	wantWords(t, runScript(h, raise+lab.Binary()+" wait -- sh -c 'ulimit -Sn'"), own)
	watchThrough(h, raise+"exec "+lab.Binary()+" watch")
	id := runScript(h, raise+lab.Binary()+" submit -- sh -c 'ulimit -Sn'")
	wantEnding(h, id, "succeeded", 1)
	wantText(t, "the job's limit", h.Run("logs", id), own)
	if seen := h.Driver.FileLimits(); len(seen) < 2 || slices.Max(seen) != lowered {
		t.Errorf("the driver saw the limits %v", seen)
	}
}

func TestMemoryComesFromTheOlderCallIfTheNewerFails(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Driver.Fail(0, driver.MemoryV2, driver.Unknown)
	if s := h.Status(); !s.ReserveInUsed || s.GPUs[0].MemoryUsed != sampler.Known(driver.Reserve) {
		t.Errorf("got %+v", s)
	}
	h.Watch()
	wantEnding(h, h.Submit("--memory", "70GiB", "--", "true"), "succeeded", 1)

	h.Driver.Fail(0, driver.MemoryV2, driver.OK)
	h.Status()
	h.Driver.Fail(0, driver.MemoryV2, driver.Unknown)
	if s := h.Status(); s.ReserveInUsed || s.GPUs[0].MemoryUsed != sampler.Known(0) {
		t.Errorf("once the reserve is known it is left out; got %+v", s)
	}
}

func TestJunkFromTheDriverIsUnknown(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Driver.Set(0, driver.Power, 2e9)
	h.Driver.Set(0, driver.PowerLimit, 2e9)
	h.Driver.Set(0, driver.Total, 1<<30)
	g := h.Status().GPUs[0]
	if got := [...]sampler.Reading{g.Power, g.PowerLimit, g.MemoryTotal, g.MemoryFree}; got != [4]sampler.Reading{} {
		t.Errorf("got %+v", g)
	}
}

func TestAnXidThatStopsAProgramIsReportedWithItsJob(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	job := startHeldJob(h, "crashing", 1)
	h.Status()
	h.Driver.Xid(0, 94)
	job.finish()
	e := h.AwaitEvent(event.GPUXid, "a memory error hit one program (Xid 94)")
	wantText(t, "its job", strconv.FormatInt(e.Job, 10), job.id)

	h.Driver.Xid(0, 63)
	h.AwaitEvent(event.GPUXid, "Nothing needs to be done")
	wantEnding(h, h.Submit("--", "true"), "succeeded", 1)
	if faulty := h.Events(event.GPUFaulty); len(faulty) > 0 {
		t.Errorf("the GPU is sound: %v", faulty)
	}
}

func TestAFaultFromBeforeTheWatcherLastsUntilTheDriverClearsIt(t *testing.T) {
	t.Parallel()
	for field, words := range map[driver.Field]string{driver.Remap: "row remapping failed", driver.Recovery: "reboot"} {
		t.Run(string(field), func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			h.Driver.Set(0, field, 2)
			wantWords(t, h.Status().GPUs[0].Fault, words)
			h.Watch()
			h.AwaitEvent(event.GPUFaulty, words)
			id := h.Submit("--", "true")
			wantWords(t, h.Try("undrain").Stderr, "GPU 0 is still out of service", words)
			h.Run("stop")
			h.Watch()
			wantWaiting(h, id, words)

			h.Driver.Set(0, field, 0)
			wantEnding(h, id, "succeeded", 1)
			h.AwaitEvent(event.GPURecovered, "back in service")
			if faulty := h.Events(event.GPUFaulty); len(faulty) != 1 {
				t.Errorf("one fault should be told once: %v", faulty)
			}
		})
	}
}

func TestAThrottledGPUFiresARuleAndStillGetsWork(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure("rules: [{name: hot, when: throttled}, {name: start, when: idle, do: [launch]}]")
	const thermalSlowdown = 64
	h.Driver.Set(1, driver.Throttle, thermalSlowdown)
	h.Watch()
	if e := h.AwaitEvent(event.RuleFired, "hot"); !slices.Equal(e.GPUs, []int{1}) {
		t.Errorf("got %+v", e)
	}
	wantEnding(h, h.Submit("--gpu-ids", "1", "--", "true"), "succeeded", 1)
}
