package outbox

import (
	"sync"
	"time"
)

// A reporter passes on results from a goroutine of its own. The receiver is
// the one who calls Add, so neither may wait for the other.
type reporter struct {
	wake signal
	done chan struct{}

	mu      sync.Mutex
	pending []Result
	closed  bool
}

func newReporter(report func(Result)) *reporter {
	r := &reporter{wake: newSignal(), done: make(chan struct{})}
	go func() {
		defer close(r.done)
		for closed := false; !closed; {
			<-r.wake
			var results []Result
			r.mu.Lock()
			results, r.pending, closed = r.pending, nil, r.closed
			r.mu.Unlock()
			for _, result := range results {
				report(result)
			}
		}
	}()
	return r
}

func (r *reporter) add(results []Result) {
	if len(results) == 0 {
		return
	}
	r.mu.Lock()
	r.pending = append(r.pending, results...)
	r.mu.Unlock()
	r.wake.raise()
}

// close returns when every result has been passed on.
func (r *reporter) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.wake.raise()
	<-r.done
}

// A signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns at the signal, or at the deadline unless that is zero.
func (s signal) wait(deadline time.Time) {
	var timeout <-chan time.Time
	if !deadline.IsZero() {
		timeout = time.After(time.Until(deadline))
	}
	select {
	case <-s:
	case <-timeout:
	}
}
