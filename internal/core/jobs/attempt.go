package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	// A failure within quick of the start is likely the command's or the driver's,
	// and the next job's too. maxQuickFailures of them in a row are acted on.
	quick            = 10 * time.Second
	maxQuickFailures = 3
	// The pause before a retry doubles with each quick failure of the job.
	firstRetryPause, maxRetryPause = time.Second, 5 * time.Minute
	// maxEarlier is how many of a job's earlier attempts are kept.
	maxEarlier = 20
)

// Start moves a job into its next attempt, under a lease of this host.
func (k *Book) Start(id int64, lease *model.Lease) {
	j := k.byID[id]
	j.lease, j.Away = lease.ID, nil
	k.begin(j, lease.GPUs, lease.UUIDs, "")
}

// Assign moves a job into its next attempt, on another watcher.
func (k *Book) Assign(id int64, to model.Assignment, bid *model.Bid) {
	j := k.byID[id]
	j.Away, to.Fraction = &to, min(max(bid.Fraction, 0), 1)
	k.begin(j, bid.GPUs, bid.Devices, " at "+to.Host)
}

func (k *Book) begin(j *entry, gpus []int, devices []string, where string) {
	j.Attempt, j.GPUs, j.Devices, j.Started = j.Attempt+1, gpus, devices, k.out.Now()
	k.move(j, model.Running, "")
	if len(gpus) > 0 {
		where = " on " + mig.Name(gpus, devices) + where
	}
	if j.Attempt > 1 {
		where += fmt.Sprintf(", as attempt %d", j.Attempt)
	}
	k.raise(j, "has started"+where)
}

// NoteMemory takes the MiB that a running job was seen to hold.
func (k *Book) NoteMemory(id int64, memory float64) {
	j := k.byID[id]
	j.PeakMemory = max(j.PeakMemory, memory)
}

// Unstart takes back an attempt that is known never to have begun.
func (k *Book) Unstart(id int64) {
	j := k.byID[id]
	j.Progress = model.Progress{State: j.State, Attempt: j.Attempt - 1, CancelledBy: j.CancelledBy}
	j.lease, j.Away = "", nil
	if j.Cancelling {
		k.conclude(j, model.Cancelled, "")
		return
	}
	k.move(j, model.Queued, "")
	k.raise(j, "did not start after all, and is queued again")
}

// Finish ends an attempt on this host. The result is its user's word, so it is
// believed only within reason.
func (k *Book) Finish(id int64, r model.Result) {
	j, now := k.byID[id], k.out.Now()
	j.lease, j.Ended = "", now
	if r.Ended.After(j.Started) && r.Ended.Before(now) {
		j.Ended = now.Add(r.Ended.Sub(now)) // in our zone, for not every zone can be stored
	}
	j.ExitCode, j.tail = new(r.ExitCode), cleanTail(r.Tail)
	j.Warned, j.KilledByWarning = r.Warned, r.KilledByWarning
	if !r.Preempted && r.ExitCode == 0 { // it was done before it heard
		j.GivesWayTo = ""
	}
	switch {
	case j.GivesWayTo != "" && r.ExitCode == 0 && !r.TimedOut:
		k.conclude(j, model.Succeeded, j.whyCutShort(model.Succeeded))
	case j.GivesWayTo != "":
		k.conclude(j, model.Failed, j.whyCutShort(model.Failed))
	case r.TimedOut:
		k.conclude(j, model.TimedOut, r.Reason)
	case r.ExitCode == 0:
		k.conclude(j, model.Succeeded, r.Reason)
	default:
		k.conclude(j, model.Failed, r.Reason)
	}
}

// FinishAway ends an attempt as another host has reported it.
func (k *Book) FinishAway(id int64, p model.Progress, tail string) {
	j := k.byID[id]
	// Of the other host's clock, only the length of the run is of use here.
	if !p.Started.IsZero() {
		j.Ended, j.GPUs = effect.Earliest(j.Started.Add(max(0, p.Ended.Sub(p.Started))), k.out.Now()), p.GPUs
	}
	j.ExitCode, j.PeakMemory, j.tail = p.ExitCode, p.PeakMemory, tail
	j.Warned, j.KilledByWarning, j.GivesWayTo = p.Warned, p.KilledByWarning, p.GivesWayTo
	j.CancelledBy = cmp.Or(j.CancelledBy, p.CancelledBy)
	k.conclude(j, p.State, p.Reason)
}

// Lose ends an attempt of which nobody saw the end, once it has no process left.
func (k *Book) Lose(id int64, why string) {
	j := k.byID[id]
	j.lease = ""
	k.conclude(j, model.Lost, cmp.Or(j.Reason, why))
}

// LoseSupervisor marks a job as lost whose processes still run. Lose must follow.
func (k *Book) LoseSupervisor(id int64, why string) {
	if j := k.byID[id]; j.State != model.Lost {
		j.Ended = k.out.Now()
		k.move(j, model.Lost, why)
		k.raise(j, "is lost: "+why+"; its processes still run, and keep "+text.GPUs(j.GPUs))
	}
}

