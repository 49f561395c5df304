package devices

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const stateTable = effect.Table[model.DeviceState]("gpus") // by UUID

// trailing is how long after its lease a GPU's readings may still show it. What
// stays for longer has leaked, and no request should wait for it.
const trailing = 30 * time.Second

// Cards holds what is remembered of each GPU, by UUID.
type Cards struct {
	out      *effect.Buffer
	sampling *Sampling
	leases   *leases.Table
	boot     string

	states map[string]*model.DeviceState
	left   map[string]departure
	// seen holds the processes of the latest snapshot.
	seen map[place]sighting
}

// A departure is the last lease to have ended on a GPU.
type departure struct {
	lease string
	at    time.Time
	// samples is how many had been ordered by then.
	samples int64
}

// LoadCards returns the stored ones. boot is the id of the running boot.
func LoadCards(out *effect.Buffer, sampling *Sampling, table *leases.Table, boot string, stored effect.Stored) (*Cards, error) {
	c := &Cards{out: out, sampling: sampling, leases: table, boot: boot, states: map[string]*model.DeviceState{}, left: map[string]departure{}}
	return c, stateTable.Each(stored, func(d model.DeviceState) {
		if d.FaultBoot != boot {
			d.Fault = ""
		}
		c.states[d.UUID] = &d
	})
}

// Left notes that a lease has left GPUs, which are given out only on a later sample.
func (c *Cards) Left(d leases.Departure) {
	for _, uuid := range d.UUIDs {
		c.left[uuid] = departure{d.Lease, c.out.Now(), c.sampling.ordered}
	}
	c.sampling.AfterExit()
}

// Settling reports whether a GPU's last holder left after the latest sample began.
func (c *Cards) Settling(uuid string) bool {
	d, left := c.left[uuid]
	return left && d.samples >= c.sampling.latestNumber
}

// Taken reports whether a GPU was leased in the latest snapshot, or has been since.
func (c *Cards) Taken(gpu *sampler.GPU) bool {
	return mig.Leased(c.sampling.latest, gpu.Index, gpu.UUID) || c.leases.Holds(gpu.UUID) || c.Settling(gpu.UUID)
}

// Drained returns why a GPU of the latest snapshot takes no new work, if it takes none.
func (c *Cards) Drained(uuid string) string { return c.states[uuid].Drained }

// Name gives a stand-in UUID to each GPU that has never told its own.
func Name(s *sampler.Snapshot) {
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		gpu.UUID = cmp.Or(gpu.UUID, nameless(gpu.Index))
	}
}

func nameless(index int) string { return fmt.Sprintf("unknown-%d", index) }

// Remember raises what is new about each GPU, and adds to it what is remembered.
// previous is the snapshot before, or nil.
func (c *Cards) Remember(s, previous *sampler.Snapshot) {
	c.rememberInstances(s)
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		d := c.stateOf(gpu)
		before := *d
		d.UUID, d.Index = gpu.UUID, gpu.Index
		for _, e := range d.CheckHealth(gpu, c.boot, previous, s) {
			c.out.Raise(e)
		}
		c.noteOutsiders(d, before, gpu, s.Time)
		gpu.Drained, gpu.LastOutsider = d.Drained, d.LastOutsider
	}
}

// rememberInstances keeps the outsiders of each, for as long as it may exist. Drains
// and faults are those of its card.
func (c *Cards) rememberInstances(s *sampler.Snapshot) {
	for _, view := range mig.Views(s) {
		d := cmp.Or(c.states[view.UUID], &model.DeviceState{})
		before := *d
		c.states[view.UUID], d.UUID, d.Index = d, view.UUID, view.GPU().Index
		c.noteOutsiders(d, before, view.GPU(), s.Time)
		view.LastOutsider = d.LastOutsider
	}
	var gone []string
	for uuid := range c.states {
		mayHave := func(gpu sampler.GPU) bool { return gpu.Error != "" || mig.Has(&gpu, uuid) }
		if mig.IsInstance(uuid) && !slices.ContainsFunc(s.GPUs, mayHave) {
			gone = append(gone, uuid)
		}
	}
	slices.Sort(gone)
	for _, uuid := range gone {
		delete(c.states, uuid)
		stateTable.DeleteLazily(c.out, uuid)
	}
}

// noteOutsiders completes a device's state, and stores it if it differs from that before.
func (c *Cards) noteOutsiders(d *model.DeviceState, before model.DeviceState, gpu *sampler.GPU, now time.Time) {
	if gpu.Processes != nil {
		d.Occupied = slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool { return p.Outsider() })
	}
	// One that has just left was there until now, for all that is known.
	if d.Occupied || before.Occupied {
		d.LastOutsider = now
	}
	before.LastOutsider = d.LastOutsider // which alone is no reason to write
	if before != *d {
		stateTable.PutLazily(c.out, d.UUID, *d)
	}
}

