package placement

import (
	"slices"
	"time"
)

// hold keeps every card that a refused request could use from later requests,
// if all that it lacks is the end of some leases. releases is how many cards
// must lose their leases before keep_free lets it start.
func (p *planner) hold(d *decision, releases int) {
	r := d.request
	var (
		wanted      []*card
		waits, ends []time.Duration
	)
	for _, f := range d.fits {
		if f.barrier == none || f.coming {
			wanted, waits = append(wanted, f.card), append(waits, f.wait(r, p.Now))
		}
	}
	occupied := func(c *card) bool { return c.leased() && c.Unfit() == "" && c.instance == nil && c.booking == nil }
	for _, c := range p.cards {
		if occupied(c) {
			ends = append(ends, c.freeFor(r, p.Now))
		}
	}
	if len(wanted) < r.Need.GPUs || len(ends) < releases {
		return
	}
	d.holds = count(d.fits, func(f fit) bool { return f.barrier == none && f.heldFor == nil })
	d.startsIn = max(nth(waits, r.Need.GPUs), nth(ends, releases))
	// If keep_free needs other cards to empty too, sharers must not keep them leased.
	needsOthers := releases > count(d.fits, func(f fit) bool { return f.coming && f.leased() })
	// If it lacks more than preemption can give it, preemptible jobs cost it no more than
	// their grace. Otherwise they must not take back the room that is being made.
	soon := func(f fit) bool { return f.barrier == none || f.coming && f.lendsTo(r) && f.yieldsTo(r, p.Now) }
	p.makingRoom = p.makingRoom || !r.Need.Preemptible && count(d.fits, soon) >= r.Need.GPUs
	fillable := !r.Need.Preemptible && !p.makingRoom
	for i, c := range p.cards {
		// The first hold on a card stands, and none outranks a reservation.
		claimed := c.heldFor != nil || c.reserved && !c.leasedBy(r.User)
		if !claimed && (slices.Contains(wanted, c) || needsOthers && occupied(c)) {
			p.cards[i] = c.held(r, d.startsIn, fillable)
		} else if c.fillable && p.makingRoom {
			p.cards[i] = c.held(c.heldFor, c.heldIn, false)
		}
	}
}

// nth returns the nth shortest of the waits, which it sorts; 0 if n is under 1.
func nth(waits []time.Duration, n int) time.Duration {
	if n < 1 {
		return 0
	}
	slices.Sort(waits)
	return waits[n-1]
}
