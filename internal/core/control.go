package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A Verb is something that a user does to jobs.
type Verb string

// The verbs.
const (
	Cancel Verb = "cancel" // one that runs is cancelled once its processes are gone
	Pause  Verb = "pause"  // keeps a waiting job from starting
	Resume Verb = "resume" // puts a paused job back in its place
	Change Verb = "edit"   // is carried out by Edit, not by Control
	Retry  Verb = "retry"  // queues a job again that did not succeed, and those that it took down
)

// PickJobs returns the ids of the jobs in order. A range may have gaps, but not be empty.
func (s *State) PickJobs(ranges []model.JobRange) (ids []int64, err error) {
	picked := map[int64]bool{}
	for _, r := range ranges {
		if r.Host != "" && r.Host != s.self.Host {
			return nil, model.Refused.Errorf("job %s:%d belongs to another host; here you can name only jobs of this host", r.Host, r.From)
		}
		found := false
		for id := max(r.From, 1); id <= min(r.To, s.counters.LastJob); id++ {
			if s.jobs.Has(id) && !picked[id] {
				picked[id], ids = true, append(ids, id)
			}
			found = found || picked[id]
		}
		if !found {
			return nil, s.noSuchJob(r.From)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

func (s *State) noSuchJob(id int64) error {
	if _, ok := s.inTerminal(id); ok {
		return model.Refused.Errorf("job %[1]d runs in a terminal, so it has no log and cannot be changed; to stop it, run `gpuwatch cancel %[1]d`", id)
	}
	if _, ok := s.leases.EndedRun(id); ok {
		return model.Refused.Errorf("job %[1]d ran in a terminal and has ended, so gpuwatch has neither its log nor its exit code; see `gpuwatch show %[1]d`", id)
	}
	return model.Refused.Errorf("there is no job %d; `gpuwatch queue --all` lists all the jobs that the watcher remembers", id)
}

// inTerminal returns whose a number in the queue is, if it is a command's and no job's.
func (s *State) inTerminal(id int64) (model.User, bool) {
	if r, ok := s.line.Get(id); ok && r.Command != nil {
		return r.Owner, true
	}
	l, ok := s.runLease(id)
	return l.User, ok
}

// runLease returns the lease of the run command with this number, if there is one.
func (s *State) runLease(id int64) (leases.Lease, bool) {
	for _, l := range s.leases.Where(func(l *leases.Lease) bool { return l.Run == id && id != 0 }) {
		return l, true
	}
	return leases.Lease{}, false
}

// PickFor returns the ids that a request means, in the order in which Control should
// take them, or an error unless the caller may touch them all.
func (s *State) PickFor(c model.Caller, verb Verb, r model.JobsRequest) ([]int64, error) {
	if len(r.Jobs) == 1 && r.Jobs[0].From == r.Jobs[0].To && verb == Cancel {
		if _, ok := s.inTerminal(r.Jobs[0].From); ok {
			return []int64{r.Jobs[0].From}, nil
		}
	}
	ids, err := s.Pick(c, r)
	if r.All {
		ids = slices.DeleteFunc(ids, func(id int64) bool { j, _ := s.jobs.Get(id); return j.Over })
	}
	if verb == Retry && err == nil {
		err = s.checkRoom(c, len(ids))
	}
	for _, id := range ids {
		err = cmp.Or(err, s.mayControl(c, verb, id))
	}
	if verb == Cancel { // dependants first, so that they count as cancelled by hand
		slices.Reverse(ids)
	}
	return ids, err
}

// Pick returns the ids that a request means, in order.
func (s *State) Pick(c model.Caller, r model.JobsRequest) ([]int64, error) {
	switch {
	case r.All:
		return s.pickOwn(c, func(j *jobs.Job) bool { return !j.Over || j.Open > 0 }), nil
	case !r.Failed:
		return s.PickJobs(r.Jobs)
	case len(r.Jobs) > 0:
		return s.pickFailedAmong(r.Jobs)
	}
	if ids := s.pickOwn(c, hasFailed); len(ids) > 0 {
		return ids, nil
	}
	return nil, model.Refused.Errorf("none of your jobs has failed")
}

func (s *State) pickOwn(c model.Caller, match func(*jobs.Job) bool) (ids []int64) {
	for j := range s.jobs.All() {
		if j.Of.User.UID == c.UID && j.Of.Origin == nil && match(&j) {
			ids = append(ids, j.ID)
		}
	}
	return ids
}

// pickFailedAmong takes a sweep's first id, by itself, for all of that sweep.
func (s *State) pickFailedAmong(ranges []model.JobRange) ([]int64, error) {
	r := ranges[0]
	if j, ok := s.jobs.Get(r.From); ok && len(ranges) == 1 && r.From == r.To && j.Submission == j.ID {
		ranges = []model.JobRange{{Host: r.Host, From: j.ID, To: j.ID + int64(j.Size) - 1}}
	}
	ids, err := s.PickJobs(ranges)
	ids = slices.DeleteFunc(ids, func(id int64) bool { j, _ := s.jobs.Get(id); return !hasFailed(&j) })
	if err == nil && len(ids) == 0 {
		err = model.Refused.Errorf("none of these jobs has failed")
	}
	return ids, err
}

func hasFailed(j *jobs.Job) bool {
	return j.Over && j.State != model.Succeeded && j.State != model.Cancelled
}

func (s *State) mayControl(c model.Caller, verb Verb, id int64) error {
	j, ok := s.jobs.Get(id)
	switch {
	case !ok:
		return s.noSuchJob(id)
	case j.Of.User.UID == c.UID:
		return nil
	}
	return s.self.Permit(c, model.ToOwn(j.Of.User, fmt.Sprintf("%s job %d", verb, id)))
}

// Control applies a verb to each of the jobs that it suits. The reply's IDs lists
// them, and only if there is none does it have an error.
type Control struct {
	From
	Verb Verb
	IDs  []int64
	// Force, for Cancel, gives up on a job whose host does not answer.
	Force bool
}

func (in Control) apply(s *State) {
	if !s.allow(in.From) {
		return
	}
	reply := effect.Reply{Call: in.Call}
	for _, id := range in.IDs {
		if err := in.control(s, id); err != nil {
			reply.Err = cmp.Or(reply.Err, err)
		} else {
			reply.IDs = append(reply.IDs, id)
		}
	}
	if len(reply.IDs) > 0 {
		reply.Err = nil
	}
	s.out.Reply(reply)
}

func (in Control) control(s *State, id int64) error {
	if in.Verb == Cancel && !s.jobs.Has(id) {
		return s.cancelInTerminal(in.Caller, id)
	}
	if err := s.mayControl(in.Caller, in.Verb, id); err != nil {
		return err
	}
	switch in.Verb {
	case Cancel:
		return s.cancelJob(id, in.Force)
	case Pause:
		return s.jobs.Pause(id, in.Caller.Name)
	case Resume:
		return s.jobs.Resume(id)
	}
	return s.jobs.Retry(id)
}

func (s *State) cancelInTerminal(c model.Caller, id int64) error {
	owner, ok := s.inTerminal(id)
	if !ok {
		return s.noSuchJob(id)
	}
	if err := s.self.Permit(c, model.ToOwn(owner, fmt.Sprintf("cancel %d", id))); err != nil {
		return err
	}
	if r, waits := s.line.Get(id); waits {
		s.turnAway(r, "cancelled by "+c.Name+" while it waited")
	} else {
		l, _ := s.runLease(id)
		s.leases.CancelRun(l.ID)
	}
	return nil
}
