package model

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Span is the time from Start up to End. With a zero End it has no end.
type Span struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
}

// Overlaps reports whether some moment is in both.
func (s Span) Overlaps(other Span) bool {
	return (s.End.IsZero() || other.Start.Before(s.End)) && (other.End.IsZero() || s.Start.Before(other.End))
}

// Format words it: "from Thu 14:00 to Thu 16:00".
func (s Span) Format(now time.Time) string {
	if s.End.IsZero() {
		return "from " + units.FormatTime(s.Start, now) + " until undrain"
	}
	return "from " + units.FormatTime(s.Start, now) + " to " + units.FormatTime(s.End, now)
}

// A BookingView is a booking as `book --list --json` shows it.
type BookingView struct {
	ID   int64  `json:"id"`
	Host string `json:"host"`
	// User is its owner, and Users are the others who may use it.
	User  string   `json:"user"`
	Users []string `json:"users"`
	// Drain marks a booking for nobody. Only that can be without an end.
	Drain bool `json:"drain"`
	// Count is how many GPUs it has. GPUs is empty for a booking by count that has not begun.
	Count int   `json:"gpu_count"`
	GPUs  []int `json:"gpus"`
	// Span is its present or next time, and Repeats are the later ones of a weekly booking.
	Span
	Repeats []Span `json:"repeats"`
	Note    string `json:"note"`
}

// A Booking keeps GPUs for some users, or for nobody, at one or more times.
type Booking struct {
	ID   int64 `json:"id"`
	User User  `json:"user"`
	// Users are the others who may use it. Nobody may use a Drain.
	Users []string `json:"users,omitempty"`
	Drain bool     `json:"drain,omitempty"`
	Note  string   `json:"note,omitempty"`
	// Count is how many GPUs it has. Named is empty if any will do.
	Count int    `json:"count"`
	Named []Card `json:"named,omitempty"`
	// Times are those that are not over, in order.
	Times []Span `json:"times"`
	// Present is set once the first of them has begun.
	Present *BookingState `json:"present,omitempty"`
}

// A BookingState is how a booking stands during one of its times.
type BookingState struct {
	// Count is less than the booking's once GPUs have been given back.
	Count int    `json:"count"`
	Cards []Card `json:"cards"`
	// Ready is set once its owner has been told that nothing is in the way.
	Ready bool `json:"ready,omitempty"`
	// Blocked is set once they have been told that something is, and Warned lists the
	// users who have been told that it is their work.
	Blocked bool     `json:"blocked,omitempty"`
	Warned  []string `json:"warned,omitempty"`
}

// A Card names a GPU. Its index may change, and is the last that was seen.
type Card struct {
	UUID  string `json:"uuid"`
	Index int    `json:"index"`
}

// CardsOf returns the GPUs with these indices.
func CardsOf(gpus []sampler.GPU, indices []int) (cards []Card) {
	for i := range gpus {
		if slices.Contains(indices, gpus[i].Index) {
			cards = append(cards, Card{gpus[i].UUID, gpus[i].Index})
		}
	}
	return cards
}

// Indices returns those of some cards.
func Indices(cards []Card) []int {
	indices := make([]int, len(cards))
	for i, card := range cards {
		indices[i] = card.Index
	}
	return indices
}

// FirstCards returns how many GPUs it has at its first time, and those that are known.
func (b *Booking) FirstCards() (count int, cards []Card) {
	if b.Present != nil {
		return b.Present.Count, b.Present.Cards
	}
	return b.Count, b.Named
}

// Describe words its GPUs and its times.
func (b *Booking) Describe(now time.Time) string {
	count, cards := b.FirstCards()
	s := text.Count(count, "GPU")
	if len(cards) == count {
		s = text.GPUs(Indices(cards))
	}
	s += " " + b.Times[0].Format(now)
	if last := len(b.Times) - 1; last > 0 {
		s += fmt.Sprintf(", and each week until %s (%d times)", units.FormatTime(b.Times[last].Start, now), len(b.Times))
	}
	return s
}

func (b *Booking) String() string {
	if b.Drain {
		return fmt.Sprintf("drain %d", b.ID)
	}
	return fmt.Sprintf("%s's booking %d", b.User.Name, b.ID)
}

// A BookRequest asks for a Booking.
type BookRequest struct {
	// GPUs equals len(GPUIDs) if that is set. A drain goes by GPUIDs alone, and with none means all.
	GPUs   int   `json:"gpus"`
	GPUIDs []int `json:"gpu_ids"`
	// Times has one for each week of a weekly booking. The caller works them out,
	// for they are to keep their hour in the caller's time zone.
	Times []Span   `json:"times"`
	Users []string `json:"users"`
	Note  string   `json:"note"`
	Drain bool     `json:"drain"`
}

// Booked answers a BookRequest. Lines say what was booked, and what may be in the way.
type Booked struct {
	ID    int64    `json:"id"`
	Lines []string `json:"lines"`
}

const (
	// MaxBookingTimes is two years of weeks.
	MaxBookingTimes = 105
	maxBookingUsers = 1000
)

// Check refuses a request that no watcher could carry out.
func (r *BookRequest) Check() error {
	switch {
	case r.GPUs < 1 && !r.Drain:
		return Invalid.Errorf("a booking needs --gpus of at least 1")
	case len(r.Times) == 0 || len(r.Times) > MaxBookingTimes:
		return Invalid.Errorf("a booking has 1 to %d times", MaxBookingTimes)
	case r.Drain && (len(r.Times) > 1 || len(r.Users) > 0):
		return Invalid.Errorf("a drain has one time, and no users")
	case len(r.Note) > MaxNameBytes:
		return Invalid.Errorf("the note is over the limit of %d bytes", MaxNameBytes)
	case len(r.Users) > maxBookingUsers:
		return Invalid.Errorf("--users names more than the limit of %d", maxBookingUsers)
	case slices.ContainsFunc(r.Users, func(user string) bool { return user == "" || len(user) > MaxNameBytes }):
		return Invalid.Errorf("--users takes login names, as in alice,bob")
	}
	for i, span := range r.Times {
		switch {
		case !span.End.After(span.Start) && (!r.Drain || !span.End.IsZero()):
			return Invalid.Errorf("--for must be more than 0")
		case i > 0 && span.Start.Before(r.Times[i-1].End):
			return Invalid.Errorf("with --weekly, --for must be under a week")
		}
	}
	return nil
}
