package watcher

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// emit records an event, and lets rules react to it.
func (w *Watcher) emit(e event.Event) event.Event {
	e = w.record(e)
	w.act(w.announce(w.engine.React(e)))
	return e
}

// record completes an event and sends it to the history. It is committed with
// what caused it, so a crash cannot lose one without the other.
func (w *Watcher) record(e event.Event) event.Event {
	e = w.complete(e)
	eventTable.Put(w.change(), e.ID, e)
	w.pending.events = append(w.pending.events, e)
	return e
}

func (w *Watcher) complete(e event.Event) event.Event {
	// Also a rule's, which bears its sample's time: on one clock, the history is in order.
	e.ID, e.Time = event.NewID(), time.Now()
	if e.Host == "" {
		e.Host = w.host
	}
	return e
}

// remark tells whoever reads the watcher's output of something that is no event.
func (w *Watcher) remark(format string, args ...any) {
	w.journal.add(entry{remark: fmt.Sprintf(format, args...)})
}

// journaled is told, off the loop, which events the history now has.
func (w *Watcher) journaled(ids []string) { w.post(func() { w.forgetEvents(ids) }) }

func (w *Watcher) forgetEvents(ids []string) {
	for _, id := range ids {
		eventTable.Delete(w.lazily(), id)
	}
}

// loadUnwrittenEvents finds those that a crash kept from the history.
func (w *Watcher) loadUnwrittenEvents() error {
	events, err := eventTable.All(w.db)
	if err != nil || len(events) == 0 {
		return err
	}
	slices.SortStableFunc(events, func(a, b event.Event) int { return a.Time.Compare(b.Time) })
	written := map[string]bool{}
	for record, err := range history.Read(paths.History(w.options.StateDir), history.Query{Since: events[0].Time, Events: true}) {
		if err == nil {
			written[record.Event.ID] = true
		}
	}
	for _, e := range events {
		if written[e.ID] {
			eventTable.Delete(w.lazily(), e.ID)
		} else {
			w.pending.events = append(w.pending.events, e)
		}
	}
	return nil
}

// News is a run of events, and the cursor at which the next begins.
type News struct {
	Events []event.Event `json:"events"`
	Cursor int64         `json:"cursor"`
}

// Follow waits for the events from a cursor on. Zero is the oldest in memory.
func (w *Watcher) Follow(ctx context.Context, c Caller, cursor int64) (News, error) {
	if err := w.permit(c, look); err != nil {
		return News{}, err
	}
	for {
		events, next, more := w.journal.since(cursor)
		if len(events) > 0 {
			return News{events, next}, nil
		}
		cursor = next
		if _, err := receive(ctx, w, more); err != nil {
			return News{}, err
		}
	}
}

func processFacts(p *sampler.Process, gpu int) event.Process {
	facts := event.Process{PID: p.PID, User: string(p.User), Command: string(p.Command), GPU: gpu}
	if memory, ok := p.Memory.Get(); ok {
		facts.Memory = &memory
	}
	return facts
}
