package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Edit changes each of some jobs that the request suits, or none if the change fails a
// check that a submit would. The reply's IDs lists them. Its Lines say why others stay as
// they are, leaving out those that an edit finds ended.
type Edit struct {
	From
	Request *model.EditRequest
	// IDs are the jobs of this step, and Picked those of all the request's. Both are in order.
	IDs, Picked []int64
	// Offers has the jobs whose offer changes. Nil keeps one to this host.
	Offers map[int64]*model.Offer
	// FromOwner is set if the jobs are guests, and their owner asks.
	FromOwner bool
	// DryRun only checks the request. A real run is for the jobs that have passed one.
	DryRun bool
	// Changed has the jobs that earlier steps have changed, and More is set unless this
	// step is the last, which reports on the whole request.
	Changed []int64
	More    bool
}

// A change is what one job is to become.
type change struct {
	job     jobs.Job
	own     model.OwnTerms
	command model.Command
}

func (in Edit) apply(s *State) {
	if !s.allow(in.From) {
		return
	}
	changes, skipped, err := in.plan(s)
	if s.refuse(in.From, err) {
		return
	}
	reply := effect.Reply{Call: in.Call, Lines: skipped}
	for _, c := range changes {
		reply.IDs = append(reply.IDs, c.job.ID)
	}
	if !in.DryRun {
		if !in.More && !in.FromOwner { // first, so that an edit of --notify cannot hide itself
			all := slices.Concat(in.Changed, reply.IDs)
			s.jobs.RaiseEdited(all, in.Request.Subjects())
			if in.Request.Retry {
				reply.Lines = append(s.jobs.LeftWaiting(all), reply.Lines...)
			}
		}
		for _, c := range changes {
			s.change(c, in.Request.Retry)
		}
	}
	s.out.Reply(reply)
}

func (in Edit) plan(s *State) (changes []change, skipped []string, err error) {
	var checked change // the jobs of a sweep mostly have the same terms, so one check does for all
	for _, id := range in.IDs {
		if err := s.mayControl(in.Caller, Change, id); err != nil {
			return nil, nil, err
		}
		j, _ := s.jobs.Get(id)
		c := in.propose(&j)
		if j.State.Ended() && !in.Request.Retry && len(in.Picked) > 1 {
			continue
		}
		if err := in.suits(s, &c); err != nil {
			skipped = append(skipped, err.Error())
			continue
		}
		switch {
		case j.State == model.Running:
		case checked.job.Submission == j.Submission && checked.job.Own == nil && j.Own == nil && checked.own.Offer == c.own.Offer:
			c.own = checked.own
		default:
			if err := in.check(s, &c); err != nil {
				return nil, nil, err
			}
			checked = c
		}
		changes = append(changes, c)
	}
	return changes, skipped, nil
}

func (in Edit) propose(j *jobs.Job) change {
	r := in.Request
	c := change{*j, model.OwnTerms{Terms: j.Of.With(r.Terms, r.Fields), Offer: j.Of.Offer}, j.Command}
	if offer, ok := in.Offers[j.ID]; ok {
		c.own.Offer = offer
	}
	if command, ok := r.Commands[j.ID]; ok {
		c.command = command
	}
	return c
}

// suits returns an error unless a job is in a state that allows the change.
func (in Edit) suits(s *State, c *change) error {
	j, r := &c.job, in.Request
	switch origin := j.Of.Origin; {
	case r.Retry && j.State.Waiting() && !in.DryRun: // the retry of a job that it waits for has revived it
		return nil
	case r.Retry:
		return s.jobs.MayRetry(j.ID, func(id int64) bool {
			parent, _ := s.jobs.Get(id)
			_, picked := slices.BinarySearch(in.Picked, id)
			return r.Parents != nil || picked && parent.Over
		})
	case origin != nil && !in.FromOwner:
		return model.Refused.Errorf("%s was submitted on another host; edit it as %s:%d", j, origin.Host, origin.Job)
	case j.State == model.Succeeded:
		return model.Refused.Errorf("%s has succeeded; to run it again, submit it again", j)
	case j.State.Ended():
		return model.Refused.Errorf("%s %s; `gpuwatch retry %d` queues it again, and accepts the same flags as edit", j, jobs.Ending(&j.Job), j.ID)
	case j.State.Waiting():
		return nil
	}
	others := slices.DeleteFunc(j.Of.Differences(c.own.Terms), func(name string) bool { return name == model.TimeField })
	if len(others) > 0 || r.Parents != nil || r.AnyParents != nil || r.Host != nil || !slices.Equal(j.Args, c.command.Args) || j.Output != c.command.Output {
		return model.Refused.Errorf("%s is running, so only its --time and --name can change; for more, cancel it, and retry it with the new flags", j)
	}
	if limit := c.own.Need.Time; limit != j.Of.Need.Time {
		return s.checkLimit(j, limit)
	}
	return nil
}

// check completes the terms of a job that is to wait, and checks them as for a submit by its user.
func (in Edit) check(s *State, c *change) (err error) {
	j, r, t := &c.job, in.Request, &c.own.Terms
	t.Need.Time = s.timeFor(j.Of.User.Name, t.Need.Time)
	if r.Parents != nil {
		t.After, err = s.parents(*r.Parents)
	}
	if r.AnyParents != nil && err == nil {
		t.AfterAny, err = s.PickJobs(*r.AnyParents)
	}
	if err != nil {
		return err
	}
	if latest := slices.Max(slices.Concat([]int64{0}, t.After, t.AfterAny)); latest >= j.Submission {
		return model.Refused.Errorf("%s can wait only for jobs that were submitted before it, and job %d was not", j, latest)
	}
	if len(t.Differences(t.InSweep(&j.Of.Terms))) > 0 && s.jobs.OthersWait(j.ID, in.Picked) {
		return model.Refused.Errorf("--after, --after-any, --max-running and --notify are the same for a whole sweep; name all of it: %s", sweepIDs(j))
	}
	asked := model.Submission{User: j.Of.User, Terms: *t, Offer: c.own.Offer}
	if t.Need.Priority > j.Of.Need.Priority {
		err = s.checkPriority(in.Caller, t.Need.Priority)
	}
	asked.Need.Priority = 0 // root may have raised it for the user
	return cmp.Or(err, s.checkTerms(model.Caller{User: j.Of.User}, &asked))
}

func sweepIDs(j *jobs.Job) string { return fmt.Sprintf("%d-%d", j.Of.ID, j.Of.ID+int64(j.Size)-1) }

func (s *State) change(c change, retry bool) {
	// It leaves the lines under its old terms, with any draft, and syncJobs puts it back.
	id := c.job.ID
	j, _ := s.jobs.Get(id)
	j.Ready = false
	s.line.Remove(id)
	s.fleet.owner.Update(&j)
	s.jobs.Edit(id, c.own, c.command)
	switch {
	case retry:
		_ = s.jobs.Retry(id) // refused if the retry of a job that it waits for has revived it
	case j.Lease != "":
		s.followEdit(&j)
	}
}
