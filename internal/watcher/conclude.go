package watcher

import (
	"fmt"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	// A failure within instant of the start is likely the command's or the
	// driver's, and the next job's too. failureRun of them in a row are acted on.
	instant    = 10 * time.Second
	failureRun = 3
)

// conclude settles what follows when a job has no process left, or never had
// one: a retry, or its end with all that hangs on it.
func (w *Watcher) conclude(j *job, state model.State, reason string) {
	b, told := j.batch, j.State == model.Lost
	if j.Cancelling {
		state, reason, told = model.Cancelled, "", false
	}
	j.Cancelling = false
	if j.Ended.IsZero() {
		j.Ended = time.Now()
	}
	w.suspectDriver(j, state)
	if (state == model.Failed || state == model.Lost) && j.Retried < b.Retries {
		j.Retried++
		w.move(j, model.Queued, "")
		w.tell(j, fmt.Sprintf("is queued for retry %d of %d: %s", j.Retried, b.Retries, reason))
		return
	}
	w.move(j, state, reason)
	e := event.Event{Type: event.JobLost, Job: j.ID, User: b.User.Name, GPUs: j.GPUs, Message: j.String() + " " + j.ending()}
	if !told {
		e = w.tell(j, j.ending())
	}
	w.suspectSweep(j)
	w.passOn(j)
	w.notifyOfEnd(j, e)
	w.fleet.guestEnded(j)
}

// ending words how a job ended.
func (j *job) ending() string {
	words := map[model.State]string{
		model.Succeeded: "succeeded", model.Failed: "failed", model.Cancelled: "was cancelled",
		model.TimedOut: "timed out", model.Lost: "is lost",
	}[j.State]
	if !j.Started.IsZero() && j.State != model.Lost {
		words += " after " + units.FormatDuration(j.Ended.Sub(j.Started))
	}
	return strings.TrimSuffix(words+": "+j.Reason, ": ")
}

// countRun updates a count of instant failures in a row, and reports a full run.
func countRun(count *int, j *job, state model.State) bool {
	switch {
	case state == model.Cancelled:
	case state == model.Failed && j.Ended.Sub(j.Started) < instant:
		*count++
	default:
		*count = 0
	}
	if *count < failureRun {
		return false
	}
	*count = 0
	return true
}

// suspectDriver opens the driver again after a run of failures. An upgrade leaves
// old handles working while new programs fail, and if so this holds the queue.
func (w *Watcher) suspectDriver(j *job, state model.State) {
	if len(j.GPUs) > 0 && j.Away == nil && countRun(&w.jobs.instantFailures, j, state) {
		w.sampling.reopen = true
	}
}

// suspectSweep pauses the rest of a sweep after a run of failures.
func (w *Watcher) suspectSweep(j *job) {
	b := j.batch
	if !b.sweep() || !countRun(&b.instantFailures, j, j.State) {
		return
	}
	paused := 0
	for _, rest := range b.jobs {
		if rest.State == model.Queued {
			paused++
			w.move(rest, model.Paused, fmt.Sprintf("%d jobs in a row failed at once; see `gpuwatch logs %d`, then resume or cancel", failureRun, j.ID))
		}
	}
	if paused > 0 {
		e := w.emit(event.Event{Type: event.JobPaused, Job: b.ID, User: b.User.Name,
			Message: fmt.Sprintf("%s is paused with %d left, because %d in a row failed at once", b, paused, failureRun)})
		w.notifySubmitter(b, e, "")
	}
}

// passOn tells the jobs that wait for one how it ended.
func (w *Watcher) passOn(parent *job) {
	for _, b := range w.jobs.dependants[parent.ID] {
		if parent.State == model.Succeeded {
			b.unmet--
			if b.unmet > 0 {
				continue
			}
		}
		for _, j := range b.jobs {
			w.admit(j)
			if parent.State != model.Succeeded && j.State.Waiting() {
				j.Orphaned = true
				w.conclude(j, model.Cancelled, fmt.Sprintf("job %d, which it waited for, did not succeed", parent.ID))
			}
		}
	}
}

// over reports whether a job has ended and has no process left.
func (j *job) over() bool { return j.State.Ended() && j.lease == nil }

// failedParent returns a job that a batch waits for in vain, or nil.
func (w *Watcher) failedParent(b *batch) *job {
	for _, id := range b.After {
		if parent := w.jobs.byID[id]; parent != nil && parent.over() && parent.State != model.Succeeded {
			return parent
		}
	}
	return nil
}
