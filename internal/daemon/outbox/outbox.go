// Package outbox sees messages through to their notifiers: it retries, keeps
// to each service's pace, and folds storms into digests. It holds them in
// memory only; its caller stores each Item until a Result ends it.
//
// The decisions are in queue, stream and topic, which take the time as an
// argument. An Outbox adds the clock and a goroutine for each notifier.
package outbox

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/notify"
)

const (
	sendTimeout = 30 * time.Second
	// closeGrace lets a try that is nearly through finish, so that it is not
	// sent again after a restart.
	closeGrace = time.Second
)

var errUnknownNotifier = errors.New("the notifier is not in the config")

// A Status says what became of an Item.
type Status string

// Each Item ends in one Delivered or one Failed, unless Close comes first.
const (
	Delivered Status = "delivered" // by itself or in a digest
	Delayed   Status = "delayed"   // the model.Delivery has changed: store it again
	Failed    Status = "failed"    // for good, for at least one recipient
)

// A Result is news of an Item.
type Result struct {
	Item   model.Delivery
	Status Status
	Err    error
	// FirstFailure marks the one Delayed result that begins an outage.
	FirstFailure bool
}

// An Outbox delivers Items. It is safe for concurrent use.
type Outbox struct {
	ctx       context.Context // ends the tries in flight
	cancel    context.CancelFunc
	results   *reporter
	waitGroup sync.WaitGroup

	mu        sync.Mutex
	notifiers map[string]notify.Notifier
	workers   map[string]*worker
	closed    bool
}

// A worker serves one notifier, so that one that hangs delays no other.
type worker struct {
	queue queue // guarded by Outbox.mu
	wake  signal
}

// New returns an Outbox with no notifiers. It calls report from one goroutine
// of its own, in order. Report may call Add, and delays no delivery if it blocks.
func New(report func(Result)) *Outbox {
	ctx, cancel := context.WithCancel(context.Background())
	return &Outbox{ctx: ctx, cancel: cancel, results: newReporter(report), workers: map[string]*worker{}}
}

// SetNotifiers replaces the notifiers. Items for one that is gone fail. Those
// that wait for a retry are tried at once, since the change may be the cure.
func (o *Outbox) SetNotifiers(notifiers map[string]notify.Notifier) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.notifiers = maps.Clone(notifiers)
	for name, w := range o.workers {
		w.queue.reconfigure(notify.TraitsOf(notifiers[name]))
		w.wake.raise()
	}
}

// Add takes an item for a notifier that SetNotifiers has named. It never blocks.
func (o *Outbox) Add(item model.Delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	n := o.notifiers[item.Notifier]
	if n == nil {
		o.results.add(batch{items: []model.Delivery{item}}.end(errUnknownNotifier))
		return
	}
	w := o.workers[item.Notifier]
	if w == nil {
		w = &worker{queue: queue{traits: notify.TraitsOf(n)}, wake: newSignal()}
		o.workers[item.Notifier] = w
		o.waitGroup.Go(func() { o.work(item.Notifier, w) })
	}
	o.results.add(w.queue.add(item, time.Now()))
	w.wake.raise()
}

// Close stops the workers, and returns when report has had every result so
// far. Report must therefore not wait for the goroutine that calls Close.
func (o *Outbox) Close() {
	o.mu.Lock()
	o.closed = true
	for _, w := range o.workers {
		w.wake.raise()
	}
	o.mu.Unlock()

	defer o.cancel()
	defer time.AfterFunc(closeGrace, o.cancel).Stop()
	o.waitGroup.Wait()
	o.results.close()
}

// work holds the lock except while it sends or sleeps.
func (o *Outbox) work(name string, w *worker) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.closed {
		n := o.notifiers[name]
		if n == nil {
			o.results.add(w.queue.abandon(errUnknownNotifier))
			delete(o.workers, name)
			return
		}
		now := time.Now()
		o.results.add(w.queue.expire(now))
		b, ok := w.queue.take(now)
		if !ok {
			due := w.queue.due()
			o.mu.Unlock()
			w.wake.wait(due)
			o.mu.Lock()
			continue
		}
		o.mu.Unlock()
		err := o.send(n, b.message(now))
		o.mu.Lock()
		// A try that Close cut off says nothing of the service, but may have reached someone.
		if err == nil || o.ctx.Err() == nil || len(notify.Classify(err).Reached) > 0 {
			o.results.add(w.queue.settle(b, err, time.Now()))
		}
	}
}

func (o *Outbox) send(n notify.Notifier, m notify.Message) error {
	ctx, cancel := context.WithTimeout(o.ctx, sendTimeout)
	defer cancel()
	return n.Send(ctx, m)
}
