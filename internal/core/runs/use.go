package runs

import (
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A use is what one snapshot shows of a run's work.
type use struct {
	gpus []int
	busy bool
	// unknown, unless empty, says why it may be busy all the same.
	unknown string
}

// useOf counts as a run's own the processes that it has started, and those of its leases.
func useOf(run model.Process, s *sampler.Snapshot, info map[int]model.ProcessInfo) (u use) {
	own := func(p *sampler.Process) bool {
		return slices.Contains(info[p.PID].Lineage, run) ||
			slices.ContainsFunc(s.Leases, func(l sampler.Lease) bool { return l.ID == p.Lease && l.PID != nil && *l.PID == run.PID })
	}
	// hidden is set if it might be on a GPU without showing there.
	hidden := ""
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		load, loadKnown := gpu.Util.Get()
		unnamed := func(p sampler.Process) bool { return p.StartTicks == 0 }
		if (load > 0 || !loadKnown) && (gpu.Processes == nil || load > 0 && len(gpu.Processes) == 0 || slices.ContainsFunc(gpu.Processes, unnamed)) {
			hidden = fmt.Sprintf("the driver does not say who uses GPU %d", gpu.Index)
		}
		for k := range gpu.Processes {
			p := &gpu.Processes[k]
			if !own(p) {
				continue
			}
			u.gpus = append(u.gpus, gpu.Index)
			util, known := p.Util.Get()
			if !known || p.UsesMPS() { // some drivers charge a client's work to the MPS server
				util, known = load, loadKnown
			}
			if u.busy = u.busy || util > 0; !known {
				u.unknown = fmt.Sprintf("GPU %d reports no utilization", gpu.Index)
			}
		}
	}
	if u.gpus = slices.Compact(u.gpus); len(u.gpus) == 0 {
		u.unknown = hidden
	}
	return u
}
