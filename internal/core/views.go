package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/waiting"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Snapshot returns the latest, or nil, with the leases that there are by now. It
// leaves out those that show only as locks. The error is that of the last sample.
func (s *State) Snapshot() (*sampler.Snapshot, error) {
	if s.sampling.Latest() == nil {
		return nil, s.sampling.Failure()
	}
	now := *s.sampling.Latest()
	s.addWork(&now)
	return s.withUnusedBookings(&now), s.sampling.Failure()
}

// Leases returns this watcher's leases of GPUs, and those that guards show.
func (s *State) Leases() []sampler.Lease { return s.knownLeases() }

// Overview returns the watcher at a glance.
func (s *State) Overview() model.Overview {
	o := model.Overview{
		Host: s.self.Host, Jobs: s.jobs.Counts(), Rules: s.rules.Status(), Deliveries: s.sender.Counts(),
		Guards: map[string]bool{}, InFleet: s.setup.InFleet,
	}
	o.Snapshot, _ = s.Snapshot()
	s.sampling.Describe(&o)
	for _, g := range s.guards.all {
		o.Guards[g.Key] = !g.failing && !g.cutOff
	}
	if err := s.out.Failure(); err != nil {
		o.StoreError = err.Error()
	}
	return o
}

// Waiting counts the jobs that have yet to start.
func (s *State) Waiting() int { return s.jobs.Waiting() }

// Behind reports whether jobs are about to be cancelled or revived with one that they wait for.
func (s *State) Behind() bool { return s.jobs.Behind() && s.out.Failure() == nil }

// NeedsSupervisor reports whether a request waits, and whether that is likely to stay
// so for a while.
func (s *State) NeedsSupervisor() (needed, forAWhile bool) {
	return s.line.Len() > 0, !s.sampling.Busy()
}

// QueuePage is how many jobs Queue lists at once, if the request has no Most. After
// so many, or more, the rest must be asked for.
const QueuePage = 10_000

// Queue lists jobs and waiting commands by id.
func (s *State) Queue(c model.Caller, r model.QueueRequest) []model.JobView {
	room := r.Limit - s.jobs.Counts()[model.Running] // for those that do not run
	views, x := []model.JobView{}, s.explainer()
	listed, sweeps := s.jobs.Open(), folding{}
	if r.All {
		listed = s.jobs.All()
	}
	var j jobs.Job // one for all, or each would be copied to the heap
	end := int64(math.MaxInt64)
	for j = range listed {
		if r.Limit <= 0 && len(views) == QueuePage {
			end = j.ID - 1
			break
		}
		if j.ID <= r.After || j.Over && !r.All && (!r.Sweeps || j.Open == 0) || !r.Matches(c, j.Of.User, j.State) || sweeps.count(&j, views) {
			continue
		}
		if j.State != model.Running {
			room--
		}
		if r.Limit <= 0 || j.State == model.Running && len(views) < r.Limit || j.State != model.Running && room >= 0 {
			if r.Fold {
				sweeps.list(&j, len(views))
			}
			views = append(views, x.jobView(c, &j))
		}
	}
	for _, command := range s.line.Commands() {
		if r.Matches(c, command.Owner, model.Queued) {
			views = append(views, x.commandView(command))
		}
	}
	for _, l := range s.leases.Where(func(l *leases.Lease) bool { return l.Run != 0 && r.Matches(c, l.User, model.Running) }) {
		views = append(views, s.runView(l))
	}
	views = slices.DeleteFunc(views, func(v model.JobView) bool { return v.ID <= r.After || v.ID > end })
	slices.SortFunc(views, func(a, b model.JobView) int { return cmp.Compare(a.ID, b.ID) })
	return views
}

