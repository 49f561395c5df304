package core

import (
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Show describes a job, or a command in a terminal; with id zero, the caller's latest
// job. It also returns the job if the caller may see what is in its folder and its log.
func (s *State) Show(c model.Caller, id int64) (model.JobDetails, *jobs.Job, error) {
	j, err := s.OwnJob(c, id)
	if j.ID == 0 {
		if d, ok := s.showInTerminal(id); ok {
			return d, nil, nil
		}
		return model.JobDetails{}, nil, err
	}
	d := model.JobDetails{JobView: s.explainer().jobView(c, &j), Need: j.Of.Need, Attempts: []model.AttemptView{}}
	for _, a := range j.Attempts() {
		view := model.AttemptView{
			Attempt: a.Attempt, State: a.State, Reason: a.Reason, Host: s.self.Host, GPUs: append([]int{}, a.GPUs...),
			Started: a.Started, Ended: model.UnlessZero(a.Ended), ExitCode: a.ExitCode, PeakMemory: a.PeakMemory, Devices: a.Devices,
		}
		if a.Away != nil {
			view.Host = a.Away.Host
		}
		d.Attempts = append(d.Attempts, view)
	}
	if err != nil { // it is someone else's
		return d, nil, nil
	}
	d.Terms, d.Script, d.Params = &j.Of.Terms, string(j.Script), j.Params
	if j.Of.Offer != nil {
		d.OfferedTo = j.Of.Offer.Host
	}
	return d, &j, nil
}

func (s *State) showInTerminal(id int64) (model.JobDetails, bool) {
	d := model.JobDetails{InTerminal: true, Attempts: []model.AttemptView{}}
	r, waits := s.line.Get(id)
	l, runs := s.runLease(id)
	switch run, ended := s.leases.EndedRun(id); {
	case waits && r.Command != nil:
		d.JobView, d.Need = s.explainer().commandView(r), r.Need
	case runs:
		d.JobView, d.Need.GPUs = s.runView(l), len(l.GPUs)
	case ended:
		d.Need.GPUs, d.JobView = len(run.GPUs), model.JobView{
			ID: id, Name: run.Name, User: run.User.Name, State: model.RunEnded, Reason: "it ran in a terminal, so gpuwatch did not see its exit code",
			Host: s.self.Host, Owner: s.self.Host, GPUs: append([]int{}, run.GPUs...), Attempt: 1, GPUCount: len(run.GPUs),
			Submitted: run.Started, Started: &run.Started, Ended: &run.Ended,
		}
	default:
		return d, false
	}
	return d, true
}

// OwnJobs returns those of the jobs whose logs the caller may read.
func (s *State) OwnJobs(c model.Caller, ids []int64) (own []jobs.Job) {
	for _, id := range ids {
		if j, ok := s.jobs.Get(id); ok && s.self.Permit(c, model.ToOwn(j.Of.User, "")) == nil {
			own = append(own, j)
		}
	}
	return own
}
