package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	// maxTries bounds the search for another time.
	maxTries = 200
	// maxNamed is how many obstacles a message names.
	maxNamed = 4
)

// Admit decides whether the times of one more booking can be met, along with all others.
// Only what is known to last into them is a reason to refuse. The error names that, and the
// nearest time that works. Otherwise Admit returns the first time's GPUs as they look now.
func Admit(h Host, times []Booking) (Allotment, error) {
	before := prospectOf(h, nil)
	after := prospectOf(h, times)
	hurt := after.worseThan(before)
	if len(hurt) == 0 || times[0].isDrain() {
		return after.first, nil
	}
	// It is the last to begin before the end of what it hurts.
	i := max(0, count(times, func(k Booking) bool { return k.Start.Before(hurt[0].End) })-1)
	k := &times[i]
	asked := text.Count(k.Count, "GPU")
	if k.Named {
		asked = text.GPUs(k.GPUs)
	}
	refusal := fmt.Sprintf("cannot book %s %s: %s", asked, k.Format(h.Now), Describe(newPlanner(&h).obstaclesTo(k), h.Now))
	for _, shift := range shifts(&h, times) {
		moved := slices.Clone(times)
		for i := range moved {
			moved[i].Start, moved[i].End = moved[i].Start.Add(shift), moved[i].End.Add(shift)
		}
		if len(prospectOf(h, moved).worseThan(before)) == 0 {
			return Allotment{}, fmt.Errorf("%s; the nearest time that works is %s", refusal, nameTime(moved[0].Start, h.Now))
		}
	}
	return Allotment{}, errors.New(refusal + "; no other time nearby works either")
}

// Displaced returns the bookings that would lack GPUs if there were this drain.
func Displaced(h Host, drain Booking) []Booking {
	return prospectOf(h, []Booking{drain}).worseThan(prospectOf(h, nil))
}

// nameTime words a time, and gives it as --at takes it.
func nameTime(t, now time.Time) string {
	return fmt.Sprintf("%s (--at '%s')", units.FormatTime(t, now), t.In(now.Location()).Format("2006-01-02 15:04"))
}

// Describe words some obstacles.
func Describe(obstacles []Obstacle, now time.Time) string {
	var clauses []string
	for i := range obstacles {
		if clause := obstacles[i].Describe(now); !slices.Contains(clauses, clause) {
			clauses = append(clauses, clause)
		}
	}
	if more := len(clauses) - maxNamed; more > 1 {
		clauses = append(clauses[:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(clauses, ", ")
}

// A prospect is how all bookings would fare if some were added.
type prospect struct {
	// first is the first of those added.
	first Allotment
	// short lists, in order, those that would lack GPUs.
	short []shortage
}

type shortage struct {
	Booking
	lacks int
}

func prospectOf(h Host, added []Booking) (p prospect) {
	if h.Bookings = slices.Concat(h.Bookings, added); len(h.Bookings) == 0 {
		return p
	}
	SortBookings(h.Bookings)
	last := h.Bookings[len(h.Bookings)-1].Start
	for a := range newPlanner(&h).allot(last.Add(1), noCost) {
		if len(added) > 0 && a.is(&added[0]) {
			p.first = a.export()
		}
		if lacks := a.Count - count(a.options, func(o option) bool { return o.worst < staying }); lacks > 0 && !a.isDrain() {
			p.short = append(p.short, shortage{*a.Booking, lacks})
		}
	}
	return p
}

// SortBookings puts them in the order that a Host needs.
func SortBookings(bookings []Booking) {
	slices.SortFunc(bookings, func(a, b Booking) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) })
}

func (k *Booking) is(other *Booking) bool { return k.ID == other.ID && k.Start.Equal(other.Start) }

// worseThan returns the bookings that lack more GPUs than they did before.
func (p prospect) worseThan(before prospect) (hurt []Booking) {
	for _, s := range p.short {
		if !slices.ContainsFunc(before.short, func(old shortage) bool { return old.is(&s.Booking) && old.lacks >= s.lacks }) {
			hurt = append(hurt, s.Booking)
		}
	}
	return hurt
}

// obstaclesTo returns the bookings and the leases that compete with k.
func (p *planner) obstaclesTo(k *Booking) (obstacles []Obstacle) {
	mayUse := func(gpu int) bool { return !k.Named || slices.Contains(k.GPUs, gpu) }
	byCount := false
	for i := range p.Bookings {
		if other := &p.Bookings[i]; other.Overlaps(k.Span) && (!other.Named || slices.ContainsFunc(other.GPUs, mayUse)) {
			obstacles, byCount = append(obstacles, Obstacle{Booking: other}), byCount || !other.Named
		}
	}
	for _, c := range p.cards {
		o := option{card: c}
		if c.instance == nil && (byCount || mayUse(c.Index)) { // what keeps another booking off a GPU may push it onto k's
			o.addWork(k, p.Now)
		}
		obstacles = append(obstacles, slices.DeleteFunc(o.obstacles, func(x Obstacle) bool { return x.severity != staying })...)
	}
	return obstacles
}

// shifts returns how far the times could move so that one of them just clears a booking
// or a lease, the shortest move first. After each, they begin at a full minute.
func shifts(h *Host, times []Booking) (moves []time.Duration) {
	first := times[0].Start
	add := func(by time.Duration) {
		start := first.Add(by)
		if by > 0 {
			start = start.Add(time.Minute - 1)
		}
		if start = start.Truncate(time.Minute); start.After(h.Now) {
			moves = append(moves, start.Sub(first))
		}
	}
	for _, k := range times {
		for _, other := range h.Bookings {
			if add(other.Start.Sub(k.End)); !other.End.IsZero() {
				add(other.End.Sub(k.Start))
			}
		}
	}
	for _, l := range h.Snapshot.Leases {
		if l.Expires != nil {
			add(l.Expires.Sub(first))
		}
	}
	slices.SortFunc(moves, func(a, b time.Duration) int { return cmp.Or(cmp.Compare(a.Abs(), b.Abs()), cmp.Compare(b, a)) })
	moves = slices.Compact(moves)
	return moves[:min(len(moves), maxTries)]
}
