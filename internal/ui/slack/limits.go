package slack

import (
	"maps"
	"sync"
	"time"
)

// A backoff lets a few calls go at once, and doubles the wait for each further one,
// until there has been a quiet time.
type backoff struct {
	calls int
	last  time.Time
}

const (
	freeCalls          = 3 // auth.test, a connection, and the one that replaces it
	firstWait, maxWait = 250 * time.Millisecond, 30 * time.Second
	quietTime          = 25 * time.Second // more than a call that hangs takes
)

// next returns how long a call that is asked for now must wait.
func (b *backoff) next(now time.Time) (wait time.Duration) {
	if now.Sub(b.last) > quietTime {
		b.calls = 0
	}
	if b.calls++; b.calls > freeCalls {
		wait = min(firstWait<<min(b.calls-freeCalls-1, 16), maxWait)
	}
	b.last = now.Add(wait)
	return wait
}

// A limiter lets each member make a burst of requests, and further ones at a pace.
type limiter struct {
	mu sync.Mutex
	// rested is when each member has a whole burst again.
	rested map[string]time.Time
}

const burst, pace = 10, 3 * time.Second

func (l *limiter) allow(member string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.rested, func(_ string, rested time.Time) bool { return rested.Before(now) })
	rested, known := l.rested[member]
	if !known {
		rested = now
	}
	if rested = rested.Add(pace); rested.Sub(now) > burst*pace {
		return false
	}
	if l.rested == nil {
		l.rested = map[string]time.Time{}
	}
	l.rested[member] = rested
	return true
}

// A recent set forgets a key after one or two hours.
type recent struct {
	mu         sync.Mutex
	young, old map[string]bool
	turned     time.Time
}

// add reports whether the key is new.
func (r *recent) add(key string, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.turned) > time.Hour {
		r.young, r.old, r.turned = map[string]bool{}, r.young, now
	}
	if r.young[key] || r.old[key] {
		return false
	}
	r.young[key] = true
	return true
}

func (r *recent) remove(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.young, key)
	delete(r.old, key)
}
