package jobs

import (
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// maxRequeues is how often a job is queued again to go on, until it is retried by hand.
const maxRequeues = 100

// GiveWay notes that a running job has been asked to make room for something.
func (k *Book) GiveWay(id int64, to string, grace time.Duration) {
	j := k.byID[id]
	j.GivesWayTo = to
	k.save(j)
	what := fmt.Sprintf("must give way to %s within %s", to, units.FormatDuration(grace))
	if len(j.GPUs) > 0 {
		what += ", on " + text.GPUs(j.GPUs)
	}
	e := j.event(what)
	e.Type = event.JobPreempted
	k.out.Raise(e)
}

// cutShort reports whether an attempt that has ended may have work left, whatever its exit code.
func (j *entry) cutShort(state model.State) bool {
	return j.Warned || j.GivesWayTo != "" || state == model.TimedOut
}

// goOn queues a job again that was cut short and asked for that, and reports whether it did.
// Else it returns how the job is to end. A guest is its owner's to queue.
func (k *Book) goOn(j *entry, state model.State, reason string) (_ model.State, _ string, queued bool) {
	why := "it reached its --time"
	switch {
	case !j.cutShort(state):
		return state, reason, false
	case j.GivesWayTo != "":
		state, why = model.Failed, "it gave way to "+j.GivesWayTo
		reason = why
	case state != model.TimedOut:
		why = "it stopped after the warning of its --time"
	}
	switch {
	case !j.terms().Requeues() || j.batch.Origin != nil:
		return state, reason, false
	case j.Requeued >= maxRequeues:
		return model.TimedOut, fmt.Sprintf("%s, and has been queued again %d times, which is the limit; `gpuwatch retry %d` lets it go on", why, j.Requeued, j.ID), false
	}
	if away := j.Away; away != nil && j.GivesWayTo != "" {
		e := j.event(fmt.Sprintf("gave way to %s at %s", j.GivesWayTo, away.Host))
		e.Type = event.JobPreempted
		k.out.Raise(e)
	}
	j.Requeued++
	k.move(j, model.Queued, "")
	k.raise(j, fmt.Sprintf("is queued again (%d of at most %d times): %s", j.Requeued, maxRequeues, why))
	return model.Queued, "", true
}
