package logs

import (
	"math"
	"time"

	"github.com/valyala/fastjson"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// gpuStatusSample reads an object of gpu_status.py. That has one list of
// processes and does not say which GPU each is on, so the processes are known
// only on a host with a single GPU.
func gpuStatusSample(v *fastjson.Value, c *clock) (*sampler.Snapshot, error) {
	var f jsonFields
	memory := func(v *fastjson.Value, key string) sampler.Reading {
		if gib, ok := f.reading(v, key, gibibytes).Get(); ok {
			return sampler.Known(gib * 1024)
		}
		return sampler.Reading{}
	}
	gpus := f.gpus(v, "all_gpu_status")
	s := &sampler.Snapshot{Time: f.time(v, "cur_time", c), GPUs: make([]sampler.GPU, len(gpus)), ReserveInUsed: true}
	for i, v := range gpus {
		g := &s.GPUs[i]
		if name := stringField(v, "device"); name != "" && !isDigit(name[0]) {
			g.Index, g.Name = i, name
		} else {
			g.Index = f.integer(v, "device", gpuIndex, i)
		}
		g.MemoryUsed, g.MemoryTotal = memory(v, "used_mem_GB"), memory(v, "total_mem_GB")
		g.Power = f.reading(v, "powerusage_W", watts)
		completeMemory(g, sampler.Reading{})
	}
	if list, ok := objectList(v, "all_processes_status", maxProcesses); ok && len(gpus) == 1 {
		processes := make([]sampler.Process, len(list))
		for i, p := range list {
			processes[i] = newProcess(f.integer(p, "pid", wholeNumber, 0), stringField(p, "user"), stringField(p, "name"), memory(p, "used_mem_GB"))
			if seconds, _ := f.reading(p, "create_time", wholeNumber).Get(); seconds > 0 {
				processes[i].Started = time.UnixMilli(int64(math.Round(seconds * 1e3)))
			}
		}
		s.GPUs[0].Processes = processes
	}
	if f.err != nil {
		return nil, f.err
	}
	return s, nil
}
