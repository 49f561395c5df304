package nvml

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// spawn starts a process of this name that lasts as long as the test.
func spawn(t testing.TB, name string) int {
	cmd := exec.Command("sh", "-c", "echo; read line")
	cmd.Args[0] = name
	_, _ = cmd.StdinPipe()
	ready, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	_, _ = ready.Read(make([]byte, 1))
	return cmd.Process.Pid
}

func (h host) process(gpu, pid int) sampler.Process {
	h.t.Helper()
	for _, p := range h.gpu(gpu).Processes {
		if p.PID == pid {
			return p
		}
	}
	return sampler.Process{}
}

func TestProcessHasItsOwner(t *testing.T) {
	h := newHost(t, 1)
	before := time.Now().Add(-2 * time.Second)
	pid := spawn(t, "/opt/env/bin/python")
	h.AddProcess(0, driver.Process{PID: pid, Memory: 60000, Util: 95})
	me, _ := user.Current()
	id, _ := proc.Find(pid)
	got := h.process(0, pid)
	if got.Started.Before(before) || got.Started.After(time.Now()) {
		t.Errorf("started at %v", got.Started)
	}
	equal(t, got, sampler.Process{
		PID: pid, User: sampler.Text(me.Username), Command: "python", Kind: sampler.Compute,
		Memory: known(60000), Util: known(95), Started: got.Started, StartTicks: id.Start,
	})
}

func TestProcessIsFollowedThroughExecToItsExit(t *testing.T) {
	h := newHost(t, 3)
	job := exec.Command("sh", "-c", h.Occupy(1000, 90)+"; read line; exec cat")
	job.Env = append(os.Environ(), "CUDA_VISIBLE_DEVICES=1,"+driver.UUID(2))
	stdin, _ := job.StdinPipe()
	if err := job.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stdin.Close(), job.Wait() }()
	testkit.Eventually(t, "the shell is on its GPUs", func() bool { return h.process(2, job.Process.Pid).Command == "sh" })
	equal(t, h.gpu(1).MemoryUsed, known(1000))
	_, _ = stdin.Write([]byte("\n"))
	testkit.Eventually(t, "it has its new name", func() bool { return h.process(1, job.Process.Pid).Command == "cat" })
	_ = stdin.Close()
	testkit.Eventually(t, "it has left", func() bool { return len(h.gpu(1).Processes) == 0 })
	equal(t, h.gpu(1).Util, known(0))
}

func TestListsAreMergedByPID(t *testing.T) {
	h := newHost(t, 1)
	xorg, both, client, server := spawn(t, "/usr/lib/xorg/Xorg"), spawn(t, "blender"), spawn(t, "python"), spawn(t, "nvidia-cuda-mps-server")
	for pid, kinds := range map[int][]sampler.Kind{
		xorg: {sampler.Graphics}, both: {sampler.Graphics, sampler.Compute}, client: {sampler.Compute, sampler.MPS}, server: {sampler.Compute},
	} {
		for _, kind := range kinds {
			h.AddProcess(0, driver.Process{PID: pid, Kind: kind, Memory: 100})
		}
	}
	var got []sampler.Process
	for _, pid := range []int{xorg, both, client, server} {
		p := h.process(0, pid)
		got = append(got, sampler.Process{Kind: p.Kind, Memory: p.Memory, Server: p.Server})
	}
	equal(t, len(h.gpu(0).Processes), 4)
	equal(t, got, []sampler.Process{
		{Kind: sampler.Graphics, Memory: known(100), Server: true},
		{Kind: sampler.Compute, Memory: known(100)},
		{Kind: sampler.MPS, Memory: known(100)},
		{Kind: sampler.Compute, Memory: known(100), Server: true},
	})
}

func TestMemoryOnTwoInstancesAddsUp(t *testing.T) {
	got := merge(nil, []nvml.ProcessInfo{{Pid: 7, UsedGpuMemory: 1 << 20}, {Pid: 7, UsedGpuMemory: 2 << 20}}, sampler.Compute)
	equal(t, got, []sampler.Process{{PID: 7, Kind: sampler.Compute, Memory: known(3)}})
}

