package placement

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// unforeseen is the wait for something that has no time limit.
const unforeseen = time.Duration(math.MaxInt64)

// A card is a GPU as a plan sees it at one point. It never changes: a grant or
// a hold makes a new one, so an explanation can keep the one that it was shown.
type card struct {
	*sampler.GPU
	// host has the verdicts on it. instance is nil for a whole card.
	host     *Host
	instance *Instance
	settling bool
	offered  Verdict
	// whyNotOffered and offeredIn are set only for an explanation.
	whyNotOffered string
	offeredIn     time.Duration
	leases        []*sampler.Lease
	// reserved is whether its one lease is a reservation that nothing uses yet.
	reserved bool
	// booking is the one under way that has it, if any.
	booking *Booking
	// outsider is the first process there without a lease.
	outsider *sampler.Process
	// room is the free memory less what leases have declared but not yet taken.
	// roomOnceFree is what there will be when the leases are gone. Both are NaN
	// if unknown.
	room, roomOnceFree float64
	// freeIn is when the last of its leases will have ended, and firmFor the last that does not give way.
	freeIn, firmFor time.Duration
	// emptied is set if it is looked at as it will be once its readings have caught up.
	emptied bool
	// heldFor is the waiting request that has the first claim on it, and that
	// is expected to start in heldIn.
	heldFor *Request
	heldIn  time.Duration
	// fillable is set if that request has to wait anyway, so preemptible jobs may use the card.
	fillable bool
}

func newCard(h *Host, gpu *sampler.GPU) *card {
	c := &card{GPU: gpu, host: h, settling: h.Settling[gpu.Index], offered: h.Offered[gpu.Index], booking: h.presentBooking(gpu.Index)}
	c.room = valueOr(gpu.MemoryFree, math.NaN())
	c.roomOnceFree = c.room + valueOr(gpu.MemoryUsed, 0)
	for i := range gpu.Processes {
		// A settling GPU's list may still show the holder that left.
		if p := &gpu.Processes[i]; p.Lease == "" && !c.settling {
			c.roomOnceFree -= valueOr(p.Memory, 0)
			if p.Outsider() && c.outsider == nil {
				c.outsider = p
			}
		}
	}
	for i := range h.Snapshot.Leases {
		if lease := &h.Snapshot.Leases[i]; slices.Contains(lease.GPUs, gpu.Index) {
			c.add(lease, h.Now)
		}
	}
	if len(c.leases) == 1 && h.Reserved[c.leases[0].ID] {
		_, used := c.measure(c.leases[0])
		c.reserved = !used
	}
	return c
}

func (c *card) add(lease *sampler.Lease, now time.Time) {
	c.leases = append(slices.Clip(c.leases), lease)
	if lease.Shared {
		measured, _ := c.measure(lease)
		c.room -= max(0, lease.Memory-measured)
	}
	left := unforeseen
	if lease.Expires != nil {
		left = lease.Expires.Sub(now)
	}
	if c.freeIn = max(c.freeIn, left); !givesWay(lease) {
		c.firmFor = max(c.firmFor, left)
	}
}

// measure returns the memory that a lease's processes are known to have here,
// and whether it has any process here.
func (c *card) measure(lease *sampler.Lease) (memory float64, used bool) {
	for i := range c.Processes {
		if p := &c.Processes[i]; p.Lease != "" && p.Lease == lease.ID {
			memory, used = memory+valueOr(p.Memory, 0), true
		}
	}
	return memory, used
}

// granted returns the card as it is once r has it.
func (c card) granted(r *Request, now time.Time) *card {
	if c.reserved {
		c.leases, c.reserved, c.freeIn, c.firmFor = nil, false, 0, 0
	}
	lease := &sampler.Lease{User: sampler.Text(r.User), Since: now, Shared: r.Need.Share, Memory: r.Need.Memory, Preemptible: r.Need.Preemptible}
	lease.Devices = []string{c.UUID}
	if r.ID > 0 {
		lease.Job = &r.ID
	}
	if r.Need.Time > 0 {
		lease.Expires = new(now.Add(r.Need.Time))
	}
	c.add(lease, now)
	return &c
}

// picked returns the card as one that a rule or a holder has named, whoever is on it.
func (c card) picked() *card {
	c.offered, c.outsider = Verdict{Now: true}, nil
	return &c
}

// held returns the card as it is once it is kept for r.
func (c card) held(r *Request, in time.Duration, fillable bool) *card {
	c.heldFor, c.heldIn, c.fillable = r, in, fillable
	return &c
}

func (c *card) usable() bool { return c.Unfit() == "" && c.Processes != nil }

func (c *card) leased() bool { return len(c.leases) > 0 }

func (c *card) leasedBy(user string) bool {
	return slices.ContainsFunc(c.leases, func(l *sampler.Lease) bool { return string(l.User) == user })
}

// joinable reports whether the card has leases, and one more may sit beside them.
func (c *card) joinable() bool {
	return c.leased() && c.Mode != sampler.Exclusive &&
		!slices.ContainsFunc(c.leases, func(l *sampler.Lease) bool { return !l.Shared })
}

// lendsFor reports whether a hold, if there is one, leaves time for a run of d.
func (c *card) lendsFor(d time.Duration) bool {
	return c.heldFor == nil || 0 < d && d <= c.heldIn && c.heldIn != unforeseen
}

// open reports whether any request at all could be given the card.
func (c *card) open() bool {
	return c.usable() && !c.settling && (c.lendsFor(1) || c.fillable) && (!c.leased() || c.reserved || c.joinable())
}

func valueOr(r sampler.Reading, fallback float64) float64 {
	if v, ok := r.Get(); ok {
		return v
	}
	return fallback
}