// jobView leaves out the reason of a queued job, which takes an explainer.
func (s *State) jobView(c model.Caller, j *jobs.Job) model.JobView {
	of := &j.Of
	view := model.JobView{
		ID: j.ID, Name: j.Name, User: of.User.Name, State: j.State, Reason: j.Reason, Host: s.self.Host, Owner: s.self.Host,
		GPUs: append([]int{}, j.GPUs...), Attempt: j.Attempt, ExitCode: j.ExitCode, GPUCount: of.Need.GPUs,
		MIG: of.Need.MIG, Devices: j.Devices,
		Submitted: of.Submitted, Started: model.UnlessZero(j.Started), Ended: model.UnlessZero(j.Ended),
	}
	switch {
	case j.State.Waiting() && of.Offer != nil:
		view.Host = of.Offer.Host
	case j.Away != nil:
		view.Host = j.Away.Host
	}
	switch l, _ := s.leases.Get(j.Lease); {
	case j.Cancelling && j.Away != nil:
		view.Reason = "being cancelled; if " + j.Away.Host + " will not come back, use cancel --force"
	case j.Cancelling:
		view.Reason = "being cancelled"
	case l.Unstarted:
		view.State, view.Reason, view.GPUs, view.Devices, view.Started = model.Queued, cmp.Or(s.unsaved(), starting), []int{}, nil, nil
	case j.State == model.Running && !l.GivesWayBy.IsZero():
		view.Reason = fmt.Sprintf("gives way to %s by %s", j.GivesWayTo, l.GivesWayBy.In(s.out.Now().Location()).Format(time.TimeOnly))
	case j.State == model.Lost && !j.Over:
		view.Reason += "; its processes still run"
	}
	view.Reason = j.WithLastWarning(view.Reason)
	view.Preemptible, view.Requeued = of.Need.Preemptible, j.Requeued
	if j.Size > 1 {
		view.Sweep, view.SweepSize = of.ID, j.Size
	}
	if of.Origin != nil {
		view.GuestOf = fmt.Sprintf("%s:%d", of.Origin.Host, of.Origin.Job)
	}
	if s.self.Permit(c, model.ToOwn(of.User, "")) == nil {
		view.Command = model.Convert[string](j.Args)
	}
	return view
}

func (x *explainer) jobView(c model.Caller, j *jobs.Job) model.JobView {
	view := x.s.jobView(c, j)
	if j.State == model.Queued {
		view.Reason = j.WithLastWarning(x.reason(j.ID))
	}
	return view
}

func (x *explainer) commandView(r waiting.Request) model.JobView {
	return model.JobView{
		ID: r.ID, Name: cmp.Or(r.Command.Note, "acquire"), User: r.User, State: model.Queued, Reason: x.reason(r.ID),
		Host: x.s.self.Host, Owner: x.s.self.Host, GPUs: []int{}, Submitted: r.Submitted, GPUCount: r.Need.GPUs, MIG: r.Need.MIG,
	}
}

func (s *State) runView(l leases.Lease) model.JobView {
	return model.JobView{
		ID: l.Run, Name: l.Note, User: l.User.Name, State: model.Running, Reason: fmt.Sprintf("in a terminal, as PID %d", l.Holder.PID),
		Host: s.self.Host, Owner: s.self.Host, GPUs: append([]int{}, l.GPUs...), Attempt: 1, Submitted: l.Since, Started: new(l.Since), GPUCount: len(l.GPUs),
		Devices: l.UUIDs,
	}
}

// SkipOver returns ids from the first job on that is not over.
func (s *State) SkipOver(ids []int64) []int64 {
	for len(ids) > 0 {
		if j, kept := s.jobs.Get(ids[0]); kept && !j.Over {
			break
		}
		ids = ids[1:]
	}
	return ids
}

// CountJobs tells how these jobs stand.
func (s *State) CountJobs(c model.Caller, ids []int64) model.JobCounts {
	counts := model.JobCounts{Counts: map[model.State]int{}}
	for _, id := range ids {
		j, kept := s.jobs.Get(id)
		if !kept {
			continue
		}
		counts.Counts[j.State]++
		if !j.Over {
			counts.Open++
		} else if counts.Failure == nil && j.State != model.Succeeded {
			counts.Failure = new(s.jobView(c, &j))
		}
	}
	return counts
}

// OwnJob returns a job whose log the caller may read: with id zero, their latest.
func (s *State) OwnJob(c model.Caller, id int64) (jobs.Job, error) {
	if id == 0 {
		if id = s.jobs.Latest(c.UID); id == 0 {
			return jobs.Job{}, model.Refused.Errorf("you have no job yet; `gpuwatch submit -- CMD` queues one")
		}
	}
	j, ok := s.jobs.Get(id)
	if !ok {
		return j, s.noSuchJob(id)
	}
	return j, s.self.Permit(c, model.ToOwn(j.Of.User, fmt.Sprintf("read the log of job %d", id)))
}

// Guest returns an attempt that runs or ran here for another watcher, if there is one.
func (s *State) Guest(owner, token string) (jobs.Job, bool) { return s.fleet.guests.Get(owner, token) }
