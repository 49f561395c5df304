package watcher

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// adoptRuns grants named GPUs to a holder whose processes are on them already.
// No rule would offer them, since until then those are outsiders.
func (w *Watcher) adoptRuns() {
	s := w.fresh()
	for _, v := range w.waiters {
		if r := w.requests[v.id]; s != nil && !r.granted && v.Holder.PID != 0 && w.runsOn(s, v) {
			w.grant(r, slices.Sorted(slices.Values(v.Need.GPUIDs)))
		}
	}
}

func (w *Watcher) runsOn(s *sampler.Snapshot, v *waiter) (runs bool) {
	if limit := w.cfg.Queue.MaxGPUsPerUser; limit > 0 && w.heldBy(v.user.Name)+v.Need.GPUs > limit {
		return false
	}
	for _, index := range v.Need.GPUIDs {
		gpu := w.gpu(index)
		if gpu == nil || gpu.Unfit() != "" || gpu.Processes == nil || w.taken(s, gpu) {
			return false
		}
		here := slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool { return descends(p.PID, v.Holder) })
		if !here && w.marks[gpu.UUID].Occupied {
			return false
		}
		runs = runs || here
	}
	return runs
}

func descends(pid int, from proc.ID) bool {
	for ancestor := range proc.Lineage(pid) {
		if ancestor.ID == from {
			return true
		}
	}
	return false
}
