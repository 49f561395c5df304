package watcher

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// A JobsRequest picks jobs of this watcher.
type JobsRequest struct {
	Jobs []sweep.Ref `json:"jobs"`
	// Failed, for Retry, picks all of the caller's that failed, timed out or were lost.
	Failed bool `json:"failed"`
	// Force, for Cancel, gives up on a job whose host does not answer.
	Force bool `json:"force"`
}

// pickJobs returns the jobs in order. A range may have gaps, but not be empty.
func (w *Watcher) pickJobs(refs []sweep.Ref) ([]*job, error) {
	picked := map[int64]*job{}
	for _, ref := range refs {
		if ref.Host != "" && ref.Host != w.host {
			return nil, refusef("job %s:%d is another host's, and only jobs of this one will do here", ref.Host, ref.From)
		}
		found := false
		for id := max(ref.From, 1); id <= min(ref.To, w.vitals.LastJob); id++ {
			if j := w.jobs.byID[id]; j != nil {
				picked[id], found = j, true
			}
		}
		if !found {
			return nil, w.noSuchJob(ref.From)
		}
	}
	return slices.SortedFunc(maps.Values(picked), func(a, b *job) int { return cmp.Compare(a.ID, b.ID) }), nil
}

func (w *Watcher) noSuchJob(id int64) error {
	if w.inTerminal(id) {
		return refusef("%d is a run or an acquire in someone's terminal, which can only be cancelled, by itself", id)
	}
	return refusef("there is no job %d; `gpuwatch queue --all` lists those that are kept", id)
}

// parents resolves --after.
func (w *Watcher) parents(refs []sweep.Ref) (ids []int64, err error) {
	jobs, err := w.pickJobs(refs)
	for _, j := range jobs {
		if j.over() && j.State != model.Succeeded {
			return nil, refusef("--after: %s %s; retry it first", j, j.ending())
		}
		ids = append(ids, j.ID)
	}
	return ids, err
}

// control applies an action to each of the jobs that it suits, and returns their
// ids. It touches none unless the caller may touch all.
func (w *Watcher) control(c Caller, jobs []*job, verb string, action func(*job) error) (done []int64, err error) {
	for _, j := range jobs {
		if err := w.permit(c, own(j.batch.User, fmt.Sprintf("%s job %d", verb, j.ID))); err != nil {
			return nil, err
		}
	}
	for _, j := range jobs {
		unsuited := action(j)
		err = cmp.Or(err, unsuited)
		if unsuited == nil {
			done = append(done, j.ID)
		}
	}
	if len(done) > 0 {
		return done, nil
	}
	return nil, err
}

func (w *Watcher) controlPicked(ctx context.Context, c Caller, r JobsRequest, verb string, action func(*job) error) ([]int64, error) {
	return write(ctx, w, c, func() ([]int64, error) {
		jobs, err := w.pickJobs(r.Jobs)
		if err != nil {
			return nil, err
		}
		return w.control(c, jobs, verb, action)
	})
}

// Cancel ends jobs. One that runs is cancelled once its processes are gone.
func (w *Watcher) Cancel(ctx context.Context, c Caller, r JobsRequest) ([]int64, error) {
	return write(ctx, w, c, func() ([]int64, error) {
		if len(r.Jobs) == 1 && r.Jobs[0].From == r.Jobs[0].To && w.inTerminal(r.Jobs[0].From) {
			return w.cancelInTerminal(c, r.Jobs[0].From)
		}
		jobs, err := w.pickJobs(r.Jobs)
		if err != nil {
			return nil, err
		}
		// Dependants first, so that they count as cancelled by hand.
		slices.Reverse(jobs)
		done, err := w.control(c, jobs, "cancel", func(j *job) error { return w.cancel(j, r.Force) })
		slices.Reverse(done)
		return done, err
	})
}

// inTerminal reports whether a number in the queue is a command's, and no job's.
func (w *Watcher) inTerminal(id int64) bool { return w.waiters[id] != nil || w.runLease(id) != nil }

func (w *Watcher) cancelInTerminal(c Caller, id int64) ([]int64, error) {
	var owner model.User
	var cancel func()
	if v := w.waiters[id]; v != nil {
		owner, cancel = v.user, func() { w.turnAway(v, "cancelled by "+c.Name+" while it waited") }
	} else {
		l := w.runLease(id)
		owner, cancel = l.User, func() { go runner.End(w.ctx, w.cfg.Queue.Grace, runner.Family(l.Holder)) }
	}
	if err := w.permit(c, own(owner, fmt.Sprintf("cancel %d", id))); err != nil {
		return nil, err
	}
	cancel()
	return []int64{id}, nil
}

