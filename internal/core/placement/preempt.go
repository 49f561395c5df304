package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Preemption is a lease that must give way, so that a request can start.
type Preemption struct {
	Lease string
	For   int64
}

// Preempt returns the preemptible leases that stand between waiting requests and their
// start: for each request the fewest and then the youngest, and none unless it can then
// start. leaving marks, by id, the leases that are giving way already. Only a request
// that passes may has room made for it.
func (q *Queue) Preempt(h Host, leaving map[string]bool, may func(id int64) bool) (preemptions []Preemption) {
	if h.Snapshot == nil {
		return nil
	}
	var running, going []*sampler.Lease
	for i := range h.Snapshot.Leases {
		if l := &h.Snapshot.Leases[i]; leaving[l.ID] {
			going = append(going, l)
		} else if givesWay(l) {
			running = append(running, l)
		}
	}
	slices.Reverse(running) // of those granted at one instant, the last
	slices.SortStableFunc(running, func(a, b *sampler.Lease) int { return b.Since.Compare(a.Since) })

	p := newPlanner(&h).without(going)
	q.withGPUs.walk(p.use, func(e *entry) step {
		if e.Need.Preemptible || len(running) == 0 {
			return stop
		}
		if may(e.ID) {
			victims := p.victims(e.Request, running)
			for _, l := range victims {
				preemptions = append(preemptions, Preemption{l.ID, e.ID})
			}
			p = p.without(victims)
			running = slices.DeleteFunc(running, func(l *sampler.Lease) bool { return slices.Contains(victims, l) })
		}
		if p.decide(e.Request).cause != granted {
			return skipLine
		}
		return served
	})
	return preemptions
}

// victims picks from the candidates, which have the youngest first.
func (p *planner) victims(r *Request, candidates []*sampler.Lease) (best []*sampler.Lease) {
	fitsWithout := func(gone []*sampler.Lease) bool { return p.without(gone).decide(r).cause == granted }
	if fitsWithout(nil) || !fitsWithout(candidates) {
		return nil
	}
	// One large job may do for several young ones. So each round lets size count
	// before age, up to one more GPU than in the round before.
	for size := 1; size <= r.Need.GPUs && len(best) != 1; size++ {
		order := slices.SortedStableFunc(slices.Values(candidates), func(x, y *sampler.Lease) int {
			return cmp.Compare(min(len(y.GPUs), size), min(len(x.GPUs), size))
		})
		if found := needed(order, fitsWithout); best == nil || len(found) < len(best) {
			best = found
		}
	}
	return best
}

// needed removes leases in order until that is enough, and then puts back those that
// were not needed. To remove them all must be enough.
func needed(order []*sampler.Lease, enough func(gone []*sampler.Lease) bool) []*sampler.Lease {
	n := 1
	for !enough(order[:n]) {
		n++
	}
	gone := order[:n]
	for i := n - 2; i >= 0; i-- {
		if fewer := slices.Concat(gone[:i], gone[i+1:]); enough(fewer) {
			gone = fewer
		}
	}
	return gone
}

// without returns a copy of the planner as it will be once some leases have ended, and
// the readings of the empty cards have caught up.
func (p *planner) without(gone []*sampler.Lease) *planner {
	after := *p
	after.cards, after.started = make([]*card, len(p.cards)), maps.Clone(p.started)
	for i, c := range p.cards {
		after.cards[i] = c.without(gone, p.Now)
	}
	return &after
}

func (c card) without(gone []*sampler.Lease, now time.Time) *card {
	leases := c.leases
	c.leases, c.freeIn, c.firmFor = nil, 0, 0
	for _, l := range leases {
		measured, _ := c.measure(l)
		if l.Shared {
			c.room += max(0, l.Memory-measured)
		}
		if slices.Contains(gone, l) {
			c.room += measured
		} else {
			c.add(l, now)
		}
	}
	if !c.leased() {
		if len(leases) > 0 || c.settling || !c.offered.Now {
			c.room = max(c.room, c.roomOnceFree)
		}
		c.offered.Now = c.offered.inProspect() || c.outsider == nil && (c.settling || c.offered.Windowed)
		c.emptied = true
	}
	c.settling = false
	return &c
}

// givesWay reports whether this watcher can make a lease end.
func givesWay(l *sampler.Lease) bool { return l.Preemptible && !l.Foreign }

// yieldsTo reports whether the card's leases leave room for r, once those have gone that give way.
func (c *card) yieldsTo(r *Request, now time.Time) bool {
	if !slices.ContainsFunc(c.leases, givesWay) {
		return !c.leased()
	}
	rest := c.without(slices.DeleteFunc(slices.Clone(c.leases), func(l *sampler.Lease) bool { return !givesWay(l) }), now)
	return !rest.leased() || barrierOf(rest, r, Verdict{Now: true}) == none
}

// holdOwn lets a sharer that is over its quota hold GPUs, if it would not be on those of its
// user where preemption makes room for it. Else the jobs that gave way would come straight back.
func (p *planner) holdOwn(d *decision, toOwn int) {
	r := d.request
	own := count(d.fits, func(f fit) bool { return f.barrier == sharedFull && f.ownedBy(r.User) && f.yieldsTo(r, p.Now) })
	if full, _ := p.fullQuota(d.limits.QuotasFor(r.Need), float64(toOwn-own)); full == nil {
		p.hold(d, 0)
	}
}

// ownedBy reports whether the card counts against a user's quota.
func (c *card) ownedBy(user string) bool {
	return slices.ContainsFunc(c.leases, func(l *sampler.Lease) bool { return string(l.User) == user && !givesWay(l) && c.isOf(l) })
}

// freeFor is when the last of the leases will have ended that r has to wait for.
func (c *card) freeFor(r *Request, now time.Time) time.Duration {
	switch {
	case r.Need.Preemptible:
		return c.freeIn
	case c.yieldsTo(r, now):
		return 0
	}
	return c.firmFor
}

// lendsTo reports whether a hold, if there is one, lets r have the card meanwhile.
func (c *card) lendsTo(r *Request) bool {
	if r.Need.Preemptible && c.heldFor != nil && !c.heldFor.Need.Preemptible {
		return c.fillable
	}
	return c.lendsFor(r.Need.Time)
}
