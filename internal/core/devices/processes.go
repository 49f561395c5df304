package devices

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

type place struct {
	uuid string
	pid  int
}

// A sighting is one process on one GPU, from the first sample that shows it.
type sighting struct {
	model.ProcessInfo
	start uint64
	// lease is the last that it belonged to.
	lease string
}

// Attribute gives each process its lease, and raises the events of those that are
// where they should not be. It returns those of jobs that have strayed. info is by PID.
func (c *Cards) Attribute(s *sampler.Snapshot, info map[int]model.ProcessInfo) (strayed []event.Event) {
	before := c.seen
	c.seen = map[place]sighting{}
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		for k := range gpu.Processes {
			p := &gpu.Processes[k]
			at := place{mig.DeviceOf(gpu, p), p.PID}
			seen, known := before[at]
			if !known || p.StartTicks != 0 && p.StartTicks != seen.start {
				seen = sighting{start: p.StartTicks}
				// The driver may list a job's process for the first time when the job is over.
				if left := c.left[at.uuid]; c.out.Now().Sub(left.at) < lastFollowUp {
					seen.lease = left.lease
				}
			}
			seen.ProcessInfo = info[p.PID]
			parent := cmp.Or(c.startedBy(seen.Lineage, at.uuid), c.containedBy(p, seen.Token))
			p.Lease = c.leaseOf(s, gpu, p, &seen, parent)
			seen.lease = p.Lease
			c.seen[at] = seen
			if p.Outsider() && !p.Server {
				c.raiseIntrusions(gpu, p, parent)
				strayed = append(strayed, c.raiseStrayed(gpu, p, parent)...)
			}
		}
	}
	return strayed
}

// leaseOf returns the id of the lease on this GPU that a process belongs to.
func (c *Cards) leaseOf(s *sampler.Snapshot, gpu *sampler.GPU, p *sampler.Process, seen *sighting, parent *leases.Lease) string {
	switch {
	case parent != nil && slices.Contains(parent.UUIDs, mig.DeviceOf(gpu, p)):
		return parent.ID
	case parent != nil && parent.Job != 0, p.Ignored:
		return ""
	}
	// With no evidence to the contrary, it is the holder's. A container's
	// processes are root's, and no children of the job that started them.
	anonymous := len(seen.Lineage) == 0 || p.Container != "" && p.User == "root"
	for i := range s.Leases {
		shown := &s.Leases[i]
		if !mig.Holds(shown, gpu.Index, mig.DeviceOf(gpu, p)) {
			continue
		}
		l, _ := c.leases.Get(shown.ID)
		switch {
		case shown.Foreign && (anonymous || shown.User == "" || shown.User == p.User):
			return shown.ID
		case shown.Foreign || slices.Contains(l.Beside, p.PID):
		case anonymous, p.User == shown.User && (l.Job == 0 || p.Container != "" || seen.Token == l.ID):
			return l.ID
		}
	}
	// What the driver still lists of a process that has exited is no outsider.
	if len(seen.Lineage) == 0 || seen.Exited || c.Settling(mig.DeviceOf(gpu, p)) {
		return seen.lease
	}
	return ""
}

// startedBy returns the lease whose job or holder is the nearest ancestor of a
// process. Of a holder's several leases, it prefers the one on this GPU.
func (c *Cards) startedBy(lineage []model.Process, uuid string) *leases.Lease {
	for _, ancestor := range lineage {
		owners := c.leases.Where(func(l *leases.Lease) bool { return l.Holder == ancestor || l.Job != 0 && l.Supervisor == ancestor })
		if len(owners) > 0 {
			return &owners[max(0, slices.IndexFunc(owners, func(l leases.Lease) bool { return slices.Contains(l.UUIDs, uuid) }))]
		}
	}
	return nil
}

// containedBy returns the lease of the job whose token a process in a container has.
// Such a process is the child of the engine's daemon. A token is no secret, so
// it counts only for the job's user and for root.
func (c *Cards) containedBy(p *sampler.Process, token string) *leases.Lease {
	if l, ok := c.leases.Get(token); ok && l.Job != 0 && p.Container != "" && (p.User == "root" || string(p.User) == l.User.Name) {
		return &l
	}
	return nil
}

func (c *Cards) raiseIntrusions(gpu *sampler.GPU, p *sampler.Process, parent *leases.Lease) {
	for _, l := range c.leases.Where(func(l *leases.Lease) bool {
		return slices.Contains(l.UUIDs, mig.DeviceOf(gpu, p)) && !slices.Contains(l.Beside, p.PID)
	}) {
		intruder := fmt.Sprintf("%s's %s (PID %d)", cmp.Or(p.User, "someone"), cmp.Or(p.Command, "process"), p.PID)
		if parent != nil {
			intruder += ", of " + parent.String() + ","
		}
		e := l.Event(event.LeaseIntruded, fmt.Sprintf("%s is on %s, which is held by %s", intruder, nameDevice(gpu, p), &l))
		e.GPUs, e.Processes = []int{gpu.Index}, []event.Process{Describe(p, gpu.Index)}
		c.leases.NoteIntruder(l.ID, p.PID)
		c.out.Raise(e)
	}
}

func (c *Cards) raiseStrayed(gpu *sampler.GPU, p *sampler.Process, l *leases.Lease) []event.Event {
	if l == nil || l.Job == 0 || slices.Contains(l.Strayed, mig.DeviceOf(gpu, p)) {
		return nil
	}
	given := "asked for no GPU"
	if len(l.GPUs) > 0 {
		given = "was given " + mig.Name(l.GPUs, l.UUIDs)
	}
	e := l.Event(event.JobStrayed, fmt.Sprintf("job %d (%s) computes on %s, but %s; its command must not set CUDA_VISIBLE_DEVICES",
		l.Job, l.Note, nameDevice(gpu, p), given))
	e.GPUs, e.Processes = []int{gpu.Index}, []event.Process{Describe(p, gpu.Index)}
	c.leases.NoteStrayed(l.ID, mig.DeviceOf(gpu, p))
	return []event.Event{c.out.Raise(e)}
}

// nameDevice words the card or the instance that a process is on.
func nameDevice(gpu *sampler.GPU, p *sampler.Process) string {
	if i := slices.IndexFunc(gpu.Instances, func(in sampler.Instance) bool { return in.UUID == p.Instance }); i >= 0 {
		return fmt.Sprintf("MIG instance %d.%d", gpu.Index, gpu.Instances[i].Index)
	}
	return fmt.Sprintf("GPU %d", gpu.Index)
}

// Describe returns what an event says of a process.
func Describe(p *sampler.Process, gpu int) event.Process {
	described := event.Process{PID: p.PID, User: string(p.User), Command: string(p.Command), GPU: gpu}
	if memory, ok := p.Memory.Get(); ok {
		described.Memory = &memory
	}
	return described
}

// Descends reports whether a process on a GPU is holder, or one that holder started.
func (c *Cards) Descends(uuid string, pid int, holder model.Process) bool {
	return slices.Contains(c.seen[place{uuid, pid}].Lineage, holder)
}

// MemoryByLease sums the MiB that each lease's processes hold.
func MemoryByLease(s *sampler.Snapshot) map[string]float64 {
	sums := map[string]float64{}
	for i := range s.GPUs {
		for _, p := range s.GPUs[i].Processes {
			memory, _ := p.Memory.Get()
			sums[p.Lease] += memory
		}
	}
	return sums
}
