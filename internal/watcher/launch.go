package watcher

import (
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// launch starts an attempt on a draft's GPUs.
func (w *Watcher) launch(j *job, l *lease) error {
	setting, err := settingTable.Get(w.db, number(j.Submission))
	if err != nil {
		return err
	}
	return w.launchIn(j, l, setting)
}

// launchIn commits the lease with its supervisor's identity before that has an
// order. So after any crash the record names the one process that could have
// begun the attempt, and once it is dead the start marker tells whether it did.
func (w *Watcher) launchIn(j *job, l *lease, setting model.Setting) error {
	b, folder := j.batch, w.folder(j)
	account := w.account(b.User.UID, setting.GID, setting.Groups)
	if account != nil {
		account.MaxOpenFiles = setting.MaxOpenFiles
	}
	if err := folder.Make(account); err != nil {
		return fmt.Errorf("cannot make its folder: %w", err)
	}
	supervisor, err := w.pool.Take(account)
	if err != nil {
		return err
	}
	l.Job, l.Supervisor, l.Note = j.ID, supervisor.ID, j.Name
	if b.Origin != nil {
		l.Note = fmt.Sprintf("%s, for %s:%d", j.Name, b.Origin.Host, b.Origin.Job)
	}
	if b.Need.Time > 0 {
		l.Expires = time.Now().Add(b.Need.Time)
	}
	w.confirm(l)
	j.lease, j.Away = l, nil
	w.begin(j, l.GPUs, "")

	grant := w.grantOf(l, j.ID)
	grant.Index = j.Index
	if b.Origin != nil {
		grant.Job = b.Origin.Job
	}
	order := runner.Job{
		Attempt: j.Attempt, Token: l.ID, Args: model.Convert[string](j.Args), Dir: string(setting.Dir), Umask: setting.Umask,
		OpenFiles: setting.OpenFiles, Output: string(j.Output), Limit: b.Need.Time, Grace: w.cfg.Queue.Grace,
		Tail: len(b.Notify) > 0 || b.Origin != nil && b.Origin.Tail,
	}
	l.unordered = true
	w.then(func() {
		l.unordered = false
		w.stopAttempt(j) // if it was cancelled while the commit was put off
		locks := l.locks.Files()
		go func() {
			order.Env = grant.Apply(model.Convert[string](setting.Env))
			result, err := supervisor.Run(order, folder, locks)
			w.post(func() { w.ran(j, supervisor, result, err) })
		}()
	})
	return nil
}

// begin moves a job into its next attempt.
func (w *Watcher) begin(j *job, gpus []int, where string) {
	j.Attempt, j.GPUs, j.Started = j.Attempt+1, gpus, time.Now()
	w.move(j, model.Running, "")
	what := "has started"
	if len(gpus) > 0 {
		what += " on " + text.GPUs(gpus)
	}
	if where != "" {
		what += " at " + where
	}
	if j.Attempt > 1 {
		what += fmt.Sprintf(", as attempt %d", j.Attempt)
	}
	w.tell(j, what)
}

func (w *Watcher) ran(j *job, supervisor *runner.Supervisor, result *runner.Result, err error) {
	l := j.lease
	if err != nil || j.Cancelling {
		supervisor.Dismiss()
	} else {
		w.pool.Put(supervisor)
	}
	if err != nil {
		l.unwatch = w.onExit(l.Supervisor, func() { w.supervisorGone(l, err) })
		return
	}
	w.finish(j, result)
}

// supervisorGone reads from the job's folder what its supervisor did not say.
func (w *Watcher) supervisorGone(l *lease, cause error) {
	j := w.jobs.byID[l.Job]
	if j.State == model.Lost {
		w.tendLost(l, j)
		return
	}
	switch begun, result := w.folder(j).Outcome(j.Attempt); {
	case !begun:
		w.vacate(j)
		w.unstart(j, cause)
	case result != nil:
		w.finish(j, result)
	default:
		why := "its supervisor died"
		if l.Supervisor.Boot != proc.Boot() {
			why = "the host rebooted"
		}
		j.Ended = time.Now()
		if len(w.strays(l)) == 0 {
			w.vacate(j)
			w.conclude(j, model.Lost, why)
			return
		}
		w.move(j, model.Lost, why)
		w.tell(j, "is lost: "+why+"; its processes still run, and keep "+l.where())
		w.tendLost(l, j)
	}
}

func (w *Watcher) vacate(j *job) {
	w.drop(j.lease)
	j.lease = nil
}

// unstart takes back an attempt that is known never to have begun.
func (w *Watcher) unstart(j *job, cause error) {
	j.Progress = model.Progress{State: j.State, Attempt: j.Attempt - 1}
	j.Away = nil
	if j.Cancelling {
		w.conclude(j, model.Cancelled, "")
		return
	}
	w.move(j, model.Queued, "")
	w.tell(j, "did not start after all, and is queued again")
	if r := w.requests[j.ID]; r != nil && cause != nil {
		w.queue.Remove(r.ID)
		r.granted = true
		w.later(w.setBack(r, cause), func() { w.requeue(r) })
	}
}

func (w *Watcher) finish(j *job, result *runner.Result) {
	w.vacate(j)
	// The result is the user's word, so its time is believed only within reason.
	j.Ended = time.Now()
	if result.Ended.After(j.Started) && result.Ended.Before(j.Ended) {
		j.Ended = result.Ended
	}
	j.ExitCode, j.tail = new(result.ExitCode), cleanTail(result.Tail)
	switch reason := result.Reason(); {
	case result.TimedOut:
		w.conclude(j, model.TimedOut, reason)
	case result.ExitCode == 0:
		w.conclude(j, model.Succeeded, reason)
	default:
		w.conclude(j, model.Failed, reason)
	}
}