func (c *Cards) stateOf(gpu *sampler.GPU) *model.DeviceState {
	if c.states[gpu.UUID] == nil {
		// It may be a card that was lost when it was first seen.
		old := nameless(gpu.Index)
		d := cmp.Or(c.states[old], &model.DeviceState{})
		delete(c.states, old)
		stateTable.DeleteLazily(c.out, old)
		c.states[gpu.UUID] = d
	}
	return c.states[gpu.UUID]
}

// Emptied returns the host as it would be with every lease gone.
func (c *Cards) Emptied(s *sampler.Snapshot) *sampler.Snapshot {
	after := *s
	after.Leases, after.GPUs = nil, slices.Clone(s.GPUs)
	for i := range after.GPUs {
		gpu := &after.GPUs[i]
		if !s.Leased(gpu.Index) && c.out.Now().Sub(c.left[gpu.UUID].at) > trailing {
			continue
		}
		gpu.Processes = slices.DeleteFunc(slices.Clone(gpu.Processes), func(p sampler.Process) bool { return p.Lease != "" })
		var staying float64
		for _, p := range gpu.Processes {
			memory, _ := p.Memory.Get()
			staying += memory
		}
		used, usedKnown := gpu.MemoryUsed.Get()
		if free, ok := gpu.MemoryFree.Get(); ok && usedKnown {
			gpu.MemoryUsed, gpu.MemoryFree = sampler.Known(staying), sampler.Known(free+used-staying)
		}
		if _, ok := gpu.Util.Get(); ok && !c.states[gpu.UUID].Occupied {
			gpu.Util = sampler.Known(0)
		}
	}
	return &after
}

// Drain keeps new work off GPUs, or with none named off all, and returns which.
func (c *Cards) Drain(indices []int, reason, by string) (drained []int, err error) {
	states, err := c.find(indices)
	for _, d := range states {
		d.Drained = cmp.Or(reason, d.Drained, "by "+by)
		stateTable.Put(c.out, d.UUID, *d)
		c.out.Raise(event.Event{Type: event.GPUDrained, GPUs: []int{d.Index}, User: by, Message: fmt.Sprintf("GPU %d is drained: %s", d.Index, d.Drained)})
		drained = append(drained, d.Index)
	}
	return slices.Compact(drained), err
}

// Undrain takes GPUs back into service, also ones that an Xid made unhealthy. It
// returns a line for each that was out, with the reason that it has overruled.
func (c *Cards) Undrain(indices []int, by string) (lines []string, err error) {
	states, err := c.find(indices)
	for _, d := range states {
		raise := func(typ event.Type, was string) {
			line := fmt.Sprintf("GPU %d is back in service; it was %s", d.Index, was)
			c.out.Raise(event.Event{Type: typ, GPUs: []int{d.Index}, User: by, Message: line})
			lines = append(lines, line)
		}
		if d.Drained != "" {
			raise(event.GPUUndrained, "drained: "+d.Drained)
		}
		if d.Fault != "" {
			c.sampling.Reopen()
			raise(event.GPURecovered, "unhealthy: "+d.Fault)
		}
		d.Drained, d.Fault = "", ""
		stateTable.Put(c.out, d.UUID, *d)
	}
	return lines, err
}

// Indices returns those of the named GPUs, or with none named those of all.
func (c *Cards) Indices(named []int) (indices []int, err error) {
	states, err := c.find(named)
	for _, d := range states {
		indices = append(indices, d.Index)
	}
	return slices.Compact(indices), err
}

func (c *Cards) find(indices []int) ([]*model.DeviceState, error) {
	var found []*model.DeviceState
	var all []int
	gpus := c.sampling.GPUs()
	for _, d := range c.states {
		if mig.IsInstance(d.UUID) || gpus != nil && !slices.ContainsFunc(gpus, func(g sampler.GPU) bool { return g.UUID == d.UUID }) {
			continue // an instance, or a card that has been taken out
		}
		all = append(all, d.Index)
		if len(indices) == 0 || slices.Contains(indices, d.Index) {
			found = append(found, d)
		}
	}
	if len(all) == 0 {
		return nil, model.Unavailable.Errorf("the watcher has seen no GPU yet; `gpuwatch status` says why")
	}
	slices.Sort(all)
	for _, index := range indices {
		if !slices.Contains(all, index) {
			return nil, model.Refused.Errorf("there is no GPU %d; this host has %s", index, text.GPUs(all))
		}
	}
	slices.SortFunc(found, func(a, b *model.DeviceState) int { return cmp.Or(a.Index-b.Index, cmp.Compare(a.UUID, b.UUID)) })
	return found, nil
}
