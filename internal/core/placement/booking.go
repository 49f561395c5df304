package placement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// A Booking keeps GPUs for some users at one time. A weekly one is several.
type Booking struct {
	ID int64
	// Users has the owner first. A drain has none.
	Users []string
	model.Span
	Count int
	// GPUs are its own if Named. Otherwise they are those that it was last
	// allotted since it began, and it keeps them unless better ones are free.
	GPUs  []int
	Named bool
}

func (k *Booking) isDrain() bool { return len(k.Users) == 0 }

// admits reports whether there is a booking, and a user may use it.
func (k *Booking) admits(user string) bool { return k != nil && slices.Contains(k.Users, user) }

func (k *Booking) begun(now time.Time) bool { return !k.Start.After(now) }

// Name is what messages call it.
func (k *Booking) Name() string {
	if k.isDrain() {
		return fmt.Sprintf("drain %d", k.ID)
	}
	return fmt.Sprintf("%s's booking %d", text.Line(k.Users[0]), k.ID)
}

// state words what it does to a GPU: "booked from Thu 14:00".
func (k *Booking) state(now time.Time) string {
	state := "booked"
	if k.isDrain() {
		state = "drained"
	}
	switch {
	case !k.begun(now):
		return state + " from " + units.FormatTime(k.Start, now)
	case !k.End.IsZero():
		return state + " until " + units.FormatTime(k.End, now)
	}
	return state
}

// advice names it, and says what would fit before it.
func (k *Booking) advice(now time.Time) string {
	if left := k.Start.Sub(now).Truncate(time.Second); left > 0 {
		return fmt.Sprintf("%s; a job with --time under %s fits before it", k.Name(), units.FormatDuration(left))
	}
	return k.Name()
}

// presentBooking returns the one that has a GPU now, or nil. A drain comes first.
func (h *Host) presentBooking(gpu int) (present *Booking) {
	for i := range h.Bookings {
		k := &h.Bookings[i]
		if !k.begun(h.Now) {
			break
		}
		if slices.Contains(k.GPUs, gpu) && (present == nil || k.isDrain()) {
			present = k
		}
	}
	return present
}

// horizon is the time up to which a request that starts now must stay clear of bookings.
func (h *Host) horizon(need *model.Need) time.Time {
	if need.Preemptible {
		return h.Now
	}
	return h.Now.Add(cmp.Or(need.Time, h.Limits.BookingMargin))
}

// bookedFor returns, by GPU, the first booking of others that a user would run into by
// a time. Bookings by count keep out of the way as far as they can: of GPUs that serve
// them equally well, they take those for which wish is lowest.
func (p *planner) bookedFor(user string, until time.Time, wish func(*card) int) map[int]*Booking {
	var booked map[int]*Booking
	cost := func(k *Booking, c *card) int {
		if k.admits(user) {
			return -wish(c)
		}
		return wish(c)
	}
	for a := range p.allot(until, cost) {
		for _, o := range a.options {
			if booked == nil {
				booked = map[int]*Booking{}
			}
			if !a.admits(user) && booked[o.Index] == nil {
				booked[o.Index] = a.Booking
			}
		}
	}
	return booked
}

// barBooked keeps r off the cards on which it would run into a booking of others.
func (p *planner) barBooked(r *Request, fits []fit) {
	if len(p.Bookings) == 0 {
		return
	}
	booked := p.bookedFor(r.User, p.horizon(&r.Need), func(c *card) int {
		switch i := slices.IndexFunc(fits, func(f fit) bool { return f.Index == c.Index }); {
		case i >= 0 && fits[i].barrier == none:
			return 2
		case i >= 0 && fits[i].coming:
			return 1
		}
		return 0
	})
	for i, f := range fits {
		// To a launch rule, a GPU does not look idle while it is booked.
		if k := booked[f.Index]; k != nil && (f.barrier == none || f.coming || f.barrier == notOffered && k.begun(p.Now)) {
			fits[i].barrier, fits[i].coming, fits[i].runsInto = bookedForOther, false, k
		}
	}
}

// checkBookings returns an error if a lease would run into a booking of others by lasting until a time.
func (p *planner) checkBookings(l *model.Lease, until time.Time) error {
	if l.Preemptible || len(l.GPUs) == 0 || l.Expires.IsZero() || !until.After(l.Expires) {
		return nil
	}
	if p.Snapshot == nil && len(p.Bookings) > 0 && p.Bookings[0].Start.Before(until) {
		return fmt.Errorf("%s begins before then, and the GPUs cannot be read now", p.Bookings[0].Name())
	}
	booked := p.bookedFor(l.User.Name, until, func(c *card) int {
		return count(l.GPUs, func(gpu int) bool { return gpu == c.Index })
	})
	for _, gpu := range l.GPUs {
		if k := booked[gpu]; k != nil {
			return fmt.Errorf("GPU %d is %s (%s)", gpu, k.state(p.Now), k.Name())
		}
	}
	return nil
}

// ownedOrBooked counts a user's GPUs, with those that a booking of theirs keeps unused.
func (p *planner) ownedOrBooked(user string) float64 {
	return p.owned(user) + float64(count(p.cards, func(c *card) bool {
		return c.instance == nil && c.booking.admits(user) && c.booking.Users[0] == user && !c.leased()
	}))
}
