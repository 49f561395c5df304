package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestWithoutADriverCommandsSaySoAndTheWatcherKeepsTrying(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("sampler: {interval: 100ms}")
	h.Driver.FailInit(driver.NotLoaded)
	for _, command := range []string{"status", "free", "wait"} {
		h.Refused(3, "not loaded", command)
	}
	h.Driver.FailInit(driver.VersionMismatch)
	h.Refused(3, "version", "status")

	h.Watch()
	h.AwaitEvent(event.SamplerFailed, "keep trying")
	h.Refused(3, "version", "status")
	id := h.Submit("--", "true")
	wantEnding(h, h.Submit("--gpus", "0", "--", "true"), "succeeded", 1)
	wantWaiting(h, id, "cannot read the GPUs")
	h.Driver.FailInit(driver.OK)
	wantEnding(h, id, "succeeded", 1)
	if failed := h.Events(event.SamplerFailed); len(failed) != 1 {
		t.Errorf("one outage should be told once: %v", failed)
	}
}

func TestInstantFailuresAfterADriverUpgradeHoldTheQueue(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Run("drain")
	h.Driver.FailInit(driver.VersionMismatch) // the watcher's old handle goes on working
	h.Submit("--", "false")
	h.Submit("--", "false")
	failing := h.Submit("--", "false")
	spared := h.Submit("--", "true")
	h.Run("undrain")
	wantEnding(h, failing, "failed", 1)
	wantWaiting(h, spared, "cannot read the GPUs")
	h.Driver.FailInit(driver.OK)
	wantEnding(h, spared, "succeeded", 1)
}

func TestFaultyGPUsAreToldOfAndGetNoWork(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Watch()
	h.Status()
	h.Driver.Lose(0)
	h.Driver.Xid(1, 13)
	h.AwaitEvent(event.GPULost, "the GPU is lost to the driver; reboot")
	h.AwaitEvent(event.GPUXid, "restart the program")
	id := submitScript(h, "echo $CUDA_VISIBLE_DEVICES")
	wantEnding(h, id, "succeeded", 1)
	wantText(t, "its device, while indices mislead,", h.Run("logs", id), driver.UUID(1))

	h.Driver.Xid(1, 48)
	h.AwaitEvent(event.GPUXid, "takes no new work")
	h.AwaitEvent(event.GPUFaulty, "a memory error could not be corrected (Xid 48); reboot")
	h.Driver.Recover(0)
	h.AwaitEvent(event.GPURecovered, "GPU 0")
	h.Watcher().Kill()
	h.Watch()
	id = h.Submit("--gpu-ids", "1", "--", "true")
	wantWaiting(h, id, "Xid 48")
	h.Run("undrain", "--gpu-ids", "1")
	wantEnding(h, id, "succeeded", 1)
}

func TestDrainLetsJobsFinishAndCanLetGoOfTheDriver(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	watcher := h.Watch()
	running := startHeldJob(h, "running", 0, "--gpu-ids", "0")
	h.Refused(1, "there is no GPU 7", "drain", "--gpu-ids", "7")
	h.Run("drain", "--gpu-ids", "1", "--reason", "fan swap")
	id := h.Submit("--gpu-ids", "1", "--", "true")
	wantWaiting(h, id, "fan swap")

	h.Run("drain", "--release-driver")
	opened := h.Driver.Inits()
	if closed := h.Driver.Shutdowns(); !slices.Equal(opened, closed) || childrenInRole(watcher, "reader") != nil {
		t.Errorf("the driver was opened by %v and closed by %v", opened, closed)
	}
	h.Run("stop")
	h.Watch()
	h.Refused(3, "undrain", "status")
	running.finish()
	wantEnding(h, running.id, "succeeded", 1)
	if now := h.Driver.Inits(); !slices.Equal(now, opened) {
		t.Errorf("the driver has been opened again: %v", now)
	}
	h.Run("undrain")
	wantEnding(h, id, "succeeded", 1)
}

func TestAFullDiskRefusesNewJobsAndLosesNone(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	unshare := testkit.Program(t, "unshare") + " --mount"
	runScript(h, "mkdir state")
	if out, err := h.Program("sh", "-c", unshare+" mount -t tmpfs small state").CombinedOutput(); err != nil {
		t.Skipf("only root can mount a small disk in a private namespace: %v: %s", err, out)
	}
	watcher := watchThrough(h, "exec "+unshare+" sh -ec 'mount -t tmpfs -o size=4m small state; exec "+lab.Binary()+" watch'")
	filler := fmt.Sprintf("/proc/%d/root%s", watcher.PID, h.Path("state/filler"))
	finishing, culprit := startHeldJob(h, "finishing", 5), startHeldJob(h, "culprit", 0, "--gpus", "0")
	waiting := h.Submit("--", "true")

	runScript(h, "! cat /dev/zero >"+filler)
	h.Refused(3, "not accepted", "submit", "--array", "1-2000", "--", "true")
	mend := failCommits(t, watcher)
	finishing.finish()
	h.AwaitJob(finishing.id, "failed")
	wantWaiting(h, waiting, "the state cannot be saved")
	h.Try("cancel", culprit.id) // which is how one stops a job that fills the disk
	awaitExits(t, culprit.main)

	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	mend()
	h.Run("wait", "--job", waiting)
	h.Try("wait", "--job", culprit.id)
	wantStates(h, "failed cancelled succeeded")
	wantText(t, "the next id", h.Submit("--", "true"), "4")
}

func TestAnUnsavedCancelOfAWaitingJobCountsWhollyOrNotAtAll(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		restart bool
		state   string
	}{"the watcher dies first": {true, "succeeded"}, "the disk is mended first": {false, "cancelled"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			h.Configure("rules: [{name: start, when: idle, do: [launch]}]")
			watcher := h.Watch()
			first := startHeldJob(h, "first", 0)
			id := h.Submit("--", "touch", "ran")

			mend := failCommits(t, watcher)
			first.finish()
			wantWaiting(h, id, "the state cannot be saved")
			h.Refused(3, "", "cancel", id)
			if tc.restart {
				watcher.Kill()
				h.Watch()
			} else {
				mend()
			}
			h.Try("wait", "--job", id)
			wantStates(h, "succeeded "+tc.state)
			if _, err := os.Stat(h.Path("ran")); (err == nil) != tc.restart {
				t.Errorf("it %s, and the file that it makes: %v", tc.state, err)
			}
		})
	}
}

// failCommits lets not even a small change be saved, where on a full disk the
// store's spare pages would take one.
func failCommits(t *testing.T, watcher *lab.Process) (mend func()) {
	limit := func(to, from *unix.Rlimit) {
		if err := unix.Prlimit(watcher.PID, unix.RLIMIT_FSIZE, to, from); err != nil {
			t.Fatal(err)
		}
	}
	var usual unix.Rlimit
	limit(&unix.Rlimit{Cur: 0, Max: unix.RLIM_INFINITY}, &usual)
	return func() { limit(&usual, nil) }
}
