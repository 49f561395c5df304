package watcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// presence is what the watcher knows of the processes on its GPUs.
type presence struct {
	seen map[spot]*sighting
	// left holds, by UUID, the last lease to have ended there.
	left map[string]departure
}

type spot struct {
	uuid string
	pid  int
}

type departure struct {
	lease string
	at    time.Time
}

// A sighting is one process on one GPU, from the first sample that shows it.
type sighting struct {
	id proc.ID
	// lineage is it and its ancestors, nearest first. It is empty for a process
	// that could not be resolved.
	lineage []proc.Stat
	// lease is the last that it belonged to.
	lease   string
	sample  int64
	unwatch context.CancelFunc
}

func newPresence() presence {
	return presence{seen: map[spot]*sighting{}, left: map[string]departure{}}
}

// settling reports whether a GPU's last holder left after the latest sample began.
func (w *Watcher) settling(uuid string) bool { return w.presence.left[uuid].at.After(w.sampling.began) }

// attribute gives each process its lease, and watches for its exit.
func (w *Watcher) attribute(s *sampler.Snapshot) {
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		for k := range gpu.Processes {
			p := &gpu.Processes[k]
			seen := w.sight(gpu, p)
			p.Lease = w.leaseOf(s, gpu, p, seen)
			if p.Lease != "" {
				seen.lease = p.Lease
			}
			w.reportIntrusion(gpu, p, seen)
		}
	}
	for at, seen := range w.presence.seen {
		if seen.sample != w.sampling.count {
			seen.unwatch()
			delete(w.presence.seen, at)
		}
	}
	for _, l := range w.leases {
		if j := w.jobs.byID[l.Job]; j != nil && !l.draft {
			j.PeakMemory = max(j.PeakMemory, memoryOf(s, l.ID))
		}
	}
}

func (w *Watcher) sight(gpu *sampler.GPU, p *sampler.Process) *sighting {
	at := spot{gpu.UUID, p.PID}
	seen := w.presence.seen[at]
	if seen == nil || p.StartTicks != 0 && p.StartTicks != seen.id.Start {
		if seen != nil {
			seen.unwatch()
		}
		seen = &sighting{id: proc.Local(p.PID, p.StartTicks), unwatch: func() {}}
		if p.StartTicks != 0 {
			seen.lineage = slices.Collect(proc.Lineage(p.PID))
			seen.unwatch = w.onExit(seen.id, w.vacated)
		}
		// The driver may list a job's process for the first time when the job is over.
		if left := w.presence.left[gpu.UUID]; time.Since(left.at) < lastEcho {
			seen.lease = left.lease
		}
		w.presence.seen[at] = seen
	}
	seen.sample = w.sampling.count
	return seen
}

// leaseOf returns the id of the lease on this GPU that the process belongs to.
func (w *Watcher) leaseOf(s *sampler.Snapshot, gpu *sampler.GPU, p *sampler.Process, seen *sighting) string {
	if parent := w.startedBy(seen, gpu.UUID); parent != nil {
		if slices.Contains(parent.UUIDs, gpu.UUID) {
			return parent.ID
		}
		if parent.Job != 0 {
			return "" // a job that strays from its GPUs
		}
	}
	if p.Ignored {
		return ""
	}
	// With no evidence to the contrary, it is the holder's. A container's
	// processes are root's, and no children of the job that started them.
	anonymous := len(seen.lineage) == 0 || p.Container != "" && p.User == "root"
	for i := range s.Leases {
		shown := &s.Leases[i]
		if !slices.Contains(shown.GPUs, gpu.Index) {
			continue
		}
		l := w.leases[shown.ID]
		switch {
		case shown.Foreign && (anonymous || shown.User == "" || shown.User == p.User):
			return shown.ID
		case shown.Foreign || slices.Contains(l.Beside, p.PID):
		case anonymous, p.User == shown.User && (l.Job == 0 || p.Container != "" || runner.HasToken(p.PID, l.ID)):
			return l.ID
		}
	}
	// What the driver still lists of a process that has exited is no outsider.
	if seen.lease != "" && (len(seen.lineage) == 0 || !seen.id.Alive()) {
		return seen.lease
	}
	seen.lease = ""
	return ""
}

// startedBy returns the lease whose job or holder is the nearest ancestor of a
// process. Of a holder's several leases, it prefers the one on this GPU.
func (w *Watcher) startedBy(seen *sighting, uuid string) (found *lease) {
	for _, ancestor := range seen.lineage {
		for _, l := range w.leases {
			ownsIt := l.Holder == ancestor.ID || l.Job != 0 && l.Supervisor == ancestor.ID
			if ownsIt && !l.draft && (found == nil || slices.Contains(l.UUIDs, uuid)) {
				found = l
			}
		}
		if found != nil {
			break
		}
	}
	return found
}

func (w *Watcher) reportIntrusion(gpu *sampler.GPU, p *sampler.Process, seen *sighting) {
	if !p.Outsider() || p.Server {
		return
	}
	for _, l := range w.sortedLeases() {
		if !slices.Contains(l.UUIDs, gpu.UUID) || slices.Contains(l.Beside, p.PID) {
			continue
		}
		intruder := fmt.Sprintf("%s's %s (PID %d)", cmp.Or(p.User, "someone"), cmp.Or(p.Command, "process"), p.PID)
		if parent := w.startedBy(seen, gpu.UUID); parent != nil {
			intruder += ", of " + parent.String() + ","
		}
		e := l.event(event.LeaseIntruded, fmt.Sprintf("%s is on GPU %d, which is held by %s", intruder, gpu.Index, l))
		e.GPUs, e.Processes = []int{gpu.Index}, []event.Process{processFacts(p, gpu.Index)}
		l.Beside = append(l.Beside, p.PID)
		w.saveLease(l)
		w.emit(e)
	}
}

// memoryOf sums the MiB that a lease's processes hold.
func memoryOf(s *sampler.Snapshot, lease string) (sum float64) {
	for i := range s.GPUs {
		for _, p := range s.GPUs[i].Processes {
			if memory, ok := p.Memory.Get(); ok && p.Lease == lease {
				sum += memory
			}
		}
	}
	return sum
}