func (w *Watcher) cancel(j *job, force bool) error {
	if j.over() {
		return refusef("%s has ended already: it %s", j, j.ending())
	}
	j.Cancelling = true
	switch {
	case j.State.Waiting():
		w.conclude(j, model.Cancelled, "")
	case j.Away != nil && force:
		w.fleet.askAfter(j)
		w.conclude(j, model.Cancelled, "")
	default:
		w.saveJob(j)
		w.then(func() { w.stopAttempt(j) })
		// Also if the commit fails, for this may be the job that fills the disk.
		w.pending.replies = append(w.pending.replies, func(failure error) {
			if failure != nil && j.lease != nil {
				w.stopAttempt(j)
			}
		})
	}
	return nil
}

func (w *Watcher) stopAttempt(j *job) {
	switch {
	case !j.Cancelling: // it has ended meanwhile
	case j.lease == nil:
		w.fleet.askAfter(j)
	case j.State == model.Lost:
		w.tendLost(j.lease, j)
	case w.pending.failure == nil:
		_ = runner.Stop(j.lease.Supervisor, w.folder(j), j.Attempt) // a supervisor that is gone is being seen to
	case !j.lease.unordered:
		// Stop's marker could outlast a cancel that is not saved, and the next
		// watcher would take it for a start.
		_ = runner.Interrupt(j.lease.Supervisor)
	}
}

// Pause keeps waiting jobs from starting.
func (w *Watcher) Pause(ctx context.Context, c Caller, r JobsRequest) ([]int64, error) {
	return w.controlPicked(ctx, c, r, "pause", func(j *job) error {
		if !j.State.Waiting() {
			return refusef("%s is %s, and only a job that waits can be paused", j, j.State)
		}
		w.move(j, model.Paused, "paused by "+c.Name)
		w.tell(j, "is paused")
		return nil
	})
}

// Resume puts paused jobs back in their places.
func (w *Watcher) Resume(ctx context.Context, c Caller, r JobsRequest) ([]int64, error) {
	return w.controlPicked(ctx, c, r, "resume", func(j *job) error {
		if j.State != model.Paused {
			return refusef("%s is %s, not paused", j, j.State)
		}
		w.move(j, model.Queued, "")
		w.tell(j, "is queued again")
		return nil
	})
}

// Retry queues jobs again that did not succeed, and those that they took down.
func (w *Watcher) Retry(ctx context.Context, c Caller, r JobsRequest) ([]int64, error) {
	return write(ctx, w, c, func() ([]int64, error) {
		refs := r.Jobs
		for _, j := range w.jobs.byID {
			failed := j.over() && j.State != model.Succeeded && j.State != model.Cancelled
			if r.Failed && failed && j.batch.User.UID == c.UID && j.batch.Origin == nil {
				refs = append(refs, sweep.Ref{From: j.ID, To: j.ID})
			}
		}
		if len(refs) == 0 {
			return nil, refusef("none of your jobs has failed")
		}
		jobs, err := w.pickJobs(refs)
		if err = cmp.Or(err, w.checkRoom(len(jobs))); err != nil {
			return nil, err
		}
		return w.control(c, jobs, "retry", w.retry)
	})
}

func (w *Watcher) retry(j *job) error {
	b := j.batch
	switch parent := w.failedParent(b); {
	case b.Origin != nil:
		return refusef("%s ran here for another host; retry %s:%d", j, b.Origin.Host, b.Origin.Job)
	case j.State == model.Succeeded:
		return refusef("%s succeeded; to run it again, submit it again", j)
	case !j.State.Ended():
		return refusef("%s is still %s", j, j.State)
	case !j.over():
		return refusef("%s is lost, but its processes still run; cancel it first", j)
	case parent != nil:
		return refusef("%s waits for %s, which %s; retry that one", j, parent, parent.ending())
	}
	if b.FailureTold && b.open == 0 {
		b.FailureTold = false
		submissionTable.Put(w.change(), number(b.ID), b.Submission)
	}
	j.Retried, j.Orphaned = 0, false
	w.move(j, model.Queued, "")
	w.tell(j, "is queued again")
	for _, dependant := range w.jobs.dependants[j.ID] {
		for _, orphan := range dependant.jobs {
			if orphan.Orphaned {
				_ = w.retry(orphan) // refused while another of its parents stays failed
			}
		}
	}
	return nil
}
