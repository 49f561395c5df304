package simulated

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	jobMemory = 20 << 10
	kthreadd  = 2 // the parent of all kernel threads
)

// findJobs returns, by UUID, the processes whose environment says that
// gpuwatch gave them one of these GPUs. Their children are not counted again.
func findJobs(uuids []string, now time.Time) map[string][]sampler.Process {
	given := map[int]string{}
	var candidates []proc.Stat
	for stat := range proc.All() {
		if stat.Parent == kthreadd {
			continue
		}
		if value := proc.Getenv(stat.PID, "GPUWATCH_GPU_UUIDS"); value != "" {
			given[stat.PID] = value
			candidates = append(candidates, stat)
		}
	}
	jobs := map[string][]sampler.Process{}
	for _, stat := range candidates {
		uid, err := proc.UID(stat.PID)
		if err != nil || given[stat.Parent] == given[stat.PID] {
			continue
		}
		for uuid := range strings.SplitSeq(given[stat.PID], ",") {
			if slices.Contains(uuids, uuid) {
				jobs[uuid] = append(jobs[uuid], sampler.Process{
					PID: stat.PID, StartTicks: stat.Start, Started: stat.Started(), User: sampler.Text(proc.UserName(uid)),
					Command: sampler.Text(stat.Name), Kind: sampler.Compute, Memory: sampler.Known(jobMemory),
					Util: sampler.Known(math.Round(90 + 7*math.Sin(float64(now.Unix()+int64(stat.PID))))),
				})
			}
		}
	}
	return jobs
}
