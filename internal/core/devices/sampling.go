// Package devices owns what a watcher knows of its GPUs: when to sample them, the
// latest snapshot, drains and faults, and whose the processes on them are.
package devices

import (
	"errors"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// maxRetryGap is the most time between tries at a driver that fails.
	maxRetryGap = 10 * time.Second
	// After an exit memory and utilization trail, so more samples follow: the
	// first after firstFollowUp, then at three times the gap, up to lastFollowUp.
	firstFollowUp, lastFollowUp = 10 * time.Millisecond, time.Second
	// maxDetailsAge is how long samples repeat the details while nothing asks for them.
	maxDetailsAge = 10 * time.Second
)

// ErrReleased is the outcome of a sample while the driver has been let go of.
var ErrReleased = errors.New("the driver has been released; to use it again, run `gpuwatch undrain`")

// Sampling decides when to sample, and keeps what came of it.
type Sampling struct {
	out *effect.Buffer
	cfg *config.Config

	requested, recheck, reopen bool
	// The next sample is at the earliest of these.
	regular, followUp     time.Time
	followUpGap, retryGap time.Duration
	// detailsDue is when a sample must read the details again. quick is set if the last
	// that was ordered repeats them.
	detailsDue time.Time
	quick      bool
	// ordered and done count samples. They differ while one is under way, since began.
	ordered, done, failed int64
	began                 time.Time
	took                  time.Duration
	pace                  model.Pace

	// latest stays when a sample fails, as the list of GPUs that there are. It is
	// sample number latestNumber.
	latest       *sampler.Snapshot
	latestNumber int64
	latestBegan  time.Time
	failure      error

	recorded      time.Time
	leasesChanged bool
}

// NewSampling returns one whose first sample is due.
func NewSampling(out *effect.Buffer, cfg *config.Config) *Sampling {
	return &Sampling{out: out, cfg: cfg, regular: out.Now()}
}

// SetConfig takes a config that has been read again.
func (s *Sampling) SetConfig(cfg *config.Config) { s.cfg, s.regular = cfg, s.out.Now() }

// RequestSample asks for a sample.
func (s *Sampling) RequestSample() { s.requested = true }

// Recheck asks for one on behalf of an exit or a request, which for rules is a check
// that costs no try.
func (s *Sampling) Recheck() { s.requested, s.recheck = true, true }

// TakeRecheck reports whether Recheck has been called since it was last asked.
func (s *Sampling) TakeRecheck() bool {
	recheck := s.recheck
	s.recheck = false
	return recheck
}

// AfterExit is Recheck for a process or a holder that has gone.
func (s *Sampling) AfterExit() {
	s.followUpGap, s.followUp = firstFollowUp, s.out.Now().Add(firstFollowUp)
	s.Recheck()
}

// RequestDetails has the next sample read them.
func (s *Sampling) RequestDetails() { s.detailsDue = s.out.Now() }

// Reopen has the next sample open the driver anew.
func (s *Sampling) Reopen() { s.reopen = true }

// LeasesChanged has the history record the next sample sooner.
func (s *Sampling) LeasesChanged() { s.leasesChanged = true }

// Next returns when Tick is due.
func (s *Sampling) Next() time.Time { return effect.Earliest(s.regular, s.followUp) }

// Tick asks for the samples whose time has come.
func (s *Sampling) Tick() {
	now := s.out.Now()
	if s.out.Due(s.regular) {
		s.regular, s.requested = now.Add(max(s.cfg.Sampler.Interval, s.retryGap)), true
	}
	if s.out.Due(s.followUp) {
		s.followUp, s.followUpGap = time.Time{}, 3*s.followUpGap
		if s.followUpGap <= lastFollowUp {
			s.followUp = now.Add(s.followUpGap)
		}
		s.Recheck()
	}
}

// Order starts a sample if one is wanted and none is under way. With details it is
// never a quick one.
func (s *Sampling) Order(driverReleased, details bool) {
	if !s.requested || s.Busy() {
		return
	}
	timeout := s.pace.Timeout()
	if s.failure != nil || s.reopen || s.latest == nil {
		timeout = model.OpenTimeout
	}
	if s.quick = !details && s.latest != nil && !s.out.Due(s.detailsDue) && !s.recordDue(); !s.quick {
		s.detailsDue = s.out.Now().Add(maxDetailsAge)
	}
	s.out.Do(effect.Sample{Close: s.reopen || driverReleased, Skip: driverReleased, Quick: s.quick, Timeout: timeout})
	s.ordered, s.began, s.requested, s.reopen = s.ordered+1, s.out.Now(), false, false
}

