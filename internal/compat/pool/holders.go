package pool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/guard/foreign"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A holder is someone else who has a GPU of the pool: a watcher, or a process.
type holder struct {
	sampler.Lease
	keepers        []proc.ID
	watcher, claim string
	// dead marks a process that is known to be gone.
	dead bool
}

func (g *poolGuard) holders(s *state, index int) (holders []holder) {
	gpu := strconv.Itoa(index)
	if !s.isManaged(gpu) || s.isIdle(gpu) {
		return nil
	}
	if leases := s.leases(gpu); len(leases) > 0 {
		for _, l := range leases {
			if l.Watcher != g.watcher {
				lease := foreign.Lease(l.Watcher, l.Claim, g.host, []int{index})
				holders = append(holders, holder{Lease: lease, keepers: l.Claim.Keepers, watcher: l.Watcher, claim: l.Claim.ID})
			}
		}
		return holders
	}

	e := s.entries[gpu]
	h := holder{Lease: sampler.Lease{
		ID: "gpu" + gpu + "@pool", Host: g.host, GPUs: []int{index}, Note: "taken from the pool " + string(g.store.keys), Foreign: true,
	}}
	if since, err := time.ParseInLocation(timeLayout, e.time, time.Local); err == nil && foreign.Plausible(since) {
		h.Since = since
	}
	if id, named, alive := e.holder(); named && !s.isGivenToWaiter(gpu) {
		h.PID, h.User, h.keepers, h.dead = &id.PID, foreign.Owner(id), []proc.ID{id}, !alive
	}
	return []holder{h}
}

// indices returns the managed GPUs that are numbers, in order.
func (s *state) indices() (indices []int) {
	for _, gpu := range s.managed {
		if index, err := strconv.Atoi(gpu); err == nil && index >= 0 && strconv.Itoa(index) == gpu {
			indices = append(indices, index)
		}
	}
	slices.Sort(indices)
	return slices.Compact(indices)
}

// leases returns a copy of the watchers' leases on a GPU. The entry of a GPU
// that is idle or given to a waiter is one that the script has left behind.
func (s *state) leases(gpu string) []watcherLease {
	if s.isIdle(gpu) || s.isGivenToWaiter(gpu) {
		return nil
	}
	return slices.Clone(s.entries[gpu].info.Leases)
}

// lease makes these the leases on a GPU that is idle or has only leases. From
// one lease to the next it never passes through the idle list.
func (c *change) lease(gpu string, leases []watcherLease) {
	slices.SortFunc(leases, func(a, b watcherLease) int {
		return cmp.Or(cmp.Compare(a.Watcher, b.Watcher), cmp.Compare(a.Claim.ID, b.Claim.ID))
	})
	before := c.state.leases(gpu)
	have, _ := json.Marshal(before) // parseEntry has checked it
	want, _ := json.Marshal(leases) // take reports an error
	switch {
	case len(before)+len(leases) == 0, bytes.Equal(have, want):
	case len(leases) == 0:
		c.makeIdle(gpu)
		c.log("GPU %s released by gpuwatch.", gpu)
	default:
		c.take(gpu, holderInfo{Leases: leases})
		if len(before) == 0 {
			c.log("GPU %s acquired by gpuwatch.", gpu)
		}
	}
}
