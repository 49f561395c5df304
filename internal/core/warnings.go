package core

import (
	"cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/actions"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

var errWarningOver = model.Refused.Errorf("this warning is out of date, so nothing was done")

// AnswerWarning puts off the reaps that a user was warned of, or gives up their subjects now.
type AnswerWarning struct {
	From
	Answer model.WarningAnswer
}

func (in AnswerWarning) apply(s *State) {
	owner := model.User{Name: in.Answer.User, UID: model.NoAccount}
	if owner.Name == in.Caller.Name {
		owner = in.Caller.User
	}
	if !s.allow(in.From, model.ToOwn(owner, "answer this warning")) {
		return
	}
	s.out.Reply(effect.Reply{Call: in.Call, Err: in.carryOut(s)})
}

func (in AnswerWarning) carryOut(s *State) (err error) {
	if !in.Answer.Release {
		if !s.rules.Keep(in.Answer) {
			return errWarningOver
		}
		s.out.Logf("%s has answered a warning: the GPUs are still in use", in.Caller.Name)
		return nil
	}
	reaps := s.rules.TakeWarned(in.Answer)
	if len(reaps) == 0 {
		return errWarningOver
	}
	for _, r := range reaps {
		err = cmp.Or(err, s.giveUp(r, in.Caller.Name))
	}
	return err
}

// giveUp does what the subject's user could do in a terminal: release, cancel or kill.
func (s *State) giveUp(r actions.Reap, by string) error {
	l, ours := s.leases.Get(r.Lease)
	switch {
	case r.OfLease && !ours:
		return model.Refused.Errorf("another watcher or program holds this lease, so release it there")
	case r.OfLease && l.Job != 0:
		return s.cancelJob(l.Job, false)
	case r.OfLease:
		s.leases.EndHold(l.ID, event.LeaseReleased, "released by "+by)
		return nil
	}
	r.Kill = true
	if targets, known := s.targetsOf(r); !known || !s.reapProcesses(r, targets) {
		return model.Refused.Errorf("the watcher cannot stop PID %d; stop it yourself on %s", r.PID, s.self.Host)
	}
	return nil
}