// conclude settles what follows when a job has no process left, or never had one:
// a retry, or its end with all that hangs on it.
func (k *Book) conclude(j *entry, state model.State, reason string) {
	raised := j.State == model.Lost && !j.Cancelling
	if j.Cancelling {
		state, reason, j.Cancelling = model.Cancelled, "", false
	}
	if j.CancelledBy != "" {
		defer k.out.ActFor(j.CancelledBy)()
		if j.CancelledBy != j.batch.User.Name {
			reason = "by " + j.CancelledBy
		}
	}
	if j.Ended.IsZero() {
		j.Ended = k.out.Now()
	}
	if len(j.GPUs) > 0 && j.Away == nil && j.completesRun(&k.quickFailures, state) {
		k.driverSuspect = true
	}
	if j.goesOn(state) {
		if j.Requeued < maxRequeues {
			k.goOn(j, state)
			return
		}
		state, reason = model.TimedOut, j.requeuedTooOften(state)
	}
	if (state == model.Failed || state == model.Lost) && j.Retried < j.terms().Retries {
		k.retryByItself(j, state, reason)
		return
	}
	k.move(j, state, reason)
	e := j.event(Ending(&j.Job))
	if !raised {
		e = k.raise(j, Ending(&j.Job))
	}
	if b := j.batch; b.sweep() && j.completesRun(&b.quickFailures, state) {
		k.pauseSweep(j)
	}
	k.passOn(j)
	k.notifyOfEnd(j, e)
}

func (k *Book) retryByItself(j *entry, state model.State, reason string) {
	k.move(j, state, reason) // for the list of its attempts
	j.Retried++
	what := fmt.Sprintf("is queued for retry %d of %d", j.Retried, j.terms().Retries)
	if j.failedQuickly(state) {
		pause := min(firstRetryPause<<min(j.quickFailures, 16), maxRetryPause)
		j.quickFailures++
		j.NotBefore, what = k.out.Now().Add(pause), what+", in "+units.FormatDuration(pause)
	} else {
		j.quickFailures = 0
	}
	k.move(j, model.Queued, "")
	k.raise(j, what+": "+reason)
}

// keepAttempt adds the attempt that has ended, if there is one, to the earlier ones.
func (j *entry) keepAttempt() {
	if !j.Started.IsZero() {
		kept := j.Earlier[max(0, len(j.Earlier)+1-maxEarlier):]
		j.Earlier = append(slices.Clip(kept), model.Attempt{Progress: j.Progress, Away: j.Away})
	}
}

func (j *entry) failedQuickly(state model.State) bool {
	return state == model.Failed && !j.cutShort(state) && j.Ended.Sub(j.Started) < quick
}

// completesRun updates a count of quick failures in a row, and reports a full run.
func (j *entry) completesRun(count *int, state model.State) bool {
	switch {
	case state == model.Cancelled:
	case j.failedQuickly(state):
		*count++
	default:
		*count = 0
	}
	full := *count >= maxQuickFailures
	if full {
		*count = 0
	}
	return full
}

// TakeDriverSuspect reports a run of quick failures since the last call. An upgrade
// of the driver leaves old handles working while new programs fail.
func (k *Book) TakeDriverSuspect() bool {
	suspect := k.driverSuspect
	k.driverSuspect = false
	return suspect
}

func (k *Book) pauseSweep(last *entry) {
	b, paused := last.batch, 0
	reason := fmt.Sprintf("%d jobs in a row failed at once; see `gpuwatch logs %d`, then run `gpuwatch resume` or `gpuwatch cancel`", maxQuickFailures, last.ID)
	for _, j := range b.jobs {
		if j.State == model.Queued {
			paused++
			k.setState(j, model.Paused, reason)
			k.outdated = append(k.outdated, j.ID) // after a crash, the rest would fail and be paused again
		}
	}
	k.saveOutdated()
	if paused > 0 {
		e := k.out.Raise(event.Event{Type: event.JobPaused, Job: b.ID, User: b.User.Name,
			Message: fmt.Sprintf("%s is paused with %d left, because %d in a row failed at once", b, paused, maxQuickFailures)})
		k.notify(b, k.draftPause(last, paused, e))
	}
}

var endings = map[model.State]string{
	model.Succeeded: "succeeded", model.Failed: "failed", model.Cancelled: "was cancelled",
	model.TimedOut: "timed out", model.Lost: "is lost",
}

// Ending words how a job ended.
func Ending(j *model.Job) string {
	words, reason := endings[j.State], j.Reason
	if j.State == model.Cancelled && j.CancelledBy != "" {
		words, reason = strings.TrimSpace(words+" "+reason), ""
	}
	if !j.Started.IsZero() && j.State != model.Lost {
		words += " after " + units.FormatDuration(j.Ended.Sub(j.Started))
	}
	return strings.TrimSuffix(words+": "+reason, ": ")
}
