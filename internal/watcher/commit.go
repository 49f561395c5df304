package watcher

import (
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/store"
)

// pending is what has been decided since the last commit.
type pending struct {
	change store.Change
	// urgent is unset while the change holds only what can wait for the next one.
	urgent bool
	// saveRules is set when a rule has done what must not be done twice, and once a second.
	saveRules bool
	// due is when a commit that was put off must be made.
	due time.Time
	// effects must not happen unless the change is durable.
	effects []func()
	// Messages and events go out even if the commit fails: that may repeat them
	// after a crash, and keeps a full disk from silencing its own alarm.
	messages []outbox.Item
	events   []event.Event
	replies  []func(error)
	// failure is why the last commit failed. Nothing is granted meanwhile.
	failure error
}

// change returns the change that the next commit will make.
func (w *Watcher) change() *store.Change {
	w.pending.urgent = true
	return &w.pending.change
}

// lazily returns the same change, for writes whose loss in a crash does no harm.
func (w *Watcher) lazily() *store.Change { return &w.pending.change }

// then runs an effect once all that has been decided so far is durable.
func (w *Watcher) then(effect func()) {
	w.pending.urgent = true
	w.pending.effects = append(w.pending.effects, effect)
}

// sampleWait is how long a commit waits for a sample that is on its way. A job's
// end and the next one's start then share one commit, where the driver is quick.
const sampleWait = 2 * time.Millisecond

func (w *Watcher) commit() {
	p := &w.pending
	if p.urgent && w.sampling.busy && len(p.effects)+len(p.replies) == 0 && w.ctx.Err() == nil {
		p.due = earliest(p.due, time.Now().Add(sampleWait))
		if time.Now().Before(p.due) {
			return
		}
	}
	p.due = time.Time{}
	for p.urgent {
		if p.saveRules && w.engine.Dirty() {
			engineTable.Put(&p.change, only, w.engine.Save())
		}
		p.urgent, p.saveRules = false, false
		w.stored(w.db.Commit(&p.change))
		if p.failure != nil {
			p.urgent = false // the chores try again
			break
		}
		for _, effect := range take(&p.effects) {
			effect()
		}
	}
	w.deliver(take(&p.messages))
	w.journal.addEvents(take(&p.events))
	for _, reply := range take(&p.replies) {
		reply(p.failure)
	}
}

// stored notes how a commit went, and tells of a change for better or worse.
func (w *Watcher) stored(err error) {
	failing := w.pending.failure != nil
	w.pending.failure = err
	switch {
	case err != nil && !failing:
		w.emit(event.Event{Type: event.StoreFailed, Message: "cannot save the state, so no job is accepted or started: " + err.Error()})
	case err == nil && failing:
		w.emit(event.Event{Type: event.StoreRecovered, Message: "the state can be saved again"})
		w.wantSample()
	}
}

func take[T any](list *[]T) []T {
	taken := *list
	*list = nil
	return taken
}
