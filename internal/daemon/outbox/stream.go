package outbox

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const (
	// A backlog of more than few related items is sent as one.
	few = 3
	// More than maxReady batches are a backlog even if the service is well.
	maxReady = 20
	// gather is the wait for the rest of a backlog that is added after a restart.
	gather = 500 * time.Millisecond
)

// A stream is what waits for one set of recipients. It goes out in order,
// and is never mixed with another stream or held up by its failures.
type stream struct {
	key       string
	ready     []batch
	topics    map[string]*topic
	notBefore time.Time
	failures  int // in a row
	lastErr   error
}

func (s *stream) size() int {
	n := 0
	for _, b := range s.ready {
		n += len(b.items)
	}
	for _, t := range s.topics {
		n += len(t.held.items)
	}
	return n
}

func (s *stream) add(item model.Delivery, program bool, now time.Time) {
	b := newBatch(item, program)
	if b.late(now) && len(s.ready) == 0 {
		s.notBefore = later(s.notBefore, now.Add(gather))
	}
	if name, allowed, ok := topicOf(item, program); ok {
		t := s.topics[name]
		if t == nil || t.over(now) {
			t = &topic{allowance: allowed}
			s.topics[name] = t
		}
		if t.hold(b, now) {
			return
		}
		// An older state of the rule must not arrive after this one.
		s.release(func(t *topic) bool { return t.origin() == origin(item.Message.Event) })
	}
	s.ready = append(s.ready, b)
}

// release readies what the chosen topics hold.
func (s *stream) release(chosen func(*topic) bool) {
	var released []batch
	for _, t := range s.topics {
		if len(t.held.items) > 0 && chosen(t) {
			released, t.held = append(released, t.held), batch{}
		}
	}
	slices.SortFunc(released, func(a, b batch) int { return a.last().Created.Compare(b.last().Created) })
	s.ready = append(s.ready, released...)
}

func (s *stream) releaseAll() { s.release(func(*topic) bool { return true }) }

// releaseDue readies the digests whose time has come, and forgets calm topics.
func (s *stream) releaseDue(now time.Time) {
	origins := map[string]bool{}
	for name, t := range s.topics {
		if t.over(now) {
			delete(s.topics, name)
		} else if len(t.held.items) > 0 && !t.due().After(now) {
			t.charge(now)
			origins[t.origin()] = true
		}
	}
	s.release(func(t *topic) bool { return origins[t.origin()] })
}

// take removes the next batch, after folding the backlog if there is one.
func (s *stream) take(now time.Time) batch {
	if s.failures > 0 || s.ready[0].late(now) || len(s.ready) > maxReady {
		s.releaseAll()
		s.ready = fold(s.ready)
	}
	b := s.ready[0]
	s.ready = slices.Delete(s.ready, 0, 1)
	return b
}

// retry puts back a batch that failed.
func (s *stream) retry(b batch, err error, now time.Time) {
	at := slices.IndexFunc(s.ready, func(other batch) bool { return !other.last().Created.Before(b.last().Created) })
	if at < 0 {
		at = len(s.ready)
	}
	s.ready = slices.Insert(s.ready, at, b)
	s.notBefore = now.Add(min(firstRetry<<min(s.failures, 10), maxRetry))
	s.failures, s.lastErr = s.failures+1, err
}

// removeUpTo removes the items that were created by then.
func (s *stream) removeUpTo(then time.Time) (old batch) {
	for i := range s.ready {
		b := &s.ready[i]
		for len(b.items) > 0 && !b.items[0].Created.After(then) {
			old.items, b.items = append(old.items, b.items[0]), b.items[1:]
		}
	}
	if len(old.items) > 0 {
		s.ready = slices.DeleteFunc(s.ready, func(b batch) bool { return len(b.items) == 0 })
	}
	return old
}

// shed removes the oldest item, sparing requested ones while there are others.
func (s *stream) shed() batch {
	s.releaseAll()
	i := max(0, slices.IndexFunc(s.ready, func(b batch) bool { return !b.items[0].Requested }))
	b := &s.ready[i]
	oldest := batch{items: []model.Delivery{b.items[0]}}
	if b.items = b.items[1:]; len(b.items) == 0 {
		s.ready = slices.Delete(s.ready, i, i+1)
	}
	return oldest
}
