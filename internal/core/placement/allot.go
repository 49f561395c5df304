package placement

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A lease's time counts from its confirmation, which comes up to this long after its grant.
const confirmDelay = time.Second

// An Allotment is the GPUs that a booking has, and what is in its way on them.
type Allotment struct {
	Booking *Booking
	// GPUs may be fewer than the booking's count.
	GPUs      []int
	Obstacles []Obstacle
}

// An Obstacle is in a booking's way on one GPU.
type Obstacle struct {
	GPU int
	// At most one of these is set. With none, the GPU is out of service.
	Lease   *sampler.Lease
	Process *sampler.Process
	Booking *Booking

	severity severity
	unfit    string
}

// A severity ranks obstacles, from the least harmful.
type severity int

const (
	harmless severity = iota
	leaving           // it is about to end, or to give way
	endless           // nobody knows when it ends
	outOfService
	staying // it is known to last into the booking
	taken   // another booking has the GPU
)

// Leaving reports whether it will go by itself, or once it is asked to give way.
func (o *Obstacle) Leaving() bool { return o.severity == leaving }

// User returns whose work it is, if that is known.
func (o *Obstacle) User() string {
	switch {
	case o.Lease != nil:
		return string(o.Lease.User)
	case o.Process != nil:
		return string(o.Process.User)
	}
	return ""
}

// Describe words it as a clause: "bob's job 7 has GPU 2 until 15:30".
func (o *Obstacle) Describe(now time.Time) string {
	who := cmp.Or(o.User(), "someone")
	var s string
	switch l, p := o.Lease, o.Process; {
	case l != nil:
		what, end := "lease", "with no time limit"
		if l.Job != nil {
			what = fmt.Sprintf("job %d", *l.Job)
		}
		if l.Expires != nil {
			end = "until " + units.FormatTime(*l.Expires, now)
		}
		s = fmt.Sprintf("%s's %s has GPU %d %s", who, what, o.GPU, end)
	case p != nil:
		s = fmt.Sprintf("%s's %s (PID %d) uses GPU %d outside the queue", who, cmp.Or(p.Command, "program"), p.PID, o.GPU)
	case o.Booking != nil:
		s = o.Booking.describe(now)
	default:
		s = fmt.Sprintf("GPU %d is out of service (%s)", o.GPU, o.unfit)
	}
	return text.Line(s)
}

func (k *Booking) describe(now time.Time) string {
	gpus := text.Count(k.Count, "GPU")
	if len(k.GPUs) == k.Count {
		gpus = text.GPUs(k.GPUs)
	}
	return fmt.Sprintf("%s has %s %s", k.Name(), gpus, k.Format(now))
}

// An option is a card as it stands to one booking.
type option struct {
	*card
	obstacles []Obstacle
	worst     severity
	// inUse is set if one of the booking's users will be on it.
	inUse bool
	// needed is when a later booking wants it by name, if that bears on others by count.
	needed time.Time
}

type allotment struct {
	*Booking
	options []option
}

// Allot returns the GPUs of each booking that has begun.
func Allot(h Host) (present []Allotment) {
	for a := range newPlanner(&h).allot(h.Now, noCost) {
		present = append(present, a.export())
	}
	return present
}

// AllotAhead returns the GPUs that every booking is likely to get. One by count takes
// those that are free last, for requests will have taken the others.
func AllotAhead(h Host) (all []Allotment) {
	if len(h.Bookings) == 0 {
		return nil
	}
	lastStart := h.Bookings[len(h.Bookings)-1].Start
	for a := range newPlanner(&h).allot(lastStart.Add(1), func(_ *Booking, c *card) int { return -int(c.freeIn / time.Second) }) {
		all = append(all, a.export())
	}
	return all
}

func noCost(*Booking, *card) int { return 0 }

func (a allotment) export() Allotment {
	out := Allotment{Booking: a.Booking}
	slices.SortFunc(a.options, func(x, y option) int { return cmp.Compare(x.Index, y.Index) })
	for _, o := range a.options {
		out.GPUs, out.Obstacles = append(out.GPUs, o.Index), append(out.Obstacles, o.obstacles...)
	}
	return out
}

