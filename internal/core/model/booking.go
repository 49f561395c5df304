package model

import (
	"fmt"
	"time"
)

// A Span is the time from Start up to End. With a zero End it has no end.
type Span struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end,omitzero"`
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

func (b *Booking) String() string {
	if b.Drain {
		return fmt.Sprintf("drain %d", b.ID)
	}
	return fmt.Sprintf("%s's booking %d", b.User.Name, b.ID)
}
