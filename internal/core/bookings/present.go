package bookings

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// leasePrefix and a booking's id make the id of the lease that shows its unused GPUs.
const leasePrefix = "booking-"

// Follow takes what placement has allotted to a booking that has begun, and tells those
// whom it concerns. Nobody is told the same twice.
func (c *Calendar) Follow(a placement.Allotment, gpus []sampler.GPU) {
	b := c.find(a.Booking.ID)
	p := b.Present
	if cards := model.CardsOf(gpus, a.GPUs); len(b.Named) == 0 && !slices.Equal(cards, p.Cards) {
		p.Cards = cards
		c.save(b)
	}
	staying := slices.DeleteFunc(slices.Clone(a.Obstacles), func(o placement.Obstacle) bool { return o.Leaving() })
	c.warnUsers(b, staying)
	lacking := p.Count - len(a.GPUs)
	switch now := c.out.Now(); {
	case p.Ready && !p.Blocked:
		return
	case len(a.Obstacles) == 0 && lacking == 0:
		p.Ready, p.Blocked = true, false
		if !b.Drain {
			c.notify(about(b, event.BookingStarted, fmt.Sprintf("has begun: it has %s until %s", text.GPUs(a.GPUs), units.FormatTime(b.Times[0].End, now))))
		}
	case !p.Blocked && len(staying) > 0:
		p.Blocked = true
		c.notify(about(b, event.BookingBlocked, "has begun, but "+placement.Describe(staying, now)))
	case !p.Blocked && lacking > 0:
		p.Blocked = true
		c.notify(about(b, event.BookingBlocked, fmt.Sprintf("has begun, but this host has only %d of its %s", len(a.GPUs), text.Count(p.Count, "GPU"))))
	default:
		return
	}
	c.save(b)
}

// warnUsers tells each user whose work is in a booking's way.
func (c *Calendar) warnUsers(b *model.Booking, obstacles []placement.Obstacle) {
	for _, first := range obstacles {
		user := first.User()
		if user == "" || slices.Contains(b.Present.Warned, user) {
			continue
		}
		theirs := slices.DeleteFunc(slices.Clone(obstacles), func(o placement.Obstacle) bool { return o.User() != user })
		e := about(b, event.BookingIntruded, fmt.Sprintf("has begun, and %s. Nothing is stopped, but please make room", placement.Describe(theirs, c.out.Now())))
		e.User, e.GPUs = user, nil
		for _, o := range theirs {
			e.GPUs = append(e.GPUs, o.GPU)
		}
		if e.GPUs = slices.Compact(e.GPUs); first.Lease != nil && first.Lease.Job != nil {
			e.Job = *first.Lease.Job
		}
		c.notify(e)
		b.Present.Warned = append(b.Present.Warned, user)
		c.save(b)
	}
}

// Unused returns a lease for each booking under way, of its GPUs that nobody is on.
// That keeps them from looking free, and lets a rule treat them as it does an idle lease.
func (c *Calendar) Unused(s *sampler.Snapshot) (leases []sampler.Lease) {
	for _, b := range c.all {
		if b.Present == nil || b.Drain {
			continue
		}
		l := sampler.Lease{
			ID: fmt.Sprint(leasePrefix, b.ID), Booking: b.ID, User: sampler.Text(b.User.Name), Host: s.Host,
			Since: b.Times[0].Start, Expires: new(b.Times[0].End), Note: b.Note,
		}
		for i := range s.GPUs {
			gpu := &s.GPUs[i]
			used := s.Leased(gpu.Index) || slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool { return p.Outsider() })
			if !used && has(b, gpu.Index) {
				l.GPUs = append(l.GPUs, gpu.Index)
			}
		}
		if len(l.GPUs) > 0 {
			leases = append(leases, l)
		}
	}
	return leases
}

func has(b *model.Booking, gpu int) bool {
	return slices.ContainsFunc(b.Present.Cards, func(card model.Card) bool { return card.Index == gpu })
}

// OfLease returns the id of the booking whose unused GPUs a lease shows, if it is such a one.
func OfLease(lease string) (int64, bool) {
	number, ok := strings.CutPrefix(lease, leasePrefix)
	id, err := strconv.ParseInt(number, 10, 64)
	return id, ok && err == nil
}

// Drained returns why a drain under way keeps work off a GPU, if one does.
func (c *Calendar) Drained(gpu int) string {
	for _, b := range c.all {
		if !b.Drain || b.Present == nil || !has(b, gpu) {
			continue
		}
		reason := cmp.Or(b.Note, "by "+b.User.Name)
		if end := b.Times[0].End; !end.IsZero() {
			reason += ", until " + units.FormatTime(end, c.out.Now())
		}
		return reason
	}
	return ""
}

// Reap gives back GPUs of a booking for the rest of its present time.
func (c *Calendar) Reap(id int64, gpus []int, rule string) {
	b := c.find(id)
	if b == nil || b.Present == nil {
		return
	}
	e := about(b, event.LeaseReaped, fmt.Sprintf("gives back %s by rule %s", text.GPUs(gpus), rule))
	e.GPUs, e.Rule, e.Lease = gpus, rule, fmt.Sprint(leasePrefix, id)
	c.out.Raise(e)
	c.giveBack(b, gpus, "has given back all its GPUs", "")
}

// Undrain ends the drains under way on these GPUs, or with none named on all. It returns
// a line for each, and for each drain of them that is still to come.
func (c *Calendar) Undrain(gpus []int, by string) (lines []string) {
	for _, b := range c.all {
		_, cards := b.FirstCards()
		named := slices.DeleteFunc(model.Indices(cards), func(gpu int) bool { return len(gpus) > 0 && !slices.Contains(gpus, gpu) })
		switch {
		case !b.Drain || len(named) == 0:
		case b.Present == nil:
			lines = append(lines, fmt.Sprintf("%s still has %s; `gpuwatch book --cancel %d` cancels it", b, b.Describe(c.out.Now()), b.ID))
		default:
			how := fmt.Sprintf("was ended on %s by %s", text.GPUs(named), by)
			if lines = append(lines, b.String()+" "+how); len(named) < len(cards) {
				c.out.Raise(event.Event{Type: event.GPUUndrained, GPUs: named, User: by, By: by, Message: b.String() + " " + how})
			}
			c.giveBack(b, named, how, by)
		}
	}
	return lines
}

// giveBack takes GPUs from a booking's present time. how words its end, if none is left.
func (c *Calendar) giveBack(b *model.Booking, gpus []int, how, by string) {
	p := b.Present
	kept := slices.DeleteFunc(slices.Clone(p.Cards), func(card model.Card) bool { return slices.Contains(gpus, card.Index) })
	if p.Count -= len(p.Cards) - len(kept); p.Count == 0 {
		c.endTime(b, how, by)
		return
	}
	p.Cards = kept
	c.save(b)
}
