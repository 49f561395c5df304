package core

import (
	"cmp"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// checkLimit refuses a time limit that a running job cannot be given. For a job on
// another host, that host has the last word.
func (s *State) checkLimit(j *jobs.Job, limit time.Duration) error {
	l, here := s.leases.Get(j.Lease)
	need, until := j.Of.Need, j.Started.Add(limit)
	need.Time = limit
	switch {
	case limit <= 0:
		return model.Refused.Errorf("%s is running, so its --time must be more than 0", j)
	case j.Cancelling || !l.GivesWayBy.IsZero() || s.out.Due(l.Expires):
		return model.Refused.Errorf("%s is already being stopped", j)
	case s.out.Due(until):
		return model.Refused.Errorf("%s has run for %s already, and --time counts from its start",
			j, units.FormatDuration(s.out.Now().Sub(j.Started).Round(time.Second)))
	}
	err := j.Of.CheckWarning(limit)
	if limit > j.Of.Need.Time {
		err = cmp.Or(err, s.limitsOf(j.Of.User.Name).Check(need))
	}
	if err == nil && here && !l.Expires.IsZero() && until.After(l.Expires) {
		err = s.line.Extend(s.placementHost(), &l.Lease, until)
	}
	if err != nil {
		return model.Refused.Errorf("%s cannot have --time %s: %v", j, units.FormatDuration(limit), err)
	}
	return nil
}

// followEdit has the lease and the supervisor of a job that runs here follow what it has become.
func (s *State) followEdit(before *jobs.Job) {
	j, _ := s.jobs.Get(before.ID)
	if j.Name != before.Name {
		s.leases.Rename(j.Lease, leaseNote(&j))
	}
	if j.Of.Need.Time != before.Of.Need.Time {
		s.leases.SetEnd(j.Lease, j.Started.Add(j.Of.Need.Time))
		s.out.AfterCommit(s.limitOf(&j))
	}
}

// limitOf returns what tells a job's supervisor of its present limit.
func (s *State) limitOf(j *jobs.Job) effect.SetLimit {
	l, _ := s.leases.Get(j.Lease)
	return effect.SetLimit{Lease: l.Lease, Limit: j.Of.Need.Time, Warning: j.Of.Warning.For(j.Of.Need.Time, s.graceOf(j))}
}

// Supervisor returns that of a job which runs here, and else the zero Process.
func (s *State) Supervisor(id int64) model.Process {
	j, _ := s.jobs.Get(id)
	l, _ := s.leases.Get(j.Lease)
	return l.Supervisor
}
