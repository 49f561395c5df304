// Package bookings owns the GPUs that are kept for a later time: for some users, or in
// a drain for nobody. Package placement decides what they allow, and which GPUs a
// booking by count gets.
package bookings

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const table = effect.Table[model.Booking]("bookings") // by the Number of an id

// A Calendar holds the bookings that are not over.
type Calendar struct {
	out *effect.Buffer
	// all is in the order of their ids.
	all []*model.Booking
	// times and next follow from all.
	times []placement.Booking
	next  time.Time

	notices []event.Event
	changed bool
}

// Load returns the stored bookings.
func Load(out *effect.Buffer, stored effect.Stored) (*Calendar, error) {
	c := &Calendar{out: out}
	err := table.Each(stored, func(b model.Booking) {
		if len(b.Times) > 0 {
			c.all = append(c.all, &b)
		}
	})
	c.index()
	return c, err
}

func (c *Calendar) index() {
	c.times, c.next = nil, time.Time{}
	for _, b := range c.all {
		c.times = append(c.times, TimesOf(b)...)
		if b.Present == nil {
			c.next = effect.Earliest(c.next, b.Times[0].Start)
		}
		c.next = effect.Earliest(c.next, b.Times[0].End)
	}
	placement.SortBookings(c.times)
}

// save stores a booking, or removes one that has no time left.
func (c *Calendar) save(b *model.Booking) {
	if len(b.Times) > 0 {
		table.Put(c.out, effect.Number(b.ID), *b)
	} else {
		table.Delete(c.out, effect.Number(b.ID))
		// A new list, for a loop may be going through the old one.
		c.all = slices.DeleteFunc(slices.Clone(c.all), func(other *model.Booking) bool { return other == b })
	}
	c.index()
	c.changed = true
}

// TimesOf returns each of a booking's times, as placement takes them.
func TimesOf(b *model.Booking) []placement.Booking {
	k := placement.Booking{ID: b.ID, Count: b.Count, GPUs: model.Indices(b.Named), Named: len(b.Named) > 0}
	if !b.Drain {
		k.Users = append([]string{b.User.Name}, b.Users...)
	}
	times := make([]placement.Booking, len(b.Times))
	for i, span := range b.Times {
		times[i], times[i].Span = k, span
	}
	if p := b.Present; p != nil {
		times[0].Count, times[0].GPUs = p.Count, model.Indices(p.Cards)
	}
	return times
}

// Times returns those of all bookings, the earliest first. The caller must not change them.
func (c *Calendar) Times() []placement.Booking { return c.times }

// Begun reports whether any booking is under way.
func (c *Calendar) Begun() bool { return len(c.times) > 0 && c.out.Due(c.times[0].Start) }

func (c *Calendar) find(id int64) *model.Booking {
	if i := slices.IndexFunc(c.all, func(b *model.Booking) bool { return b.ID == id }); i >= 0 {
		return c.all[i]
	}
	return nil
}

// Owner returns whose a booking is, if there is one with this id.
func (c *Calendar) Owner(id int64) (model.User, bool) {
	if b := c.find(id); b != nil {
		return b.User, true
	}
	return model.User{}, false
}

// LastID returns the highest id in use, or zero.
func (c *Calendar) LastID() int64 {
	if len(c.all) == 0 {
		return 0
	}
	return c.all[len(c.all)-1].ID
}

// Add takes in a booking that placement has admitted. Its id must be above LastID.
func (c *Calendar) Add(b model.Booking) {
	c.all = append(c.all, &b)
	c.save(&b)
	e := about(&b, event.BookingAdded, "has "+b.Describe(c.out.Now()))
	e.By = b.User.Name
	c.out.Raise(e)
}

// Cancel removes a booking with all its times.
func (c *Calendar) Cancel(id int64, by string) {
	b := c.find(id)
	e := about(b, event.BookingEnded, "was cancelled by "+by)
	if e.By = by; by == b.User.Name {
		c.out.Raise(e)
	} else {
		c.notify(e)
	}
	b.Times, b.Present = nil, nil
	c.save(b)
}

// Displace tells a booking's owner that a drain takes GPUs from one of its times.
func (c *Calendar) Displace(k placement.Booking, drain *model.Booking) {
	now := c.out.Now()
	c.notify(about(c.find(k.ID), event.BookingBlocked, fmt.Sprintf("will lack GPUs %s: %s has %s", k.Format(now), drain, drain.Describe(now))))
}

