package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const storedBookings = effect.Table[model.Booking]("bookings")

func (c *command) book() {
	r := model.BookRequest{GPUIDs: c.indices(), Users: strings.FieldsFunc(c.options["users"], isComma), Drain: c.has("drain")}
	r.GPUs = c.number("gpus", max(len(r.GPUIDs), 1))
	first := must(units.ParseTime(c.options["at"], c.now))
	for _, start := range must(units.Weekly(first, first.AddDate(0, 0, 7*(c.number("weeks", 1)-1)))) {
		span := model.Span{Start: start}
		if c.has("for") {
			span.End = start.Add(c.duration("for"))
		}
		r.Times = append(r.Times, span)
	}
	if !c.refused(r.Check()) {
		c.request(func(from core.From) core.Input { return core.Book{From: from, Request: r} }, func(reply effect.Reply) {
			for _, line := range reply.Lines[1:] { // the first is in the event
				c.printf("%s", line)
			}
		})
	}
}

func (c *command) cancelBooking() {
	c.request(func(from core.From) core.Input { return core.CancelBooking{From: from, ID: c.id()} }, nil)
}

func (c *command) listBookings() {
	bookings := c.state.Bookings()
	if len(bookings) == 0 {
		c.printf("no bookings")
	}
	for _, b := range bookings {
		c.printf("%d %s: %d [%s] %s, and %d more", b.ID, b.User, b.Count, text.Indices(b.GPUs), b.Format(c.now), len(b.Repeats))
	}
}

// A choice is what stood on a host when GPUs were chosen for a lease.
type choice struct {
	bookings []model.BookingView
	leases   []sampler.Lease
}

func (x *watcher) noteChoice(lease string) {
	unsaved := func(b model.BookingView) bool { return !storedBookings.Has(x.disk, effect.Number(b.ID)) }
	if bookings := slices.DeleteFunc(x.state.Bookings(), unsaved); len(bookings) > 0 {
		x.record.choices[x.id+lease] = choice{bookings, x.state.Leases()}
	}
}

// checkBookings holds each lease that has reached the disk against the bookings that
// there were when it was granted: it must have left each of them its GPUs.
func (x *watcher) checkBookings() {
	for id := range storedLeases.Keys(x.disk) {
		then, unchecked := x.record.choices[x.id+id]
		if !unchecked {
			continue
		}
		delete(x.record.choices, x.id+id)
		l := stored(x, storedLeases, id)
		lasts := model.Span{Start: l.Since, End: l.Since.Add(x.cfg.Queue.BookingMargin)}
		if l.Preemptible || !l.Renewed.IsZero() {
			lasts.End = l.Since.Add(1)
		} else if !l.Expires.IsZero() {
			lasts.End = l.Since.Add(max(1, l.Expires.Sub(x.now))) // its time began at some moment since
		}
		for _, b := range then.bookings {
			if b.Overlaps(lasts) && !admits(b, l.User.Name) {
				x.checkBooking(b, &l, then.leases)
			}
		}
	}
}

func admits(b model.BookingView, user string) bool {
	return !b.Drain && (user == b.User || slices.Contains(b.Users, user))
}

func (x *watcher) checkBooking(b model.BookingView, l *model.Lease, others []sampler.Lease) {
	lost := slices.Clone(l.GPUs)
	for _, other := range others {
		stays := other.Expires != nil && other.Expires.Sub(b.Start) > time.Second && other.Expires.Sub(l.Since) > time.Second
		if stays && !other.Preemptible && !other.Foreign && !l.Shared && !admits(b, string(other.User)) {
			lost = append(lost, other.GPUs...)
		}
	}
	slices.Sort(lost)
	onIt := slices.ContainsFunc(l.GPUs, func(gpu int) bool { return slices.Contains(b.GPUs, gpu) })
	if onIt || len(b.GPUs) == 0 && len(x.machine.cards)-len(slices.Compact(lost)) < b.Count {
		broken("a booking", "on %s, %s on %s runs into booking %d", x.id, l, text.GPUs(l.GPUs), b.ID)
	}
}
