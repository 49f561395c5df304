package watcher

import (
	"context"
	"errors"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// longestRetry is the most time between tries at a driver that fails.
	longestRetry = 10 * time.Second
	// After an exit memory and utilization trail, so more samples follow: the
	// first after firstEcho, then at three times the gap, up to lastEcho.
	firstEcho, lastEcho = 10 * time.Millisecond, time.Second
)

var errReleased = errors.New("the driver has been released; `gpuwatch undrain` takes it up again")

// sampling is when to sample, and what came of it.
type sampling struct {
	orders chan sampleOrder
	busy   bool
	wanted bool
	reopen bool
	// The next sample is at the earliest of these.
	regular, ruled, echo time.Time
	echoGap, retryGap    time.Duration
	// askers wait for the outcome of a sample that begins after they asked.
	askers []func()

	// latest is the last snapshot, and began when it was ordered. It stays when a
	// sample fails, as the list of GPUs that there are. It is never changed.
	latest  *sampler.Snapshot
	began   time.Time
	failure error
	pace    model.Pace

	recorded     time.Time
	leasesMoved  bool
	count, fails int64
	took         time.Duration
}

type sampleOrder struct {
	// close lets go of the driver first, and skip leaves it at that.
	close, skip bool
	deadline    time.Duration
	askers      []func()
}

func (s *sampling) due() time.Time { return earliest(s.regular, earliest(s.ruled, s.echo)) }

// gpus returns the GPUs as last seen, or nil if they never were.
func (s *sampling) gpus() []sampler.GPU {
	if s.latest == nil {
		return nil
	}
	return s.latest.GPUs
}

// fresh returns the latest snapshot, or nil if it is too old to act on.
func (w *Watcher) fresh() *sampler.Snapshot {
	if s := &w.sampling; s.failure == nil && time.Since(s.began) <= s.pace.MaxAge(w.cfg.Sampler.Interval) {
		return s.latest
	}
	return nil
}

func (w *Watcher) startSampler() {
	orders, source := make(chan sampleOrder, 1), w.options.Source
	w.sampling.orders = orders
	w.tasks.Go(func() {
		defer source.Close()
		for {
			select {
			case <-w.ctx.Done():
				return
			case o := <-orders:
				began := time.Now()
				s, err := o.carryOut(w.ctx, source)
				w.post(func() { w.sampled(o, began, s, err) })
			}
		}
	})
}

func (o sampleOrder) carryOut(ctx context.Context, source sampler.Source) (*sampler.Snapshot, error) {
	if o.close || o.skip {
		_ = source.Close() // a driver that does not close well shows it when opened again
	}
	if o.skip {
		return nil, errReleased
	}
	ctx, cancel := context.WithTimeout(ctx, o.deadline)
	defer cancel()
	return source.Sample(ctx)
}

func (w *Watcher) wantSample() { w.sampling.wanted = true }

// reconsider samples at once on behalf of an exit or a request, which for rules
// is a check that costs no try.
func (w *Watcher) reconsider() {
	w.engine.Nudge()
	w.wantSample()
}

// vacated is reconsider for a process or a holder that has gone.
func (w *Watcher) vacated() {
	w.sampling.echoGap, w.sampling.echo = firstEcho, time.Now().Add(firstEcho)
	w.reconsider()
}

func (w *Watcher) sampleIfDue(now time.Time) {
	s := &w.sampling
	if !now.Before(s.regular) {
		s.regular = now.Add(max(w.cfg.Sampler.Interval, s.retryGap))
		w.wantSample()
	}
	if !s.ruled.IsZero() && !now.Before(s.ruled) {
		s.ruled = time.Time{}
		w.act(w.announce(w.engine.Due(now)))
		w.wantSample()
	}
	if !s.echo.IsZero() && !now.Before(s.echo) {
		s.echo = time.Time{}
		s.echoGap *= 3
		if s.echoGap <= lastEcho {
			s.echo = now.Add(s.echoGap)
		}
		w.reconsider()
	}
}

func (w *Watcher) startSample() {
	s := &w.sampling
	if !s.wanted || s.busy {
		return
	}
	o := sampleOrder{close: s.reopen, skip: w.vitals.DriverReleased, deadline: s.pace.Timeout(), askers: take(&s.askers)}
	if s.failure != nil || s.reopen || s.latest == nil {
		o.deadline = model.OpenTimeout
	}
	s.wanted, s.reopen, s.busy = false, false, true
	s.orders <- o
}

func (w *Watcher) sampled(o sampleOrder, began time.Time, snapshot *sampler.Snapshot, err error) {
	if w.ctx.Err() != nil {
		return
	}
	s := &w.sampling
	s.busy, s.took = false, time.Since(began)
	s.count++
	if err != nil {
		w.sampleFailed(err)
		w.schedule()
	} else {
		w.observe(snapshot, began)
	}
	for _, asker := range o.askers {
		asker()
	}
}

func (w *Watcher) sampleFailed(err error) {
	s := &w.sampling
	failing := s.failure != nil && !errors.Is(s.failure, errReleased)
	s.failure, s.retryGap = err, min(max(2*s.retryGap, w.cfg.Sampler.Interval), longestRetry)
	s.pace.Reset()
	w.engine.Suspend()
	w.conditions.suspend()
	if errors.Is(err, errReleased) {
		return
	}
	s.fails++
	if !failing {
		w.emit(event.Event{Type: event.SamplerFailed, Message: "cannot read the GPUs, and will keep trying: " + err.Error()})
	}
}

// awaitSample returns, off the loop, once a sample has been taken or has failed.
// While the driver fails it does not wait for another try.
func (w *Watcher) awaitSample(ctx context.Context, needed func() bool) error {
	done := make(chan struct{})
	w.post(func() {
		if w.sampling.failure != nil || !needed() {
			close(done)
			return
		}
		w.sampling.askers = append(w.sampling.askers, func() { close(done) })
		w.wantSample()
	})
	_, err := receive(ctx, w, done)
	return err
}

// awaitGPUs lets a watcher that has just started learn which GPUs there are.
func (w *Watcher) awaitGPUs(ctx context.Context) error {
	return w.awaitSample(ctx, func() bool { return w.sampling.latest == nil })
}
