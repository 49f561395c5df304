package demo

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/simulated"
)

// A run is a made-up colleague's program on one GPU.
type run struct {
	user, command string
	memory, util  float64
	started       time.Time
}

// at returns the run's process, whose load varies as in real training.
func (r run) at(now time.Time, gpu int) sampler.Process {
	t := now.Sub(r.started).Seconds() + 100*float64(gpu)
	variation := 0.93 + 0.02*math.Sin(t/1.7) + 0.02*math.Sin(t/67) + 0.03*math.Sin(t/1300)
	return sampler.Process{
		PID: r.pid(gpu), User: sampler.Text(r.user), Command: sampler.Text(r.command), Kind: sampler.Compute,
		Memory: sampler.Known(r.memory), Util: sampler.Known(math.Round(r.util * variation)), Started: r.started,
	}
}

// pid differs from run to run, or a user's runs in a row would be taken for one.
func (r run) pid(gpu int) int {
	const noRealPID = 1 << 22 // the kernel's limit
	minute := int(r.started.Unix() / 60 % 100_000)
	return noRealPID + 8*minute + gpu
}

// freedGPU is the one whose run ends during the demo.
const freedGPU = 2

// A source is the demo's sampler.Source: simulated GPUs, all of them busy at first.
type source struct {
	*simulated.Source
	runs  []run // by GPU
	freed atomic.Bool
}

// newSource derives the GPUs' UUIDs from seed, so that two demos do not see each other's jobs.
func newSource(seed string, now time.Time) *source {
	runs := []run{
		{"alice", "torchrun", 71240, 100, now.Add(-322 * time.Minute)},
		{"alice", "torchrun", 70980, 100, now.Add(-322 * time.Minute)},
		{"bob", "python", 58410, 88, now.Add(-167 * time.Minute)},
		{"carol", "jupyter", 44120, 0, now.Add(-95 * time.Minute)},
	}
	return &source{Source: simulated.New(seed, len(runs)), runs: runs}
}

func (s *source) Sample(ctx context.Context) (*sampler.Snapshot, error) {
	for gpu, r := range s.runs {
		if gpu == freedGPU && s.freed.Load() {
			s.Stage(gpu)
		} else {
			s.Stage(gpu, r.at(time.Now(), gpu))
		}
	}
	snapshot, err := s.Source.Sample(ctx)
	if err == nil {
		snapshot.Host = hostName
	}
	return snapshot, err
}