// about returns an event whose message begins with the booking's name.
func about(b *model.Booking, typ event.Type, what string) event.Event {
	_, cards := b.FirstCards()
	return event.Event{Type: typ, User: b.User.Name, GPUs: model.Indices(cards), Message: b.String() + " " + what}
}

// notify raises an event that its user is to be sent.
func (c *Calendar) notify(e event.Event) { c.notices = append(c.notices, c.out.Raise(e)) }

// TakeNotices returns the events since the last call that their users are to be sent.
func (c *Calendar) TakeNotices() []event.Event { return effect.Take(&c.notices) }

// TakeChanged reports whether a booking has changed since the last call.
func (c *Calendar) TakeChanged() bool {
	changed := c.changed
	c.changed = false
	return changed
}

// Next returns when Tick is due, or zero for never.
func (c *Calendar) Next() time.Time { return c.next }

// Tick ends the times that are over, and begins those that have come.
func (c *Calendar) Tick() {
	if !c.out.Due(c.next) {
		return
	}
	for _, b := range c.all {
		for len(b.Times) > 0 && c.out.Due(b.Times[0].End) {
			c.endTime(b, "has ended", "")
		}
		if len(b.Times) > 0 && b.Present == nil && c.out.Due(b.Times[0].Start) {
			b.Present = &model.BookingState{Count: b.Count, Cards: slices.Clone(b.Named)}
			c.moveAside(b.Named)
			c.save(b)
			if b.Drain {
				c.out.Raise(about(b, event.GPUDrained, "has begun: it has "+b.Describe(c.out.Now())))
			}
		}
	}
}

// moveAside takes cards from the bookings by count, which get others with the next sample.
func (c *Calendar) moveAside(cards []model.Card) {
	wanted := func(card model.Card) bool { return slices.Contains(cards, card) }
	for _, b := range c.all {
		if len(b.Named) == 0 && b.Present != nil && slices.ContainsFunc(b.Present.Cards, wanted) {
			b.Present.Cards = slices.DeleteFunc(slices.Clone(b.Present.Cards), wanted)
			c.save(b)
		}
	}
}

// endTime ends the first time. by is who asked for that, if a person did.
func (c *Calendar) endTime(b *model.Booking, how, by string) {
	typ := event.BookingEnded
	if b.Drain {
		typ = event.GPUUndrained
	}
	if len(b.Times) > 1 {
		how += "; it comes again at " + units.FormatTime(b.Times[1].Start, c.out.Now())
	}
	e := about(b, typ, how)
	e.By = by
	c.out.Raise(e)
	b.Times, b.Present = b.Times[1:], nil
	c.save(b)
}

// Reindex follows GPUs that the driver has numbered anew.
func (c *Calendar) Reindex(gpus []sampler.GPU) {
	for _, b := range c.all {
		moved := reindex(b.Named, gpus)
		if b.Present != nil && reindex(b.Present.Cards, gpus) || moved {
			c.save(b)
		}
	}
}

func reindex(cards []model.Card, gpus []sampler.GPU) (moved bool) {
	for i, card := range cards {
		if k := slices.IndexFunc(gpus, func(g sampler.GPU) bool { return g.UUID == card.UUID }); k >= 0 && gpus[k].Index != card.Index {
			cards[i].Index, moved = gpus[k].Index, true
		}
	}
	return moved
}

// Views returns the bookings, the earliest first.
func (c *Calendar) Views(host string) []model.BookingView {
	views := make([]model.BookingView, len(c.all))
	for i, b := range c.all {
		count, cards := b.FirstCards()
		views[i] = model.BookingView{
			ID: b.ID, Host: host, User: b.User.Name, Users: append([]string{}, b.Users...), Drain: b.Drain, Note: b.Note,
			Count: count, GPUs: model.Indices(cards), Span: b.Times[0], Repeats: append([]model.Span{}, b.Times[1:]...),
		}
	}
	slices.SortStableFunc(views, func(a, b model.BookingView) int { return a.Start.Compare(b.Start) })
	return views
}

// Check returns an error if a booking has too many GPUs, or one that another has too.
func (c *Calendar) Check() error {
	has := map[string]*model.Booking{}
	for _, b := range c.all {
		if b.Present == nil || b.Drain {
			continue
		}
		if len(b.Present.Cards) > b.Present.Count {
			return fmt.Errorf("%s has more GPUs than it asked for", b)
		}
		for _, card := range b.Present.Cards {
			if other := has[card.UUID]; other != nil {
				return fmt.Errorf("%s and %s both have %s", other, b, card.UUID)
			}
			has[card.UUID] = b
		}
	}
	return nil
}
