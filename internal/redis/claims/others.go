package claims

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// grace is how long a claim that Redis lost is honoured without its watcher
	// putting it back, which a running one does within a second or two.
	grace = 15 * time.Second
	// longSilence ends a claim whose keepers cannot be judged from here.
	longSilence = 10 * heartbeat
	// strayMemory, in MiB, betrays a program that a container's process list omits.
	strayMemory = 200
)

// A hold is a claim of another watcher.
type hold struct {
	guard.Claim
	watcher string
	stamp   int64
}

// A holdKey names a hold for as long as its watcher stays silent.
type holdKey struct {
	watcher, lease string
	stamp          int64
}

func (h hold) key() holdKey { return holdKey{h.watcher, h.ID, h.stamp} }

func (h hold) excludes(c guard.Claim) bool {
	overlap := slices.ContainsFunc(h.UUIDs, func(uuid string) bool { return slices.Contains(c.UUIDs, uuid) })
	return overlap && (!h.Shared || !c.Shared)
}

// A lostRecord is one that Redis had, and has no longer.
type lostRecord struct {
	record
	// since is zero until a snapshot is taken with Redis answering.
	since time.Time
}

// others is what a watcher knows of the other watchers under its host name.
// Its clock is the time of the snapshots: without them nothing is judged.
type others struct {
	stored map[string]record
	lost   map[string]lostRecord
	// quiet says since when a hold has shown no sign of life.
	quiet map[holdKey]time.Time
	// now is nil while there is no fresh snapshot; indices outlasts that.
	now     *sampler.Snapshot
	indices map[string]int
}

// update takes in the records that Redis has now.
func (o *others) update(stored map[string]record) {
	for watcher, before := range o.stored {
		if stored[watcher].Stamp < before.Stamp && before.Stamp >= o.lost[watcher].Stamp {
			o.lost[watcher] = lostRecord{record: before}
		}
	}
	maps.DeleteFunc(o.lost, func(watcher string, l lostRecord) bool { return stored[watcher].Stamp >= l.Stamp })
	o.stored = stored
}

// observe takes in a snapshot. While Redis is away nobody can show a sign of
// life or put a claim back, so that time counts against nobody.
func (o *others) observe(now *sampler.Snapshot, away bool) {
	if o.now = now; now != nil {
		clear(o.indices)
		for _, gpu := range now.GPUs {
			o.indices[gpu.UUID] = gpu.Index
		}
	}
	counts := now != nil && !away

	for watcher, l := range o.lost {
		switch {
		case !counts:
			o.lost[watcher] = lostRecord{record: l.record}
		case l.since.IsZero():
			o.lost[watcher] = lostRecord{l.record, now.Time}
		case now.Time.Sub(l.since) > grace:
			delete(o.lost, watcher)
		}
	}

	quiet := map[holdKey]time.Time{}
	for _, h := range o.all() {
		if counts && o.lifeless(h) {
			quiet[h.key()] = cmp.Or(o.quiet[h.key()], now.Time)
		}
	}
	o.quiet = quiet
}

// lifeless reports whether nothing that can be seen from here speaks for a hold.
func (o *others) lifeless(h hold) bool {
	living := func(id proc.ID) bool { return id.Visible() && id.Alive() }
	inUse := func(uuid string) bool {
		gpu := o.gpu(uuid)
		if gpu == nil {
			return false
		}
		used, _ := gpu.MemoryUsed.Get()
		for _, p := range gpu.Processes {
			memory, _ := p.Memory.Get()
			used -= memory
		}
		return !foreign.Vacant(gpu) || used >= strayMemory
	}
	booked := h.Expires != nil && h.Expires.After(o.now.Time)
	return !booked && !slices.ContainsFunc(h.Keepers, living) && !slices.ContainsFunc(h.UUIDs, inUse)
}

// gpu returns nil without a fresh snapshot, and for a card that is not to be seen from here.
func (o *others) gpu(uuid string) *sampler.GPU {
	if index, ok := o.indices[uuid]; ok {
		return foreign.GPU(o.now, index)
	}
	return nil
}

// split parts a hold into what is over and what stands. It is never over on a
// card that is out of sight: that may be in another container, or in another
// machine with this one's name, where every process would look dead from here.
func (o *others) split(h hold) (over, stands hold) {
	var here []string
	over, stands = h, h
	over.UUIDs, stands.UUIDs = nil, nil
	for _, uuid := range h.UUIDs {
		if o.gpu(uuid) == nil {
			stands.UUIDs = append(stands.UUIDs, uuid)
		} else {
			here = append(here, uuid)
		}
	}
	since, quiet := o.quiet[h.key()]
	silent := quiet && o.now.Time.Sub(since) >= longSilence
	kept := func(uuid string) bool { return !foreign.Abandoned(h.Keepers, o.gpu(uuid)) }
	if !silent && slices.ContainsFunc(here, kept) {
		return over, h
	}
	over.UUIDs = here
	return over, stands
}

// all returns the stored holds and the lost ones, in a steady order.
func (o *others) all() []hold {
	var holds []hold
	for watcher, r := range o.stored {
		for _, c := range r.Claims {
			holds = append(holds, hold{c, watcher, r.Stamp})
		}
	}
	for watcher, l := range o.lost {
		for _, c := range l.Claims {
			same := func(stored guard.Claim) bool { return stored.ID == c.ID && slices.Equal(stored.UUIDs, c.UUIDs) }
			if !slices.ContainsFunc(o.stored[watcher].Claims, same) {
				holds = append(holds, hold{c, watcher, l.Stamp})
			}
		}
	}
	slices.SortFunc(holds, func(a, b hold) int { return cmp.Or(cmp.Compare(a.watcher, b.watcher), cmp.Compare(a.ID, b.ID)) })
	return holds
}

// standing returns what is left of all holds without the parts that are over.
func (o *others) standing() []hold {
	holds := o.all()
	for i, h := range holds {
		_, holds[i] = o.split(h)
	}
	return holds
}

// lease shows a hold with the indices that its GPUs have here.
func (o *others) lease(h hold, host string) sampler.Lease {
	var gpus []int
	for _, uuid := range h.UUIDs {
		if index, ok := o.indices[uuid]; ok {
			gpus = append(gpus, index)
		}
	}
	slices.Sort(gpus)
	return foreign.Lease(h.watcher, h.Claim, host, slices.Compact(gpus))
}
