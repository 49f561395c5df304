package watcher

import (
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/notify"
)

// Deliveries counts one notifier's messages since the watcher started.
type Deliveries struct {
	Waiting, Delivered, Failed int
}

func (w *Watcher) useNotifiers() {
	notifiers := map[string]notify.Notifier{}
	for name, n := range w.cfg.Notifiers {
		notifiers[name] = n.Notifier
	}
	w.outbox.SetNotifiers(notifiers)
}

// send commits a message with what caused it, and returns its id. In to,
// config.Owner stands for the event's user, and if they have no address for the
// notifier's own recipients.
func (w *Watcher) send(item outbox.Item, to []string) string {
	via, m := item.Notifier, &item.Message
	for _, address := range to {
		known := true
		if address == config.Owner {
			address, known = w.cfg.Address(via, m.Event.User)
		}
		if known {
			m.To = append(m.To, address)
		}
	}
	item.Created = time.Now()
	item.ID = fmt.Sprintf("%016x-%s", item.Created.UnixNano(), event.NewID()[:8])
	outboxTable.Put(w.change(), item.ID, item)
	w.pending.messages = append(w.pending.messages, item)
	return item.ID
}

func (w *Watcher) deliver(items []outbox.Item) {
	for _, item := range items {
		counts := w.deliveries[item.Notifier]
		counts.Waiting++
		w.deliveries[item.Notifier] = counts
		w.outbox.Add(item)
	}
}

func (w *Watcher) delivered(r outbox.Result) {
	item, counts := r.Item, w.deliveries[r.Item.Notifier]
	failed := func(format string) {
		about := item.Message.Event
		w.tellFailure(event.Event{Type: event.NotifyFailed, Rule: about.Rule, Job: about.Job,
			Message: fmt.Sprintf(format, item.Notifier, about.Message, r.Err)})
	}
	switch r.Status {
	case outbox.Delayed:
		outboxTable.Put(w.change(), item.ID, item)
		if r.FirstFailure {
			failed("notifier %s could not send %q, and will keep trying: %v")
		}
		return
	case outbox.Failed:
		counts.Failed++
		failed("notifier %s has given up on %q: %v")
	case outbox.Delivered:
		counts.Delivered++
	}
	counts.Waiting--
	w.deliveries[item.Notifier] = counts
	outboxTable.Delete(w.change(), item.ID)
	w.warned(item.ID, r.Status == outbox.Delivered)
}