func TestUnresolvedPIDOccupiesWithoutOwner(t *testing.T) {
	h := newHost(t, 1)
	h.AddProcess(0, driver.Process{PID: driver.UnresolvablePID, Memory: -1, Stays: true})
	equal(t, h.gpu(0).Processes, []sampler.Process{{PID: driver.UnresolvablePID, Kind: sampler.Compute, Memory: unknown, Util: known(0)}})
}

func TestHostsPIDIsNotTakenForALocalProcess(t *testing.T) {
	device, err := os.Create(filepath.Join(t.TempDir(), "nvidiactl"))
	if err != nil {
		t.Fatal(err)
	}
	defer device.Close()
	o := newOwners()
	o.device, _ = filepath.EvalSymlinks(device.Name())
	gpus := []sampler.GPU{{Processes: []sampler.Process{{PID: os.Getpid()}, {PID: spawn(t, "bystander")}}}}
	o.name(gpus)
	if user, bystander := gpus[0].Processes[0], gpus[0].Processes[1]; user.StartTicks == 0 || bystander.StartTicks != 0 || bystander.User != "" {
		t.Errorf("got %+v", gpus[0].Processes)
	}
	o.name(nil)
	equal(t, len(o.byPID), 0)
}

func TestListIsUnknownIfSomeoneMayBeMissing(t *testing.T) {
	h := newHost(t, 4)
	h.Fail(0, driver.ComputeList, driver.NotSupported)
	h.Fail(1, driver.GraphicsList, driver.Unknown)
	h.Fail(2, driver.MPSList, driver.NoPermission)
	h.Fail(3, driver.MPSList, driver.NotSupported)
	for i, want := range [][]sampler.Process{nil, nil, nil, {}} {
		equal(t, h.gpu(i).Processes, want)
	}
}

func TestProcessUtilDropsJunk(t *testing.T) {
	h := newHost(t, 3)
	pid := os.Getpid()
	h.AddProcess(0, driver.Process{PID: pid})
	h.AddProcess(1, driver.Process{PID: pid, Util: 4000})
	h.AddProcess(2, driver.Process{PID: pid, Util: 50})
	h.Fail(2, driver.ProcessUtil, driver.NotSupported)
	for gpu, want := range []sampler.Reading{known(0), unknown, unknown} {
		equal(t, h.process(gpu, pid).Util, want)
	}
	equal(t, utilOf(7, []nvml.ProcessUtilizationSample{
		{Pid: 7, TimeStamp: 2, SmUtil: 20}, {Pid: 7, TimeStamp: 1, SmUtil: 10}, {Pid: 7, TimeStamp: 3, SmUtil: 999}, {Pid: 8, TimeStamp: 4},
	}), known(20))
}

// An overrunDevice reports more samples than go-nvml made room for.
type overrunDevice struct{ nvml.Device }

func (overrunDevice) GetProcessUtilization(uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) {
	panic("slice bounds out of range")
}

func TestProcessUtilSurvivesItsWrapper(t *testing.T) {
	_, ret := recentUtil(overrunDevice{})
	equal(t, int(ret), int(nvml.ERROR_INSUFFICIENT_SIZE))
}

func TestCommandHasNoArguments(t *testing.T) {
	for cmdline, want := range map[string]string{
		"/usr/bin/python3\x00train.py\x00": "python3",
		"a-name-of-more-than-15-bytes\x00": "a-name-of-more-than-15-bytes",
		"train --token=a/secret\x00":       "kernel",
		strings.Repeat("x", 4096):          "kernel",
		"":                                 "kernel",
	} {
		equal(t, commandName(cmdline, "kernel"), want)
	}
}

func TestContainerID(t *testing.T) {
	id := strings.Repeat("0123456789abcdef", 4)
	for cgroup, want := range map[string]string{
		"0::/system.slice/docker-" + id + ".scope\n":                                 id[:12],
		"12:memory:/docker/" + id + "\n":                                             id[:12],
		"0::/kubepods/pod7f3e5a1c-1111-2222-3333-4444/cri-containerd-" + id + "\n":   id[:12],
		"0::/user.slice/user-1000.slice/libpod-" + id + ".scope/container\n":         id[:12],
		"0::/user.slice/user-1000.slice/user@1000.service/app.slice/session.scope\n": "",
	} {
		equal(t, containerID(cgroup), want)
	}
}
