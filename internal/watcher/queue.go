package watcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A JobView is a job as `queue --json` shows it.
type JobView struct {
	ID     int64       `json:"id"`
	Name   string      `json:"name"`
	User   string      `json:"user"`
	State  model.State `json:"state"`
	Reason string      `json:"reason"`
	// Host is where it runs or ran, and else where it is to run.
	Host      string     `json:"host"`
	GPUs      []int      `json:"gpus"`
	Attempt   int        `json:"attempt"`
	ExitCode  *int       `json:"exit_code"`
	Submitted time.Time  `json:"submitted"`
	Started   *time.Time `json:"started"`
	Ended     *time.Time `json:"ended"`

	// Owner is the host that accepted it, and so the HOST of HOST:ID.
	Owner string `json:"owner"`
	// Wants is how many GPUs it asks for.
	Wants int `json:"gpu_count"`
	// Sweep is the id of its sweep's first job, and SweepSize how many there are.
	Sweep     int64 `json:"sweep,omitempty"`
	SweepSize int   `json:"sweep_size,omitempty"`
	// GuestOf is the HOST:ID of the job that this is an attempt of.
	GuestOf string `json:"guest_of,omitempty"`
	// Command is shown only to its user and root.
	Command []string `json:"command,omitempty"`
}

// A QueueRequest picks the jobs that wait or run, or with All every one kept.
type QueueRequest struct {
	All bool `json:"all"`
	// Sweeps adds the ended jobs of sweeps that are not over.
	Sweeps bool `json:"sweeps"`
	// Most, unless zero, keeps the running jobs and then the oldest.
	Most int `json:"most"`
}

// Queue lists jobs and waiting commands by id.
func (w *Watcher) Queue(ctx context.Context, c Caller, r QueueRequest) ([]JobView, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return nil, err
	}
	return read(ctx, w, c, func() ([]JobView, error) { return w.listJobs(c, r), nil })
}

func (w *Watcher) listJobs(c Caller, r QueueRequest) []JobView {
	var jobs []*job
	for _, j := range w.jobs.byID {
		if r.All || !j.over() || r.Sweeps && j.batch.open > 0 {
			jobs = append(jobs, j)
		}
	}
	if r.Most > 0 && len(jobs) > r.Most {
		slices.SortFunc(jobs, func(a, b *job) int {
			return cmp.Or(cmp.Compare(rank(b.State == model.Running), rank(a.State == model.Running)), cmp.Compare(a.ID, b.ID))
		})
		jobs = jobs[:r.Most]
	}
	x := w.explainer()
	views := make([]JobView, 0, len(jobs)+len(w.waiters))
	for _, j := range jobs {
		view := w.jobView(j, c)
		if j.State == model.Queued {
			view.Reason = x.reason(j.ID)
		}
		views = append(views, view)
	}
	for _, v := range w.waiters {
		views = append(views, w.waiterView(v, x))
	}
	for _, l := range w.sortedLeases() {
		if l.Run != 0 {
			views = append(views, w.runView(l))
		}
	}
	slices.SortFunc(views, func(a, b JobView) int { return cmp.Compare(a.ID, b.ID) })
	return views
}

// rank orders false before true.
func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

// jobView leaves out the reason of a queued job, which takes an explainer.
func (w *Watcher) jobView(j *job, c Caller) JobView {
	b := j.batch
	view := JobView{
		ID: j.ID, Name: j.Name, User: b.User.Name, State: j.State, Reason: j.Reason, Host: w.host, Owner: w.host,
		GPUs: append([]int{}, j.GPUs...), Attempt: j.Attempt, ExitCode: j.ExitCode, Wants: b.Need.GPUs,
		Submitted: b.Submitted, Started: unlessZero(j.Started), Ended: unlessZero(j.Ended),
	}
	switch {
	case j.State.Waiting() && b.Offer != nil:
		view.Host = b.Offer.Host
	case j.Away != nil:
		view.Host = j.Away.Host
	}
	switch {
	case j.Cancelling && j.Away != nil:
		view.Reason = "being cancelled; if " + j.Away.Host + " is gone for good, cancel --force"
	case j.Cancelling:
		view.Reason = "being cancelled"
	case j.lease != nil && j.lease.unordered:
		view.State, view.Reason, view.GPUs, view.Started = model.Queued, cmp.Or(w.unsaved(), starting), []int{}, nil
	case j.State == model.Lost && !j.over():
		view.Reason += "; its processes still run"
	}
	if b.sweep() {
		view.Sweep, view.SweepSize = b.ID, len(b.jobs)
	}
	if b.Origin != nil {
		view.GuestOf = fmt.Sprintf("%s:%d", b.Origin.Host, b.Origin.Job)
	}
	if w.permit(c, own(b.User, "")) == nil {
		view.Command = model.Convert[string](j.Args)
	}
	return view
}

func (w *Watcher) waiterView(v *waiter, x *explainer) JobView {
	return JobView{
		ID: v.id, Name: cmp.Or(v.Note, "acquire"), User: v.user.Name, State: model.Queued, Reason: x.reason(v.id),
		Host: w.host, Owner: w.host, GPUs: []int{}, Submitted: v.submitted, Wants: v.Need.GPUs,
	}
}

func (w *Watcher) runView(l *lease) JobView {
	return JobView{
		ID: l.Run, Name: l.Note, User: l.User.Name, State: model.Running, Reason: fmt.Sprintf("in a terminal, as PID %d", l.Holder.PID),
		Host: w.host, Owner: w.host, GPUs: append([]int{}, l.GPUs...), Attempt: 1, Submitted: l.Since, Started: new(l.Since), Wants: len(l.GPUs),
	}
}

// runLease returns the lease of the run command with this number, or nil.
func (w *Watcher) runLease(id int64) *lease {
	for _, l := range w.sortedLeases() {
		if l.Run == id && id != 0 {
			return l
		}
	}
	return nil
}
