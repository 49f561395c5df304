package outbox

import (
	"cmp"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const (
	// minCalm is the least silence that ends a storm.
	minCalm = 10 * time.Second
	// maxHeld items make a digest at once, which keeps a storm from filling the queue.
	maxHeld = maxWaiting / 5
)

// An allowance is how much one topic may say.
type allowance struct {
	burst  int           // messages that go at once
	refill time.Duration // the time that earns another
	// A digest costs as much as the messages in it, up to maxCost, so the
	// digests of a long storm grow rare.
	maxCost int
}

// origin is the rule that an event comes from, or else its type.
func origin(e event.Event) string { return cmp.Or(e.Rule, string(e.Type)) }

// topicOf names what an item is about, unless it must never be held back.
func topicOf(item model.Delivery, program bool) (name string, allowed allowance, ok bool) {
	e := item.Message.Event
	switch {
	case item.Requested:
		return "", allowance{}, false
	case program:
		return subjectOf(e), allowance{burst: 20, refill: 30 * time.Second, maxCost: 1}, item.State
	}
	return origin(e), allowance{burst: 5, refill: 5 * time.Minute, maxCost: 6}, true
}

// A topic holds back the messages of one rule, or one type of event, when
// they come too fast. Other topics are not affected.
type topic struct {
	allowance
	tokens bucket
	held   batch
	last   time.Time // when the latest item came
	maxGap time.Duration
}

// hold notes the arrival of p, and keeps it if it is over the allowance.
func (t *topic) hold(b batch, now time.Time) bool {
	if !t.last.IsZero() {
		t.maxGap = max(t.maxGap, now.Sub(t.last))
	}
	t.last = now
	if len(t.held.items) == 0 && !t.nextToken().After(now) {
		t.tokens.spend(now, t.refill)
		return false
	}
	b.items = append(t.held.items, b.items...)
	t.held = b
	return true
}

func (t *topic) nextToken() time.Time { return t.tokens.available(t.burst, t.refill) }

// due returns when what is held goes out: when the allowance permits, or
// when a silence much longer than any in the storm shows that it is over.
func (t *topic) due() time.Time {
	if len(t.held.items) >= maxHeld {
		return t.last
	}
	if calm := t.last.Add(max(minCalm, 2*t.maxGap)); calm.Before(t.nextToken()) {
		return calm
	}
	return t.nextToken()
}

// charge pays for the digest that is due. The one that ends a storm is free.
func (t *topic) charge(now time.Time) {
	if !t.nextToken().After(now) {
		t.tokens.spend(now, time.Duration(min(len(t.held.items), t.maxCost))*t.refill)
	}
}

// origin is that of the items held.
func (t *topic) origin() string { return origin(t.held.last().Message.Event) }

// over reports whether there is nothing left to remember.
func (t *topic) over(now time.Time) bool { return len(t.held.items) == 0 && !t.tokens.full.After(now) }
