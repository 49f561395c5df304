package e2e

import (
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// startInBothLists starts a program that draws and computes on a GPU.
func startInBothLists(h *lab.Host, name string, gpu, memory int) sleeper {
	h.T.Helper()
	s := startSleeper(h, name)
	for _, kind := range []sampler.Kind{sampler.Graphics, sampler.Compute} {
		h.Driver.AddProcess(gpu, driver.Process{PID: s.PID, Kind: kind, Memory: memory})
	}
	return s
}

func TestADesktopOccupiesNothingAndIsNeverSignalled(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure(`
sampler: {ignore: [sunshine]}
rules: [{name: harsh, each: process, when: memory > 0, do: {reap: {kill: true}}}]
`)
	var spared []sleeper
	for _, name := range []string{"kwin_wayland", "gnome-remote-desktop-daemon", "nautilus", "ptyxis", "sunshine"} {
		spared = append(spared, startInBothLists(h, name, 0, 300))
	}
	wantOutput(h, "0,1", "free")
	h.Watch()
	id := h.Submit("--gpu-ids", "0", "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES >seen")
	h.AwaitJob(id, "succeeded")
	if seen := h.AwaitFile("seen"); seen != "0" {
		t.Errorf("the job was given %q, as if MPS were on", seen)
	}

	mps := startSleeper(h, "nvidia-cuda-mps-server")
	h.Driver.AddProcess(1, driver.Process{PID: mps.PID, Memory: 30})
	h.AwaitJob(h.Submit("--gpu-ids", "1", "--", "true"), "succeeded")

	startSleeper(h, "hog").on(0).wantDeathBy(syscall.SIGTERM)
	for _, s := range append(spared, mps) {
		awaitPrinted(h, "would have signalled %s (PID %d)", s.name, s.PID)
		s.wantUntouched()
	}
}

func TestARendererOccupiesInWhicheverList(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 4)
	h.Driver.AddProcess(0, driver.Process{PID: startSleeper(h, "CarlaUE4").PID, Kind: sampler.Graphics, Memory: 6000})
	h.Driver.AddProcess(1, driver.Process{PID: startSleeper(h, "glmark2").PID, Kind: sampler.Graphics, Memory: 100, Util: 90})
	startInBothLists(h, "blender", 2, 6000)
	h.Driver.AddProcess(3, driver.Process{PID: startSleeper(h, "firefox").PID, Kind: sampler.Graphics, Memory: 400})
	wantOutput(h, "3", "free")
	h.Watch()
	id := h.Submit("--gpus", "2", "--", "true")
	wantWaiting(h, id, "1 is free, 3 are used outside the queue")
	wantWords(t, h.Run("why", id), "CarlaUE4", "glmark2", "blender")
}

func TestMemoryWithNoProcessIsNamedWithItsKey(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Driver.SetLoad(0, 0, 10138)
	h.Driver.SetLoad(1, 0, 2900)
	h.Watch()
	id := h.Submit("--", "true")
	wantWaiting(h, id, "2 are not ready (GPU 0: 9.9 GiB is in use with no process")
	wantWords(t, h.Run("why", id), "GPU 1: 2.8 GiB is in use with no process", "sampler.idle_memory")

	h.Configure("sampler: {idle_memory: 3GiB}")
	if j := h.AwaitJob(id, "succeeded"); j.GPUs[0] != 1 {
		t.Errorf("it should run on the GPU under the limit: %+v", j)
	}
	h.Watcher().Kill()
	wantOutput(h, "1", "free")
}

func TestUtilizationCountsWhereMemoryProvesNothing(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*lab.Host){
		"no memory figures": func(h *lab.Host) { h.Driver.Fail(0, driver.Memory, driver.NotSupported) },
		"an old driver":     func(h *lab.Host) { h.Driver.Without("nvmlDeviceGetMemoryInfo_v2") },
		"a raised limit": func(h *lab.Host) {
			h.Configure("sampler: {idle_memory: 3GiB}")
			h.Driver.Set(0, driver.Memory, 2000)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			prepare(h)
			h.Driver.Set(0, driver.Util, 100)
			h.Watch()
			id := h.Submit("--", "true")
			wantWaiting(h, id, "100% busy with no process listed")
			h.Driver.Set(0, driver.Util, 0)
			h.AwaitJob(id, "succeeded")
		})
	}
}

func TestAStuckUtilizationCounterKeepsNoJobWaiting(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Driver.SetLoad(0, 100, 0)
	h.Watch()
	h.AwaitJob(h.Submit("--", "true"), "succeeded")
}

func TestACardWithNoProcessListIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Driver.Fail(1, driver.ComputeList, driver.NotSupported)
	h.Watch()
	const wayOut = "GPU 1 gives no process list, so gpuwatch cannot tell who uses it; " +
		"to start a command by its memory alone, run `gpuwatch wait --when 'memory_ratio < 0.05' -- CMD`"
	h.Refused(1, wayOut, "submit", "--gpus", "2", "--", "true")
	h.Refused(1, wayOut, "run", "--gpu-ids", "1", "--", "true")
	h.Refused(1, wayOut, "wait", "--gpu-ids", "1")
	wantOutput(h, "1", "wait", "--gpu-ids", "1", "--when", "memory_ratio < 0.05", "--", "printenv", "CUDA_VISIBLE_DEVICES")
	h.AwaitJob(h.Submit("--", "true"), "succeeded")
}

func TestWhyEndsAtTheClauseThatFails(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Configure("rules: [{name: cool, when: idle and temp < 60 and since_outsider > 1h, do: [launch]}]")
	h.Driver.Set(0, driver.Temp, 71)
	h.Driver.Set(1, driver.Temp, 40)
	outsider := h.Outsider(1)
	h.Watch()
	h.Status()
	outsider.Kill()
	id := h.Submit("--", "true")
	wantWaiting(h, id, "1 is free in ")
	wantWords(t, h.Run("why", id), "GPU 0: rule cool needs temp < 60, but temp is 71", "GPU 1: free in ", "it was used outside the queue")
}
