package core

import (
	"cmp"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Submit accepts all of a request's jobs or none. The reply's IDs holds the first;
// the others follow it. The request has passed its own Check.
type Submit struct {
	From
	Request model.SubmitRequest
	// Offer is set if other hosts may run the jobs.
	Offer *model.Offer
}

func (in Submit) apply(s *State) {
	if !s.allow(in.From) {
		return
	}
	r, c := &in.Request, in.Caller
	submission := model.Submission{User: c.User, Submitted: s.out.Now(), Terms: r.Terms, Offer: in.Offer}
	submission.Need.Time = s.timeFor(c.Name, r.Need.Time)
	var err error
	submission.After, err = s.parents(r.Parents)
	if err == nil {
		submission.AfterAny, err = s.PickJobs(r.AnyParents)
	}
	if s.refuse(in.From, cmp.Or(err, s.checkTerms(c, &submission), s.checkRoom(c, len(r.Commands)))) {
		return
	}
	if r.DryRun {
		s.out.Reply(effect.Reply{Call: in.Call, IDs: []int64{0}})
		return
	}
	submission.ID = s.newIDs(len(r.Commands))
	s.jobs.Submit(in.Call, submission, model.JobEnvironment{
		Dir: r.Dir, Env: r.Env, Umask: r.Umask & 0o777, GID: c.GID, Groups: c.Groups, OpenFiles: r.OpenFiles, MaxOpenFiles: c.MaxOpenFiles,
		Checkout: r.Checkout,
	}, r.Commands)
}

// parents resolves --after.
func (s *State) parents(ranges []model.JobRange) ([]int64, error) {
	ids, err := s.PickJobs(ranges)
	for _, id := range ids {
		if j, _ := s.jobs.Get(id); j.Over && j.State != model.Succeeded {
			return nil, model.Refused.Errorf("--after: %s %s; retry it first", &j, jobs.Ending(&j.Job))
		}
	}
	return ids, err
}

func (s *State) checkTerms(c model.Caller, submission *model.Submission) error {
	limit := s.timeFor(submission.User.Name, submission.Need.Time)
	if err := cmp.Or(submission.CheckWarning(limit), s.checkNotifiers(submission.Notify, c.Name)); err != nil {
		return err
	}
	if submission.Offer != nil {
		return s.CheckAnywhere(c, submission.Need)
	}
	return s.CheckHere(c, submission.Need)
}

func (s *State) checkNotifiers(names []string, user string) error {
	for _, name := range names {
		if err := s.checkNotifier(name, user); err != nil {
			return model.Invalid.Errorf("--notify: %v", err)
		}
	}
	return nil
}

// checkNotifier returns an error if a notifier could never reach a user.
func (s *State) checkNotifier(name, user string) error {
	if _, err := s.cfg.Notifier(name); err != nil {
		return err
	}
	if _, known := s.cfg.Address(name, user); known {
		return nil
	}
	return s.cfg.Reaches(name)
}
