package core

import (
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/actions"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const (
	// periodicInterval is the pace of what needs no better timing.
	periodicInterval = time.Second
	// maxCommitDelay is how long a commit waits for a sample or a claim that is under
	// way. A job's end and the next one's start then share one, where the driver is quick.
	maxCommitDelay = 2 * time.Millisecond
)

// An Input is a request, the outcome of an effect, or other news. Each is plain data.
type Input interface{ apply(*State) }

// Output is what a step asks for.
type Output struct {
	// Effects are to be carried out now, in order. None depends on Writes.
	Effects []effect.Effect
	// Commit asks for Writes to be committed as one. The next input must be Committed.
	// With no writes, it asks whether what was committed is still there.
	Commit bool
	Writes []effect.Write
	// Settled is set if no commit is under way or put off.
	Settled bool
	// Wake is when to step again at the latest.
	Wake time.Time
}

// Step takes in some inputs, or none, and does what is due.
func (s *State) Step(now time.Time, inputs ...Input) Output {
	s.out.SetTime(now)
	for _, in := range inputs {
		s.apply(in)
		s.spread()
	}
	if !s.stopping {
		s.tick()
		s.spread()
		s.planWithoutGPUs()
		s.sampling.Order(s.counters.DriverReleased, s.needsDetails())
	}
	out := Output{Commit: s.commitIsDue(), Wake: s.wake()}
	if out.Commit {
		s.rules.Save(false)
		out.Writes = s.out.Writes()
	}
	if pending, _ := s.out.Pending(); !pending {
		out.Settled = true
		s.out.SkipCommit()
		s.syncGuards() // a lease that has ended keeps its claim until that is committed
		s.settleFleet()
	}
	out.Effects = s.out.TakeReady()
	return out
}

// apply names the caller in all events of a request. What rules and the queue make
// of it afterwards is nobody's.
func (s *State) apply(in Input) {
	if request, ok := in.(interface{ by() string }); ok {
		defer s.out.ActFor(request.by())()
	}
	in.apply(s)
}

// spread carries each part's news to the others, until there is no more.
func (s *State) spread() {
	for more := true; more; {
		s.syncJobs()
		for _, d := range s.leases.TakeDepartures() {
			s.cards.Left(d)
			s.replan = true
		}
		s.startSurvey()
		var reservations []actions.Reservation
		if !s.awaitsSurvey() {
			reservations = s.rules.TakeReservations()
		}
		raised := s.out.TakeRaised()
		for _, r := range reservations {
			s.reserve(r)
		}
		for _, e := range raised {
			s.rules.React(e)
		}
		more = len(raised)+len(reservations) > 0
	}
	for _, e := range s.bookings.TakeNotices() {
		s.notifyUser(e)
	}
	if s.bookings.TakeChanged() {
		s.sampling.LeasesChanged()
		s.sampling.Recheck()
	}
	if s.leases.TakeChanged() {
		s.guards.changed = true
		s.sampling.LeasesChanged()
	}
	switch added, removed := s.line.TakeChanged(); {
	case added:
		s.replan = true
		s.sampling.Recheck()
	case removed: // GPUs may have been held for it
		s.sampling.RequestSample()
	}
}

func (s *State) tick() {
	s.sampling.Tick()
	s.leases.Tick()
	s.jobs.Tick()
	s.bookings.Tick()
	s.line.Tick()
	s.dismissCommands()
	if s.rules.Tick() {
		s.sampling.RequestDetails() // for the message
		s.sampling.RequestSample()
	}
	if s.fleet.bidder.Tick() {
		s.sampling.RequestSample()
	}
	if now := s.out.Now(); !now.Before(s.nextPeriodic) {
		s.nextPeriodic = now.Add(periodicInterval)
		s.periodic()
	}
}

func (s *State) periodic() {
	s.out.Commit() // of lazy writes, or again after a failure
	s.rules.EndCooldowns()
	s.leases.ChargeUsage()
	s.pressPreempted()
	for l := range s.leases.All() {
		if j, _ := s.jobs.Get(l.Job); j.State == model.Lost && s.out.Due(l.Expires) {
			s.leases.EndStrays(l.ID)
		}
	}
	if now, keep := s.out.Now(), s.cfg.Queue.Keep; !now.Before(s.nextPrune) {
		s.nextPrune = now.Add(min(keep/10, time.Hour))
		s.leases.PruneRuns(keep)
		if len(s.jobs.Prune(keep)) > 0 {
			s.fleet.guests.Forget()
		}
	}
	s.fleetPeriodic()
}

func (s *State) wake() time.Time {
	return effect.Earliest(s.nextPeriodic, s.commitBy,
		s.sampling.Next(), s.leases.Next(), s.jobs.Next(), s.bookings.Next(), s.line.Next(), s.rules.Next(), s.fleet.bidder.Next())
}

func (s *State) commitIsDue() bool {
	asked, awaited := s.out.Pending()
	if asked && !awaited && (s.sampling.Busy() || s.leases.Drafts() > 0) {
		if s.commitBy = effect.Earliest(s.commitBy, s.out.Now().Add(maxCommitDelay)); !s.out.Due(s.commitBy) {
			return false
		}
	}
	s.commitBy = time.Time{}
	return asked
}

// Committed is the outcome of committing Output.Writes. After a failure they come
// again, with those that have been added, and nothing is granted meanwhile.
type Committed struct{ Err error }

func (in Committed) apply(s *State) {
	failedBefore := s.out.Failure() != nil
	s.out.Committed(in.Err)
	if last := s.jobs.Committed(in.Err, s.counters.LastJob); last != s.counters.LastJob {
		s.counters.LastJob = last
		countersTable.PutLazily(s.out, effect.Only, s.counters)
	}
	if in.Err == nil && !s.stopping {
		s.startAttempts()
	}
	s.stopCancelled(in.Err == nil)
	switch {
	case in.Err != nil && !failedBefore:
		s.out.Raise(event.Event{Type: event.StoreFailed, Message: "cannot save the state, so no job is accepted or started: " + in.Err.Error()})
	case in.Err == nil && failedBefore:
		s.out.Raise(event.Event{Type: event.StoreRecovered, Message: "the state can be saved again"})
		s.sampling.RequestSample()
	}
}

// Flush keeps a commit from being put off, so that what is read next is durable.
type Flush struct{}

func (Flush) apply(s *State) { s.out.Await() }

// Stopping has the state commit all that it has, and start nothing more.
type Stopping struct{}

func (Stopping) apply(s *State) {
	s.stopping = true
	s.rules.Save(true)
	s.saveLearned()
	s.out.CommitNow()
}
