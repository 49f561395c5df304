package placement

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Feasible returns an error if a host with these GPUs and limits can never meet
// the need. A GPU that is busy, drained or faulty may come back, and counts.
// Nil gpus means that they are not known yet, and leaves them out of the check.
func Feasible(need model.Need, gpus []sampler.GPU, limits Limits) error {
	if err := coherent(&need); err != nil {
		return err
	}
	if gpus == nil || need.GPUs == 0 {
		return nil
	}
	var indices []int
	for i := range gpus {
		indices = append(indices, gpus[i].Index)
	}
	for _, id := range need.GPUIDs {
		if !slices.Contains(indices, id) {
			return fmt.Errorf("there is no GPU %d; this host has %s", id, text.GPUs(indices))
		}
	}
	named := slices.DeleteFunc(slices.Clone(gpus), func(g sampler.GPU) bool { return !need.AllowsGPU(g.Index) })
	if need.MIG != "" {
		return hasInstance(&need, named)
	}
	whole, split := wholeCards(&need, named)
	asked := text.Count(need.GPUs, "GPU")
	switch {
	case need.GPUs > len(gpus):
		return fmt.Errorf("asked for %s, but this host has %d", asked, len(gpus))
	case split != nil:
		return split
	case need.GPUs > len(gpus)-limits.KeepFree:
		return fmt.Errorf("asked for %s, but this host has %d and queue.keep_free is %d", asked, len(gpus), limits.KeepFree)
	}
	if err := enoughWithLists(&need, whole); err != nil || need.Memory == 0 {
		return err
	}
	return largeEnough(&need, slices.DeleteFunc(whole, func(g sampler.GPU) bool { return g.NoProcesses }))
}

// withoutQueue is the consequence of a card that gives no process list, and the way out.
const withoutQueue = "so gpuwatch cannot tell who uses it; " +
	"to start a command by its memory alone, run `gpuwatch wait --when 'memory_ratio < 0.05' -- CMD`"

func enoughWithLists(need *model.Need, gpus []sampler.GPU) error {
	var without []int
	for i := range gpus {
		if gpus[i].NoProcesses {
			without = append(without, gpus[i].Index)
		}
	}
	if len(gpus)-len(without) >= need.GPUs {
		return nil
	}
	which := text.GPUs(without)
	if len(without) > 1 {
		which = "each of " + which
	}
	return fmt.Errorf("asked for %s, but %s gives no process list, %s", text.Count(need.GPUs, "GPU"), which, withoutQueue)
}

func coherent(need *model.Need) error {
	ids := slices.Sorted(slices.Values(need.GPUIDs))
	switch {
	case need.GPUs < 0:
		return fmt.Errorf("--gpus is %d, but cannot be less than 0", need.GPUs)
	case need.Memory < 0 || need.Time < 0:
		return errors.New("--memory and --time cannot be less than 0")
	case len(ids) > 0 && len(ids) != need.GPUs:
		return fmt.Errorf("--gpus is %d, but --gpu-ids names %d; give only one of them", need.GPUs, len(ids))
	case len(slices.Compact(ids)) < len(need.GPUIDs):
		return fmt.Errorf("--gpu-ids %s names a GPU twice", text.Indices(need.GPUIDs))
	case need.Preemptible && need.GPUs == 0:
		return errors.New("--preemptible is for idle GPUs, and this job asks for none; leave it out")
	case need.MIG != "" && need.GPUs != 1:
		return errors.New("--mig gives one instance, because a process can use only one; leave out --gpus, and name at most one card with --gpu-ids")
	case need.MIG != "" && need.MIG != mig.Any && !isProfile(need.MIG):
		return fmt.Errorf("--mig %q is not a MIG profile; give one as `gpuwatch status` shows it, such as 1g.10gb, or any", need.MIG)
	case need.Share && need.Memory == 0:
		return errors.New("--share needs --memory, to know how many jobs fit on a GPU")
	case need.BesideOutsiders && need.Memory == 0:
		return errors.New("--beside-outsiders needs --memory, to know where there is room")
	}
	return nil
}

func largeEnough(need *model.Need, gpus []sampler.GPU) error {
	enough, largest := 0, 0.0
	for i := range gpus {
		size := capacity(&gpus[i])
		if largest = max(largest, size); size >= need.Memory {
			enough++
		}
	}
	asked := units.FormatSize(need.Memory)
	switch {
	case enough >= need.GPUs:
		return nil
	case enough > 0:
		return fmt.Errorf("asked for %s on each of %d GPUs, but only %d can offer that much", asked, need.GPUs, enough)
	case largest == 0:
		return errors.New("these GPUs have no memory figures, so --memory can never be met; leave it out")
	}
	return fmt.Errorf("asked for %s, but the largest of these GPUs can offer only %s", asked, units.FormatSize(largest))
}

// capacity is the most memory that can be free on a GPU. One that cannot be
// read at the moment gets the benefit of the doubt.
func capacity(gpu *sampler.GPU) float64 {
	if gpu.NoMemory {
		return 0
	}
	used, knowUsed := gpu.MemoryUsed.Get()
	free, knowFree := gpu.MemoryFree.Get()
	if knowUsed && knowFree {
		return used + free
	}
	return valueOr(gpu.MemoryTotal, math.Inf(1))
}
