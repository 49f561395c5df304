// Package simulated is a sampler.Source of GPUs that do not exist, for demos
// and trials. A real process that was given one of them shows as load on it.
package simulated

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/load"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// The card that is imitated.
const (
	model       = "Simulated H100 80GB"
	totalMemory = 81559
	reserve     = 479
	idlePower   = 70
	powerLimit  = 700
)

// A Source is a host's simulated GPUs.
type Source struct {
	host  string
	uuids []string
	load  load.Meter

	mu     sync.Mutex
	staged [][]sampler.Process
}

// New returns idle GPUs. Their UUIDs follow from the host's name, so that two
// programs that simulate one host contend for the same cards. An empty host
// means this machine.
func New(host string, gpus int) *Source {
	if host == "" {
		host, _ = os.Hostname()
	}
	s := &Source{host: host, staged: make([][]sampler.Process, gpus)}
	sum := sha256.Sum256([]byte(host))
	for i := range gpus {
		s.uuids = append(s.uuids, fmt.Sprintf("GPU-%x-0000-0000-0000-%012d", sum[:4], i))
	}
	return s
}

// Stage puts made-up processes on a GPU, in place of those staged there
// before. It may be called while another goroutine samples.
func (s *Source) Stage(index int, processes ...sampler.Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staged[index] = slices.Clone(processes)
}

// Sample never fails.
func (s *Source) Sample(context.Context) (*sampler.Snapshot, error) {
	snapshot := &sampler.Snapshot{Time: time.Now(), Host: s.host, Driver: "simulated", Simulated: true}
	snapshot.CPU, snapshot.RAM = s.load.Read()
	jobs := findJobs(s.uuids, snapshot.Time)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, uuid := range s.uuids {
		processes := append(append([]sampler.Process{}, s.staged[i]...), jobs[uuid]...)
		snapshot.GPUs = append(snapshot.GPUs, card(i, uuid, processes))
	}
	return snapshot, nil
}

// Close does nothing, for there is no driver.
func (*Source) Close() error { return nil }

// card derives a GPU's readings from what runs on it.
func card(index int, uuid string, processes []sampler.Process) sampler.GPU {
	var used, util float64
	for _, p := range processes {
		memory, _ := p.Memory.Get()
		busy, _ := p.Util.Get()
		used, util = min(used+memory, totalMemory-reserve), min(util+busy, 100)
	}
	return sampler.GPU{
		Index: index, UUID: uuid, Name: model, BusID: fmt.Sprintf("00000000:%02X:00.0", index),
		Util:       sampler.Known(util),
		MemoryUsed: sampler.Known(used), MemoryFree: sampler.Known(totalMemory - reserve - used), MemoryTotal: sampler.Known(totalMemory),
		Temp:  sampler.Known(math.Round(31 + 0.42*util)),
		Power: sampler.Known(math.Round(idlePower + 5.6*util)), PowerLimit: sampler.Known(powerLimit),
		Fan:       sampler.Known(math.Round(30 + util/2)),
		Processes: processes,
	}
}
