// Package bookings owns the GPUs that are kept for a later time: for some users, or in
// a drain for nobody. Package placement decides what they allow, and which GPUs a
// booking by count gets.
package bookings

import (
	"cmp"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const table = effect.Table[model.Booking]("bookings") // by the Number of an id

// A Calendar holds the bookings that are not over.
type Calendar struct {
	out *effect.Buffer
	// all is in the order of their ids.
	all []*model.Booking
}

// Load returns the stored bookings.
func Load(out *effect.Buffer, stored effect.Stored) (*Calendar, error) {
	c := &Calendar{out: out}
	return c, table.Each(stored, func(b model.Booking) { c.all = append(c.all, &b) })
}

// Views returns the bookings, the earliest first.
func (c *Calendar) Views(host string) []model.BookingView {
	views := make([]model.BookingView, len(c.all))
	for i, b := range c.all {
		count, cards := firstCards(b)
		views[i] = model.BookingView{
			ID: b.ID, Host: host, User: b.User.Name, Users: append([]string{}, b.Users...), Drain: b.Drain, Note: b.Note,
			Count: count, GPUs: indices(cards), Span: b.Times[0], Repeats: append([]model.Span{}, b.Times[1:]...),
		}
	}
	slices.SortStableFunc(views, func(a, b model.BookingView) int { return cmp.Compare(a.Start.Unix(), b.Start.Unix()) })
	return views
}

// firstCards returns how many GPUs a booking has at its first time, and those that are known.
func firstCards(b *model.Booking) (int, []model.Card) {
	if b.Present != nil {
		return b.Present.Count, b.Present.Cards
	}
	return b.Count, b.Named
}

func indices(cards []model.Card) []int {
	list := make([]int, len(cards))
	for i, card := range cards {
		list[i] = card.Index
	}
	return list
}
