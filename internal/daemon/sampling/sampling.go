// Package sampling reads the driver for the core, and adds what only this host can
// tell: the locks of other watchers, and where each process comes from.
package sampling

import (
	"context"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/devices"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/reader"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Worker takes one sample at a time.
type Worker struct {
	source sampler.Source
	reveal func(*sampler.Snapshot)
	post   func(core.Input)
	orders chan effect.Sample
	// known holds, by PID, the processes of the last sample.
	known map[int]*process
}

type process struct {
	start uint64
	info  model.ProcessInfo
	// life ends when it exits, or is forgotten.
	life   context.Context
	forget context.CancelFunc
}

// New returns a Worker. reveal adds to a snapshot the leases that show only as locks.
func New(source sampler.Source, reveal func(*sampler.Snapshot), post func(core.Input)) *Worker {
	return &Worker{source: source, reveal: reveal, post: post, orders: make(chan effect.Sample, 1)}
}

// Order starts a sample. The last one's outcome must have been posted.
func (w *Worker) Order(e effect.Sample) { w.orders <- e }

// Run works until ctx ends, and then closes the source.
func (w *Worker) Run(ctx context.Context) {
	defer w.source.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-w.orders:
			if sampled := w.sample(ctx, e); ctx.Err() == nil {
				w.post(sampled)
			}
		}
	}
}

func (w *Worker) sample(ctx context.Context, e effect.Sample) core.Sampled {
	if e.Close {
		_ = w.source.Close() // a driver that does not close well shows it when opened again
	}
	if e.Skip {
		return core.Sampled{Err: devices.ErrReleased}
	}
	bounded, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	sample := w.source.Sample
	if driver, ok := w.source.(reader.Driver); ok && e.Quick {
		sample = driver.QuickSample
	}
	s, err := sample(bounded)
	if err != nil {
		return core.Sampled{Err: err}
	}
	devices.Name(s)
	s.Leases = nil
	w.reveal(s)
	return core.Sampled{Snapshot: s, Processes: w.describe(ctx, s), IndicesMislead: jobenv.IndicesMislead(s.GPUs)}
}

// describe reads /proc only for the processes that are new.
func (w *Worker) describe(ctx context.Context, s *sampler.Snapshot) map[int]model.ProcessInfo {
	before, infos := w.known, map[int]model.ProcessInfo{}
	w.known = map[int]*process{}
	for i := range s.GPUs {
		for _, listed := range s.GPUs[i].Processes {
			if w.known[listed.PID] != nil {
				continue
			}
			p := before[listed.PID]
			if p == nil || listed.StartTicks != 0 && listed.StartTicks != p.start {
				p = w.follow(ctx, listed.PID, listed.StartTicks)
			}
			p.info.Exited = p.life.Err() != nil || listed.StartTicks != p.start
			w.known[listed.PID], infos[listed.PID] = p, p.info
		}
	}
	for pid, p := range before {
		if w.known[pid] != p {
			p.forget()
		}
	}
	return infos
}

// follow watches for a process's exit. A start of zero means that its PID is not one of this host's.
func (w *Worker) follow(ctx context.Context, pid int, start uint64) *process {
	life, forget := context.WithCancel(ctx)
	p := &process{start: start, life: life, forget: forget}
	if start == 0 {
		return p
	}
	for ancestor := range proc.Lineage(pid) {
		p.info.Lineage = append(p.info.Lineage, model.Process(ancestor.ID))
	}
	p.info.Token = runner.Token(pid)
	go func() {
		if proc.Local(pid, start).Wait(life) == nil {
			forget()
			w.post(core.ProcessLeft{})
		}
	}()
	return p
}
