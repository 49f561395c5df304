// Package notify words events for people, and delivers them by email, Slack,
// webhook or command. A [Notifier] makes one try and classifies its failure;
// retries are its caller's job. [Register] adds a type of notifier.
package notify

import (
	"context"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
)

// A Notifier delivers messages to one service.
type Notifier interface {
	// Send makes one try, and returns soon after ctx is done. An error asks
	// for another try unless it is a [SendError] that says otherwise. Anyone
	// on the host may read the error, so it must hold no secret.
	Send(ctx context.Context, m Message) error
}

// A Message is an event with its wording. It can be stored as JSON.
type Message struct {
	Event event.Event `json:"event"`
	// Subject is a title, for services that have one.
	Subject string `json:"subject"`
	// Text is plain text that makes sense without the subject. It may hold
	// any character: a notifier must escape it for its service.
	Text string `json:"text"`
	// Brief, unless empty, takes the place of Text for a receiver that also gets the event.
	Brief string `json:"brief,omitempty"`
	// SubjectRepeats marks a subject that a service without subjects can do without.
	SubjectRepeats bool `json:"subject_repeats,omitempty"`
	// To takes the place of the notifier's own recipients.
	To []string `json:"to,omitempty"`
	// Monospace marks a text with a table in it, for services that can choose a font.
	Monospace bool `json:"monospace,omitempty"`
	// Attachments are for mail. Other notifiers leave them out.
	Attachments []Attachment `json:"attachments,omitempty"`
	// Buttons are for a notifier whose service reports a press. Others leave them out.
	Buttons []Button `json:"buttons,omitempty"`

	// The fields below are filled in by whoever retries.

	// ID tells apart messages about one event, and is the same on every try.
	ID string `json:"id,omitempty"`
	// Reached lists recipients to skip, since an earlier try reached them.
	Reached []string `json:"reached,omitempty"`
	// Folded counts the earlier messages that this one stands for.
	Folded int `json:"folded,omitempty"`
}

// An Attachment is a file. The end of its name gives its type.
type Attachment struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// A Button lets the reader of a message act on it.
type Button struct {
	Label string `json:"label"`
	// Value comes back unchanged with a press.
	Value string `json:"value"`
	// Confirm, unless empty, is shown before a press counts.
	Confirm string `json:"confirm,omitempty"`
}

// Traits say how a notifier wants to be fed. A notifier states them with a
// method Traits() Traits; without one it has the zero Traits.
type Traits struct {
	// Gap is the least time between messages that the service bears for long.
	Gap time.Duration
	// Program marks a receiver that needs each distinct event by itself, and
	// has no use for a summary in prose.
	Program bool
}

// TraitsOf returns the traits that n states.
func TraitsOf(n Notifier) Traits {
	if n, ok := n.(interface{ Traits() Traits }); ok {
		return n.Traits()
	}
	return Traits{}
}
