package claims

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// lostClaimTimeout is how long a claim still counts after Redis has lost it.
	// A running watcher writes it again within a second or two.
	lostClaimTimeout = 15 * time.Second
	// silenceTimeout ends a claim whose processes cannot be checked from here.
	silenceTimeout = 10 * heartbeat
	// hiddenProgramMemory, in MiB, is how much memory without a listed process
	// shows that a program in another container uses the GPU.
	hiddenProgramMemory = 200
)

// An otherClaim is a claim of another watcher.
type otherClaim struct {
	guard.Claim
	watcher string
	stamp   int64
}

// A claimKey identifies a claim until its watcher writes again.
type claimKey struct {
	watcher, lease string
	stamp          int64
}

func (h otherClaim) key() claimKey { return claimKey{h.watcher, h.ID, h.stamp} }

func (h otherClaim) conflictsWith(c guard.Claim) bool {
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
// Its clock is the time of the snapshots: without them no claim ends.
type others struct {
	stored map[string]record
	lost   map[string]lostRecord
	// keepLost has a lost record count for as long as a stored one would.
	keepLost bool
	// silentSince says since when a claim has shown no sign of life.
	silentSince map[claimKey]time.Time
	// now is nil while there is no fresh snapshot; indices is kept meanwhile.
	now     *sampler.Snapshot
	indices map[string]int
}

// update stores the records that Redis has now.
func (o *others) update(stored map[string]record) {
	for watcher, before := range o.stored {
		if stored[watcher].Stamp < before.Stamp && before.Stamp >= o.lost[watcher].Stamp {
			o.lost[watcher] = lostRecord{record: before}
		}
	}
	maps.DeleteFunc(o.lost, func(watcher string, l lostRecord) bool { return stored[watcher].Stamp >= l.Stamp })
	o.stored = stored
}

// observe stores a snapshot. While Redis is down no watcher can write, so the
// timeouts start again.
func (o *others) observe(now *sampler.Snapshot, redisDown bool) {
	if o.now = now; now != nil {
		clear(o.indices)
		for _, gpu := range now.GPUs {
			o.indices[gpu.UUID] = gpu.Index
			for _, in := range gpu.Instances {
				o.indices[in.UUID] = gpu.Index
			}
		}
	}
	counts := now != nil && !redisDown

	for watcher, l := range o.lost {
		switch {
		case !counts:
			o.lost[watcher] = lostRecord{record: l.record}
		case l.since.IsZero():
			o.lost[watcher] = lostRecord{l.record, now.Time}
		case now.Time.Sub(l.since) > lostClaimTimeout && (!o.keepLost || o.ended(watcher, l.record)):
			delete(o.lost, watcher)
		}
	}

	silentSince := map[claimKey]time.Time{}
	for _, h := range o.all() {
		if counts && o.seemsDead(h) {
			silentSince[h.key()] = cmp.Or(o.silentSince[h.key()], now.Time)
		}
	}
	o.silentSince = silentSince
}

// seemsDead reports whether a claim has no time left, no living process and
// no GPU in use, as far as can be seen from here.
func (o *others) seemsDead(h otherClaim) bool {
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
		return !foreign.Vacant(gpu) || used >= hiddenProgramMemory
	}
	booked := h.Expires != nil && h.Expires.After(o.now.Time)
	return !booked && !slices.ContainsFunc(h.Keepers, living) && !slices.ContainsFunc(h.UUIDs, inUse)
}

// gpu returns nil without a fresh snapshot, and for a GPU that cannot be seen from here.
func (o *others) gpu(uuid string) *sampler.GPU {
	if view, ok := mig.Find(o.now, uuid); ok {
		return view.GPU()
	}
	if index, ok := o.indices[uuid]; ok {
		return foreign.GPU(o.now, index)
	}
	return nil
}

// split divides a claim into the part that has ended and the rest. It never ends
// on a GPU that cannot be seen: that may be in another container, or in another
// machine with this one's name, where every process would look dead from here.
func (o *others) split(h otherClaim) (ended, remaining otherClaim) {
	var here []string
	ended, remaining = h, h
	ended.UUIDs, remaining.UUIDs = nil, nil
	for _, uuid := range h.UUIDs {
		if o.gpu(uuid) == nil {
			remaining.UUIDs = append(remaining.UUIDs, uuid)
		} else {
			here = append(here, uuid)
		}
	}
	since, ok := o.silentSince[h.key()]
	silent := ok && o.now.Time.Sub(since) >= silenceTimeout
	kept := func(uuid string) bool { return !foreign.Abandoned(h.Keepers, o.gpu(uuid)) }
	if !silent && slices.ContainsFunc(here, kept) {
		return ended, h
	}
	ended.UUIDs = here
	return ended, remaining
}

// ended reports whether nothing remains of a record's claims.
func (o *others) ended(watcher string, r record) bool {
	return !slices.ContainsFunc(r.Claims, func(c guard.Claim) bool {
		_, remaining := o.split(otherClaim{c, watcher, r.Stamp})
		return len(remaining.UUIDs) > 0
	})
}

// all returns the stored claims and the lost ones, sorted.
func (o *others) all() []otherClaim {
	var list []otherClaim
	for watcher, r := range o.stored {
		for _, c := range r.Claims {
			list = append(list, otherClaim{c, watcher, r.Stamp})
		}
	}
	for watcher, l := range o.lost {
		for _, c := range l.Claims {
			same := func(stored guard.Claim) bool { return stored.ID == c.ID && slices.Equal(stored.UUIDs, c.UUIDs) }
			if !slices.ContainsFunc(o.stored[watcher].Claims, same) {
				list = append(list, otherClaim{c, watcher, l.Stamp})
			}
		}
	}
	slices.SortFunc(list, func(a, b otherClaim) int { return cmp.Or(cmp.Compare(a.watcher, b.watcher), cmp.Compare(a.ID, b.ID)) })
	return list
}

// active returns all claims without the parts that have ended.
func (o *others) active() []otherClaim {
	list := o.all()
	for i, h := range list {
		_, list[i] = o.split(h)
	}
	return list
}

// lease returns a claim with the indices that its GPUs have here.
func (o *others) lease(h otherClaim, host string) sampler.Lease {
	var gpus []int
	for _, uuid := range h.UUIDs {
		if index, ok := o.indices[uuid]; ok {
			gpus = append(gpus, index)
		}
	}
	slices.Sort(gpus)
	return foreign.Lease(h.watcher, h.Claim, host, slices.Compact(gpus))
}
