package nvml

import (
	"cmp"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// The calls that list a card's processes.
const (
	computeCall  = "nvmlDeviceGetComputeRunningProcesses"
	graphicsCall = "nvmlDeviceGetGraphicsRunningProcesses"
	mpsCall      = "nvmlDeviceGetMPSComputeRunningProcesses"
)

// utilWindow is how far back a process's utilization is looked for. The driver
// takes it as seldom as once a second, so the time since the last sample won't do.
const utilWindow = 2 * time.Second

// readProcesses merges the card's lists by PID. If one that the card has cannot
// be read, someone may be missing, and the whole is unknown.
func (s *session) readProcesses(v *visit, device nvml.Device, index int, gpu *sampler.GPU) nvml.Return {
	processes := []sampler.Process{}
	// A process that is in several lists gets the kind of the last.
	for _, list := range []struct {
		kind sampler.Kind
		can  bool
		name string
		call func() ([]nvml.ProcessInfo, nvml.Return)
	}{
		{sampler.Graphics, s.can.graphics, graphicsCall, device.GetGraphicsRunningProcesses},
		{sampler.Compute, s.can.compute, computeCall, device.GetComputeRunningProcesses},
		{sampler.MPS, s.can.mps, mpsCall, device.GetMPSComputeRunningProcesses},
	} {
		call := list.call
		if s.can.garbled {
			call = func() ([]nvml.ProcessInfo, nvml.Return) { return nil, confirmEmpty(list.name, index) }
		}
		infos, ret := ask(v, list.can, call)
		lacking := ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_FUNCTION_NOT_FOUND
		switch {
		case ret == nvml.SUCCESS:
			processes = merge(processes, infos, list.kind)
		case !lacking || list.kind == sampler.Compute:
			gpu.NoProcesses = lacking && v.failure == nvml.SUCCESS
			return ret
		}
	}
	slices.SortFunc(processes, func(a, b sampler.Process) int { return cmp.Compare(a.PID, b.PID) })
	if len(processes) > 0 {
		samples, ret := ask(v, s.can.processUtil, func() ([]nvml.ProcessUtilizationSample, nvml.Return) { return recentUtil(device) })
		if ret == nvml.SUCCESS || ret == nvml.ERROR_NOT_FOUND { // which means that none was active
			for i := range processes {
				processes[i].Util = utilOf(processes[i].PID, samples)
			}
		}
	}
	gpu.Processes = processes
	return nvml.SUCCESS
}

// merge adds one list. A PID that it has twice is on two MIG instances, so its
// memory adds up; one that an earlier list had is the same memory again.
func merge(processes []sampler.Process, infos []nvml.ProcessInfo, kind sampler.Kind) []sampler.Process {
	for _, info := range infos {
		i := slices.IndexFunc(processes, func(p sampler.Process) bool { return p.PID == int(info.Pid) })
		if i < 0 {
			i, processes = len(processes), append(processes, sampler.Process{PID: int(info.Pid)})
		}
		p := &processes[i]
		if memory, ok := mebibytes(info.UsedGpuMemory).Get(); ok {
			before, _ := p.Memory.Get()
			if p.Kind == kind {
				memory += before
			}
			p.Memory = sampler.Known(max(memory, before))
		}
		p.Kind = kind
	}
	return processes
}

func recentUtil(device nvml.Device) (samples []nvml.ProcessUtilizationSample, ret nvml.Return) {
	// go-nvml asks for the count and then the samples, and panics if more have come between.
	defer func() {
		if recover() != nil {
			samples, ret = nil, nvml.ERROR_INSUFFICIENT_SIZE
		}
	}()
	return device.GetProcessUtilization(uint64(time.Now().Add(-utilWindow).UnixMicro()))
}

// utilOf returns a process's newest sample that is in range. With none at all
// it was idle; with nothing but junk, nobody knows.
func utilOf(pid int, samples []nvml.ProcessUtilizationSample) sampler.Reading {
	util, newest := sampler.Known(0), uint64(0)
	for _, sample := range samples {
		switch {
		case int(sample.Pid) != pid:
		case sample.SmUtil <= 100 && sample.TimeStamp >= newest:
			util, newest = sampler.Known(float64(sample.SmUtil)), sample.TimeStamp
		case newest == 0:
			util = sampler.Reading{}
		}
	}
	return util
}
