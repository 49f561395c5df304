package core

import (
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// beginAttempt confirms a draft as a job's lease. The job starts once that is committed.
func (s *State) beginAttempt(id int64, draft model.Lease) {
	j, _ := s.jobs.Get(id)
	s.leases.ConfirmJob(draft.ID, id, leaseNote(&j), s.timeFor(j.Of.User.Name, j.Of.Need.Time))
	s.jobs.Start(id, &draft)
}

func leaseNote(j *jobs.Job) string {
	if origin := j.Of.Origin; origin != nil {
		return fmt.Sprintf("%s, for %s:%d", j.Name, origin.Host, origin.Job)
	}
	return j.Name
}

// startAttempts gives their orders to the supervisors whose leases have been committed.
func (s *State) startAttempts() {
	for _, l := range s.leases.TakeUnstarted() {
		j, _ := s.jobs.Get(l.Job)
		if j.Cancelling {
			s.leases.End(l.ID)
			s.jobs.Unstart(j.ID)
			continue
		}
		start := effect.StartJob{
			Lease: l, Job: j.Job, Grant: s.grantOf(&l, j.ID), Limit: s.timeFor(j.Of.User.Name, j.Of.Need.Time), Grace: s.graceOf(&j), Tail: len(j.Of.Notify) > 0,
		}
		start.Grant.Index, start.Container = j.Index, j.Of.Container
		start.Heading = heading(&j)
		if l.Borrowed && !l.Preemptible { // the request that it is held for has not agreed to wait longer
			start.Grace = min(start.Grace, s.cfg.Queue.Grace)
		}
		start.Warning = j.Of.Warning.For(start.Limit, s.graceOf(&j))
		if origin := j.Of.Origin; origin != nil {
			start.Grant.Job, start.Tail = origin.Job, origin.Tail
		}
		s.out.Do(start)
	}
}

func heading(j *jobs.Job) string {
	attempt := j.Attempt
	if j.Of.Origin != nil {
		attempt = j.Of.Origin.Attempt
	}
	if attempt < 2 {
		return ""
	}
	return fmt.Sprintf("attempt %d starts at %s, with %s", attempt, j.Started.Format(time.DateTime), text.GPUs(j.GPUs))
}

func (s *State) grantOf(l *model.Lease, job int64) model.Grant {
	return model.Grant{Job: job, GPUs: l.GPUs, UUIDs: l.UUIDs, ByUUID: s.cfg.Queue.UUIDs || s.byUUID || mig.Among(l.UUIDs) != ""}
}

// cancelJob ends a job. One that runs is cancelled once its processes are gone, or
// with force once its host has been asked to end them.
func (s *State) cancelJob(id int64, force bool) error {
	j, _ := s.jobs.Get(id)
	away := j.State == model.Running && j.Away != nil
	err := s.jobs.Cancel(id, away && force)
	switch {
	case err != nil:
	case away:
		s.fleet.owner.AskAfter(id, *j.Away, true)
		s.nextPeriodic = s.out.Now()
	case j.Lease != "":
		s.cancelled = append(s.cancelled, id)
		s.out.CommitNow()
	}
	return err
}

// stopCancelled ends the processes of cancelled jobs. It does so also if the cancel
// could not be saved, for this may be the job that fills the disk.
func (s *State) stopCancelled(saved bool) {
	for _, id := range s.cancelled {
		j, _ := s.jobs.Get(id)
		switch l, _ := s.leases.Get(j.Lease); {
		case !j.Cancelling || l.Unstarted:
		case j.State == model.Lost:
			s.leases.EndStrays(l.ID)
		default:
			s.out.Do(effect.StopJob{Lease: l.Lease, Attempt: j.Attempt, Unsaved: !saved})
		}
	}
	if saved {
		s.cancelled = nil
	}
}

// AttemptEnded says that a job's supervisor has reported, or has exited.
type AttemptEnded struct {
	Lease string
	// Result is nil if nobody saw how it ended.
	Result *model.Result
	// Strays is set if it has processes left. The input comes again when they are gone.
	Strays bool
	// NeverBegan is set if that is certain, and Cause then says why, if it is known.
	NeverBegan bool
	Cause      string
}

func (in AttemptEnded) apply(s *State) {
	l, _ := s.leases.Get(in.Lease)
	j, _ := s.jobs.Get(l.Job)
	why := "its supervisor died"
	if l.Supervisor.Boot != s.self.Process.Boot {
		why = "the host rebooted"
	}
	if in.Strays {
		s.jobs.LoseSupervisor(j.ID, why)
		if j.Cancelling || j.Of.Container != nil {
			s.leases.EndStrays(l.ID)
		}
		return
	}
	s.leases.End(l.ID)
	switch {
	case j.State == model.Lost || in.Result == nil && !in.NeverBegan:
		s.jobs.Lose(j.ID, why)
	case in.Result != nil:
		s.jobs.Finish(j.ID, *in.Result)
	default:
		s.jobs.Unstart(j.ID)
		s.syncJobs()
		if _, inLine := s.line.Get(j.ID); inLine && in.Cause != "" {
			s.line.Failed(j.ID, in.Cause)
		}
	}
}
