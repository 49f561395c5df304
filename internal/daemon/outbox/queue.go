package outbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/notify"
)

const (
	maxAge     = 24 * time.Hour
	maxWaiting = 10_000 // items for one notifier
	firstRetry = time.Second
	maxRetry   = time.Minute
	// paceBurst messages go without the gap that a service asks for.
	paceBurst = 4
)

// A queue holds what waits for one notifier, and decides what to send when.
type queue struct {
	traits   notify.Traits
	streams  []*stream // the one that was served longest ago comes first
	size     int       // items in the streams
	pace     bucket
	rest     time.Time // the end of a rest that the service asked for
	reported bool      // of the present outage
}

func (q *queue) reconfigure(traits notify.Traits) {
	q.traits = traits
	for _, s := range q.streams {
		s.notBefore = time.Time{}
	}
}

// stream returns the stream for those who are still to get m.
func (q *queue) stream(m notify.Message) *stream {
	key := fmt.Sprintf("%q %q", slices.Sorted(slices.Values(m.To)), slices.Sorted(slices.Values(m.Reached)))
	if i := slices.IndexFunc(q.streams, func(s *stream) bool { return s.key == key }); i >= 0 {
		return q.streams[i]
	}
	s := &stream{key: key, topics: map[string]*topic{}}
	q.streams = append(q.streams, s)
	return s
}

// add takes an item, and returns the result of any that it pushed out.
func (q *queue) add(item model.Delivery, now time.Time) []Result {
	if item.Created.IsZero() {
		item.Created = now
	}
	q.stream(item.Message).add(item, q.traits.Program, now)
	if q.size++; q.size <= maxWaiting {
		return nil
	}
	q.size--
	longest := slices.MaxFunc(q.streams, func(a, b *stream) int { return a.size() - b.size() })
	return longest.shed().end(fmt.Errorf("dropped, because over %d messages were waiting", maxWaiting))
}

// expire gives up on items that are too old, and forgets what is over.
func (q *queue) expire(now time.Time) []Result {
	var results []Result
	q.streams = slices.DeleteFunc(q.streams, func(s *stream) bool {
		s.releaseDue(now)
		if old := s.removeUpTo(now.Add(-maxAge)); len(old.items) > 0 {
			err := fmt.Errorf("gave up after %s", units.FormatDuration(maxAge))
			if s.lastErr != nil {
				err = fmt.Errorf("%w: %w", err, s.lastErr)
			}
			results = append(results, old.end(err)...)
		}
		return len(s.ready) == 0 && len(s.topics) == 0
	})
	q.size -= len(results)
	return results
}

// abandon fails every item.
func (q *queue) abandon(err error) []Result {
	var results []Result
	for _, s := range q.streams {
		s.releaseAll()
		for _, b := range s.ready {
			results = append(results, b.end(err)...)
		}
	}
	q.streams, q.size = nil, 0
	return results
}

// sendable returns when s may next send.
func (q *queue) sendable(s *stream) time.Time {
	return later(later(q.rest, s.notBefore), q.pace.available(paceBurst, q.traits.Gap))
}

// take removes the batch to send now, if there is one. Settle must follow.
func (q *queue) take(now time.Time) (batch, bool) {
	for i, s := range q.streams {
		if len(s.ready) > 0 && !q.sendable(s).After(now) {
			q.streams = append(slices.Delete(q.streams, i, i+1), s)
			q.pace.spend(now, q.traits.Gap)
			b := s.take(now)
			q.size -= len(b.items)
			return b, true
		}
	}
	return batch{}, false
}

// due returns when there is next something to do, or zero if never. It
// follows a take that found nothing.
func (q *queue) due() time.Time {
	var due time.Time
	consider := func(t time.Time) {
		if due.IsZero() || t.Before(due) {
			due = t
		}
	}
	for _, s := range q.streams {
		if len(s.ready) > 0 {
			consider(q.sendable(s))
			consider(s.ready[0].items[0].Created.Add(maxAge))
		}
		for _, t := range s.topics {
			if len(t.held.items) > 0 {
				consider(t.due())
			}
		}
	}
	return due
}

// settle takes the outcome of sending p.
func (q *queue) settle(b batch, err error, now time.Time) []Result {
	class := notify.Classify(err)
	over := err == nil || class.Permanent
	if over || len(class.Reached) > 0 {
		s := q.stream(b.last().Message)
		s.failures, s.lastErr, q.reported = 0, nil, false
	}
	if over {
		return b.end(err)
	}

	isNew := !b.items[0].Tried
	results := b.delay(class)
	// A batch that reached some moves to a stream for the rest, so that one
	// full mailbox does not hold up the next message to everyone.
	s := q.stream(b.last().Message)
	if isNew && s.failures == 0 && !q.reported {
		results[0].FirstFailure, q.reported = true, true
	}
	s.retry(b, err, now)
	q.size += len(b.items)
	q.rest = now.Add(class.RetryAfter)
	return results
}

// A bucket is a token bucket, kept as the time at which it is full again.
type bucket struct{ full time.Time }

// available returns when there is a token, if it holds size and gains one every refill.
func (b bucket) available(size int, refill time.Duration) time.Time {
	return b.full.Add(-time.Duration(size-1) * refill)
}

// spend takes tokens that need this long to come back.
func (b *bucket) spend(now time.Time, cost time.Duration) { b.full = later(b.full, now).Add(cost) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
