package rules

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A source is where the fields of one subject are read from, at one moment.
type source struct {
	now      time.Time
	snapshot *sampler.Snapshot // nil for an event
	gpu      *sampler.GPU      // also set for a process
	process  *sampler.Process
	lease    *sampler.Lease
	event    *event.Event
	// outsiderSeen is when the engine itself last saw an outsider on gpu.
	outsiderSeen time.Time
}

// Reasons for a value to be unknown.
const (
	unreadable      = "the GPU cannot be read"
	unresolved      = "the PID cannot be resolved"
	noProcessMemory = "memory is not reported by process"
	uncovered       = "the window is not covered yet"
)

func optional[S ~string](s S, lack string) value {
	if s == "" {
		return unknown(lack)
	}
	return word(s)
}

func sensor(g *sampler.GPU, r sampler.Reading, lack string) value {
	if g.Error != "" {
		return unknown(unreadable)
	}
	return reading(r, lack)
}

func utilization(g *sampler.GPU) value {
	if g.MIG || mig.IsInstance(g.UUID) {
		return sensor(g, g.Util, "MIG has no utilization")
	}
	return sensor(g, g.Util, "the card reports no utilization")
}

func memory(g *sampler.GPU, r sampler.Reading) value {
	if g.NoMemory {
		return sensor(g, r, "this model has no memory figures")
	}
	return sensor(g, r, "the card's memory was not read")
}

func (s *source) throttled() value {
	switch {
	case s.gpu.Error != "":
		return unknown(unreadable)
	case s.gpu.Throttled == nil:
		return unknown("the card does not report whether it is slowed down")
	}
	return boolean(*s.gpu.Throttled)
}

func hasList(g *sampler.GPU) bool { return g.Error == "" && g.Processes != nil }

// listed returns v, which comes from g's process list, if that list is known.
func listed(g *sampler.GPU, v value) value {
	switch {
	case g.Error != "":
		return unknown(unreadable)
	case g.Processes == nil:
		return unknown("the process list is unavailable")
	}
	return v
}

func outsiders(g *sampler.GPU) (n int) {
	for i := range g.Processes {
		if g.Processes[i].Outsider() {
			n++
		}
	}
	return n
}

func gpuAt(s *sampler.Snapshot, index int) *sampler.GPU {
	for i := range s.GPUs {
		if s.GPUs[i].Index == index {
			return &s.GPUs[i]
		}
	}
	return nil
}

func jobOf(l *sampler.Lease) int64 {
	if l.Job == nil {
		return 0
	}
	return *l.Job
}

func (s *source) host() value { return optional(s.snapshot.Host, "the sample names no host") }

func (s *source) since(t time.Time) value {
	if t.IsZero() {
		return unknown("its start time is not known")
	}
	return number(max(s.now.Sub(t), 0).Seconds())
}

func (s *source) memoryRatio() value {
	used, total := memory(s.gpu, s.gpu.MemoryUsed), memory(s.gpu, s.gpu.MemoryTotal)
	switch {
	case used.lack != "":
		return used
	case total.number <= 0:
		return unknown("the card's total memory is not known")
	}
	return number(used.number / total.number)
}

func (s *source) users() value {
	var users value
	for i := range s.gpu.Processes {
		user := word(s.gpu.Processes[i].User)
		if user.text == "" {
			user.text = "?"
		}
		if !slices.ContainsFunc(users.items, user.equal) {
			users.items = append(users.items, user)
		}
	}
	return listed(s.gpu, users)
}

func (s *source) sinceOutsider() value {
	last := later(s.gpu.LastOutsider, s.outsiderSeen)
	switch {
	case outsiders(s.gpu) > 0:
		return listed(s.gpu, number(0))
	case last.IsZero():
		return listed(s.gpu, number(endless))
	}
	return listed(s.gpu, s.since(last))
}

// overLease combines a value of each of the lease's GPUs.
func (s *source) overLease(read func(*sampler.GPU) value, combine func(a, b float64) float64) value {
	var total value
	for _, index := range s.lease.GPUs {
		g := gpuAt(s.snapshot, index)
		if g == nil {
			return unknown(unreadable)
		}
		v := read(g)
		if v.lack != "" {
			return v
		}
		total.number = combine(total.number, v.number)
	}
	return total
}

func add(a, b float64) float64 { return a + b }

func (s *source) leaseUtil() value {
	if len(s.lease.GPUs) == 0 {
		return unknown("the lease holds no GPU")
	}
	return s.overLease(utilization, func(a, b float64) float64 { return max(a, b) })
}

func (s *source) leaseMemory() value {
	return s.overLease(func(g *sampler.GPU) value {
		var sum float64
		for i := range g.Processes {
			if p := &g.Processes[i]; p.Lease == s.lease.ID {
				mib, ok := p.Memory.Get()
				if !ok {
					return unknown(noProcessMemory)
				}
				sum += mib
			}
		}
		return listed(g, number(sum))
	}, add)
}

// leaseProcesses counts a process once, however many of the GPUs it is on.
func (s *source) leaseProcesses() value {
	pids := make([]int, 0, 16)
	return s.overLease(func(g *sampler.GPU) value {
		before := len(pids)
		for i := range g.Processes {
			if p := &g.Processes[i]; p.Lease == s.lease.ID && !slices.Contains(pids, p.PID) {
				pids = append(pids, p.PID)
			}
		}
		return listed(g, number(len(pids)-before))
	}, add)
}

func (s *source) eventGPUs() value {
	var gpus value
	for _, index := range s.event.GPUs {
		gpus.items = append(gpus.items, number(index))
	}
	return gpus
}

func (s *source) exitCode() value {
	if s.event.ExitCode == nil {
		return unknown("the event has no exit code")
	}
	return number(*s.event.ExitCode)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