// allot chooses the cards of the bookings that have begun, or begin before a time.
// Nothing is kept of the choice until a booking begins: each plan makes it anew.
func (p *planner) allot(until time.Time, cost func(*Booking, *card) int) iter.Seq[allotment] {
	return func(yield func(allotment) bool) {
		var earlier []allotment
		for i := range p.Bookings {
			k := &p.Bookings[i]
			if !k.begun(p.Now) && !k.Start.Before(until) {
				return
			}
			earlier = slices.DeleteFunc(earlier, func(a allotment) bool { return !a.Overlaps(k.Span) })
			options := p.options(k, earlier, p.Bookings[i+1:])
			slices.SortFunc(options, func(x, y option) int {
				return cmp.Or(
					cmp.Compare(x.worst, y.worst),
					model.TrueFirst(slices.Contains(k.GPUs, x.Index), slices.Contains(k.GPUs, y.Index)),
					model.TrueFirst(x.inUse, y.inUse),
					model.TrueFirst(x.offered.inProspect(), y.offered.inProspect()),
					model.TrueFirst(!x.needed.IsZero(), !y.needed.IsZero()), x.needed.Compare(y.needed),
					cmp.Compare(cost(k, x.card), cost(k, y.card)),
					// Other requests are served from the front.
					cmp.Compare(p.Limits.rank(y.Index), p.Limits.rank(x.Index)), cmp.Compare(y.Index, x.Index),
				)
			})
			a := allotment{k, options[:min(k.Count, len(options))]}
			if earlier = append(earlier, a); !yield(a) {
				return
			}
		}
	}
}

// options returns the cards that k may have, given the bookings before and after it.
func (p *planner) options(k *Booking, earlier []allotment, later []Booking) (options []option) {
	for _, c := range p.cards {
		// A booking is of whole cards. Only a drain takes a split one, and its instances with it.
		if c.instance != nil || len(c.Instances) > 0 && !k.isDrain() || k.Named && !slices.Contains(k.GPUs, c.Index) {
			continue
		}
		o := option{card: c}
		o.addWork(k, p.Now)
		if !k.isDrain() {
			o.addBookings(k, earlier, later)
		}
		if o.worst != taken {
			options = append(options, o)
		}
	}
	return options
}

func (o *option) add(s severity, obstacle Obstacle) {
	obstacle.GPU, obstacle.severity = o.Index, s
	o.obstacles, o.worst = append(o.obstacles, obstacle), max(o.worst, s)
}

// addWork adds the leases and processes that may be there when k begins.
func (o *option) addWork(k *Booking, now time.Time) {
	begun, start := k.begun(now), k.Start
	if begun {
		start = now
	}
	for _, l := range o.leases {
		ends := l.Expires != nil && !l.Expires.After(start.Add(confirmDelay))
		switch {
		case k.admits(string(l.User)):
			o.inUse = o.inUse || begun || !ends
		case ends || givesWay(l):
			if begun {
				o.add(leaving, Obstacle{Lease: l})
			}
		case l.Expires == nil:
			o.add(endless, Obstacle{Lease: l})
		default:
			o.add(staying, Obstacle{Lease: l})
		}
	}
	for i := range o.Processes {
		switch p := &o.Processes[i]; {
		case !p.Outsider() || o.settling:
		case k.admits(string(p.User)):
			o.inUse = true
		default:
			o.add(endless, Obstacle{Process: p})
		}
	}
	if !o.usable() && !k.isDrain() {
		o.add(outOfService, Obstacle{unfit: cmp.Or(o.Unfit(), "its process list is unknown")})
	}
}

// addBookings adds the other bookings that have the card. One that only a drain
// has may be of use before or after that.
func (o *option) addBookings(k *Booking, earlier []allotment, later []Booking) {
	add := func(other *Booking) {
		if other.isDrain() {
			o.add(staying, Obstacle{Booking: other})
		} else {
			o.add(taken, Obstacle{Booking: other})
		}
	}
	for _, a := range earlier {
		if slices.ContainsFunc(a.options, func(has option) bool { return has.card == o.card }) {
			add(a.Booking)
		}
	}
	// A card that is soon wanted by name is of no use to a booking that lasts beyond
	// that, so k takes it, and leaves the others to those that follow without a gap.
	chain := k.Span
	for i := 0; i < len(later) && chain.Overlaps(later[i].Span); i++ {
		other := &later[i]
		switch has := slices.Contains(other.GPUs, o.Index); {
		case has && k.Overlaps(other.Span):
			add(other)
		case has && o.needed.IsZero():
			o.needed = other.Start
		case !other.Named && other.End.After(chain.End):
			chain.End = other.End
		}
	}
}
