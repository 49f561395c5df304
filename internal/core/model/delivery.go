package model

import (
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/notify"
)

// A Delivery is a message on its way to one notifier.
type Delivery struct {
	ID       string         `json:"id"`
	Notifier string         `json:"notifier"`
	Message  notify.Message `json:"message"`
	Created  time.Time      `json:"created"`
	// Requested marks a reminder, or a warning that a reap waits on. It is
	// never held back or put in a digest.
	Requested bool `json:"requested,omitempty"`
	// State marks news of where a rule's condition stands, as opposed to a
	// rule's reaction to an event. Later news of its subject supersedes it,
	// so it is the only kind that is folded for a program.
	State bool `json:"state,omitempty"`
	// Tried is set by the outbox once a try has failed.
	Tried bool `json:"tried,omitempty"`
}

// DeliveryCounts counts one notifier's messages since the watcher started.
type DeliveryCounts struct {
	Waiting, Delivered, Failed int
}

// A ReportOrder is what a report action has asked for.
type ReportOrder struct {
	ID string `json:"id"`
	// Event is the rule's.
	Event event.Event `json:"event"`
	Via   []string    `json:"via"`
	To    []string    `json:"to,omitempty"`
	Since time.Time   `json:"since"`
	Until time.Time   `json:"until"`
	Fleet bool        `json:"fleet,omitempty"`
}
