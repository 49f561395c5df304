package foreign

import (
	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// News collects a guard's events from one Sync to the next. The zero value is ready.
type News struct {
	events []event.Event
	// before and now hold the troubles seen in the previous round and in this one.
	before, now map[string]bool
}

// Add queues events.
func (n *News) Add(events ...event.Event) { n.events = append(n.events, events...) }

// Trouble queues an event for something that is found again at every look. It
// is told once, and again only if it was gone in between.
func (n *News) Trouble(e event.Event) {
	const limit = 20 // a store full of junk is not worth a mail for each piece
	if n.now[e.Message] || len(n.now) >= limit {
		return
	}
	if n.now == nil {
		n.now = map[string]bool{}
	}
	if n.now[e.Message] = true; !n.before[e.Message] {
		n.Add(e)
	}
}

// Take returns the queued events. looked says whether the store was read since
// the last call: if not, its troubles are taken to be still there.
func (n *News) Take(looked bool) []event.Event {
	if looked {
		n.before, n.now = n.now, nil
	}
	events := n.events
	n.events = nil
	return events
}

// Junk is the event for something in a store that makes no sense.
func Junk(message string) event.Event {
	return event.Event{Type: event.StoreFailed, Message: message}
}

// Reaped is the event for a hold that was removed, and says why.
func Reaped(lease sampler.Lease, message string) event.Event {
	return event.Event{Type: event.LeaseReaped, Message: message, GPUs: lease.GPUs, User: string(lease.User), Lease: lease.ID}
}

// Clash is the event for a foreign lease on a GPU that one of this watcher's has too.
func Clash(own, other sampler.Lease) event.Event {
	return event.Event{
		Type: event.LeaseIntruded, GPUs: own.GPUs, User: string(own.User), Lease: own.ID,
		Message: "a GPU is held twice: " + Describe(own) + " here, and elsewhere " + Describe(other),
	}
}
