package logs

import (
	"github.com/valyala/fastjson"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// gpustatSample reads an object of `gpustat --json`.
func gpustatSample(v *fastjson.Value, c *clock) (*sampler.Snapshot, error) {
	var f jsonFields
	gpus := f.gpus(v, "gpus")
	s := &sampler.Snapshot{
		Time:          f.time(v, "query_time", c),
		Host:          stringField(v, "hostname"),
		Driver:        sampler.Text(stringField(v, "driver_version")),
		GPUs:          make([]sampler.GPU, len(gpus)),
		ReserveInUsed: true,
	}
	for i, v := range gpus {
		g := &s.GPUs[i]
		g.Index, g.Name = f.integer(v, "index", gpuIndex, i), stringField(v, "name")
		if uuid := v.GetStringBytes("uuid"); !isMissing(uuid) {
			g.UUID = string(uuid)
		}
		if !v.Exists("memory.total") && !v.Exists("memory.used") && !v.Exists("utilization.gpu") {
			g.Error = "gpustat could not read it"
			continue
		}
		g.Util = f.reading(v, "utilization.gpu", percent)
		g.MemoryUsed = f.reading(v, "memory.used", mebibytes)
		g.MemoryTotal = f.reading(v, "memory.total", mebibytes)
		g.Temp = f.reading(v, "temperature.gpu", degrees)
		g.Power = f.reading(v, "power.draw", watts)
		g.PowerLimit = f.reading(v, "enforced.power.limit", watts)
		g.Fan = f.reading(v, "fan.speed", fanSpeed)
		g.Encoder = f.reading(v, "utilization.enc", percent)
		g.Decoder = f.reading(v, "utilization.dec", percent)
		completeMemory(g, sampler.Reading{})
		if list, ok := objectList(v, "processes", maxProcesses); ok {
			g.Processes = make([]sampler.Process, len(list))
			for i, p := range list {
				g.Processes[i] = newProcess(f.integer(p, "pid", wholeNumber, 0), stringField(p, "username"), stringField(p, "command"), f.reading(p, "gpu_memory_usage", mebibytes))
			}
		}
	}
	if f.err != nil {
		return nil, f.err
	}
	return s, nil
}