// Quick reports whether the last sample that was ordered repeats the details.
func (s *Sampling) Quick() bool { return s.quick }

// Busy reports whether a sample is under way.
func (s *Sampling) Busy() bool { return s.done < s.ordered }

// Counts returns how many samples have been ordered, and how many of those have
// come or failed.
func (s *Sampling) Counts() (ordered, done int64) { return s.ordered, s.done }

// Succeeded takes a snapshot. It must not be changed after this step.
func (s *Sampling) Succeeded(snapshot *sampler.Snapshot) {
	if s.failing() {
		s.out.Raise(event.Event{Type: event.SamplerRecovered, Message: "the GPUs can be read again"})
	}
	if warning := s.pace.Add(snapshot.Took); warning != "" {
		s.out.Logf("%s", warning)
	}
	s.done, s.took, s.failure, s.retryGap = s.ordered, s.out.Now().Sub(s.began), nil, 0
	s.latest, s.latestNumber, s.latestBegan = snapshot, s.ordered, s.began
	snapshot.Spacing = s.pace.Spacing(s.cfg.Sampler.Interval)
	s.cfg.Sampler.Apply(snapshot)
}

// Failed takes the error of a sample.
func (s *Sampling) Failed(err error) {
	before := s.failing()
	s.done, s.took, s.failure = s.ordered, s.out.Now().Sub(s.began), err
	s.retryGap = min(max(2*s.retryGap, s.cfg.Sampler.Interval), maxRetryGap)
	s.pace.Reset()
	if !s.failing() {
		return
	}
	s.failed++
	if !before {
		s.out.Raise(event.Event{Type: event.SamplerFailed, Message: "cannot read the GPUs, and will keep trying: " + err.Error()})
	}
}

func (s *Sampling) failing() bool { return s.failure != nil && !errors.Is(s.failure, ErrReleased) }

// Failure returns the error of the last sample, or nil.
func (s *Sampling) Failure() error { return s.failure }

// Latest returns the last snapshot, or nil if there has been none.
func (s *Sampling) Latest() *sampler.Snapshot { return s.latest }

// Fresh returns the last snapshot, or nil if it is too old to act on.
func (s *Sampling) Fresh() *sampler.Snapshot {
	if s.failure == nil && s.out.Now().Sub(s.latestBegan) <= s.pace.MaxAge(s.cfg.Sampler.Interval) {
		return s.latest
	}
	return nil
}

// Trusted is Fresh, unless the driver is to be opened anew: a sample through the
// old handle does not prove that a program could start.
func (s *Sampling) Trusted() *sampler.Snapshot {
	if s.reopen {
		return nil
	}
	return s.Fresh()
}

// GPUs returns them as last seen, or nil if they never were.
func (s *Sampling) GPUs() []sampler.GPU {
	if s.latest == nil {
		return nil
	}
	return s.latest.GPUs
}

// GPU returns one as last seen, or nil.
func (s *Sampling) GPU(index int) *sampler.GPU {
	gpus := s.GPUs()
	for i := range gpus {
		if gpus[i].Index == index {
			return &gpus[i]
		}
	}
	return nil
}

// Record sends the latest snapshot to the history each history.every, and sooner
// if leases have changed. A quick one leaves that to the next.
func (s *Sampling) Record() {
	if s.quick || !s.recordDue() {
		return
	}
	s.recorded, s.leasesChanged = s.out.Now(), false
	recorded := *s.latest
	recorded.Spacing = s.recordSpacing()
	s.out.Do(effect.RecordSample{Snapshot: &recorded})
}

func (s *Sampling) recordSpacing() time.Duration { return max(s.cfg.History.Every, s.latest.Spacing) }

func (s *Sampling) recordDue() bool {
	age := s.out.Now().Sub(s.recorded)
	return age >= s.recordSpacing()-s.latest.Spacing/2 || s.leasesChanged && age >= time.Second
}

// Describe fills in what an overview says of sampling.
func (s *Sampling) Describe(o *model.Overview) {
	o.Fresh, o.Samples, o.SampleFailures, o.SampleTook = s.Fresh() != nil, s.done, s.failed, s.took
	if s.failure != nil {
		o.SamplerError = s.failure.Error()
	}
}
