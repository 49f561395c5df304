package core

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A survey is what a watcher knows of the fleet's other hosts. Reading them costs as
// much as the fleet is large, so they are read only while something needs them.
type survey struct {
	peers     []model.Host
	surveying bool
	// surveyed is when the peers came, or zero if none are known.
	surveyed time.Time
}

// needsSurvey leaves out other watchers' jobs, which their owner holds to the quota.
func (s *State) needsSurvey() bool {
	return s.hasQuotas() && (s.line.HasOwn() || s.fleet.owner.HasJobs() || s.rules.MayReserve()) ||
		s.rules.WatchesFleet() || len(s.preemption.turns) > 0
}

func (s *State) startSurvey() {
	if s.setup.InFleet && !s.fleet.surveying && s.fleet.surveyed.IsZero() && s.needsSurvey() {
		s.fleet.surveying = true
		s.out.Do(effect.Survey{})
	}
}

// renewSurvey reads the peers again after a beat, or else forgets them.
func (s *State) renewSurvey() {
	switch f := &s.fleet; {
	case f.surveying || f.surveyed.IsZero() || s.out.Now().Sub(f.surveyed) < Beat-periodicInterval/2:
	case s.needsSurvey():
		f.surveying = true
		s.out.Do(effect.Survey{})
	default:
		f.survey = survey{}
	}
}

// awaitsSurvey reports whether no GPU may be given out yet, because a quota counts
// what is about to be read. While Redis is away there is nothing to wait for.
func (s *State) awaitsSurvey() bool {
	return s.fleet.surveying && s.fleet.surveyed.IsZero() && s.hasQuotas() && !s.fleet.bidder.CutOff()
}

// Surveyed is the outcome of effect.Survey. It may also come unasked.
type Surveyed struct{ Hosts []model.Host }

func (in Surveyed) apply(s *State) {
	if s.fleet.surveyed.IsZero() { // plans may have waited for it
		s.replan = true
		s.sampling.RequestSample()
	}
	s.fleet.survey = survey{peers: in.Hosts, surveyed: s.out.Now()}
	s.fleet.owner.LimitsChanged()
	s.rules.StepFleet(model.Machines(in.Hosts))
}
