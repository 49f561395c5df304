package jobs

import (
	"fmt"
	"strings"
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
	k.raiseAs(event.JobPreempted, j, fmt.Sprintf("must leave %s within %s, to give way to %s", text.GPUs(j.GPUs), units.FormatDuration(grace), to))
}

// cutShort reports whether an attempt that has ended may have work left, whatever its exit code.
func (j *entry) cutShort(state model.State) bool {
	return state != model.Cancelled && (j.Warned || j.GivesWayTo != "" || state == model.TimedOut)
}

// goesOn reports whether a job is to be queued again after an attempt, unless it has been
// too often. A guest is its owner's to queue.
func (j *entry) goesOn(state model.State) bool {
	return j.cutShort(state) && j.terms().Requeues() && j.batch.Origin == nil
}

// whyCutShort words what ended such an attempt.
func (j *entry) whyCutShort(state model.State) string {
	switch {
	case j.GivesWayTo != "":
		why := "it gave way to " + j.GivesWayTo
		if j.Away != nil {
			why += " at " + j.Away.Host
		}
		if j.KilledByWarning {
			why += ", and the warning killed the command"
		}
		return why
	case j.KilledByWarning:
		return "the warning killed the command, which does not handle it"
	case state == model.TimedOut:
		return "it reached its --time"
	}
	return "it stopped after the warning of its --time"
}

// WithLastWarning adds to the reason of a job that goes on that its last attempt had
// no chance to save, if that is so.
func (j *Job) WithLastWarning(reason string) string {
	if j.State.Ended() || j.Requeued == 0 || len(j.Earlier) == 0 {
		return reason
	}
	last := &j.Earlier[len(j.Earlier)-1]
	if !last.KilledByWarning {
		return reason
	}
	return strings.TrimPrefix(fmt.Sprintf("%s; the warning killed the command in attempt %d, see `gpuwatch logs %d`", reason, last.Attempt, j.ID), "; ")
}

// goOn queues a job again that was cut short.
func (k *Book) goOn(j *entry, state model.State) {
	why := j.whyCutShort(state)
	if j.GivesWayTo != "" && j.Away != nil {
		k.raiseAs(event.JobPreempted, j, strings.TrimPrefix(why, "it "))
	}
	k.move(j, state, why) // for the list of its attempts
	j.Requeued++
	k.move(j, model.Queued, "")
	k.raise(j, fmt.Sprintf("is queued again (%d of at most %d times): %s", j.Requeued, maxRequeues, why))
}

// requeuedTooOften is the reason of a job that does not go on after all.
func (j *entry) requeuedTooOften(state model.State) string {
	return fmt.Sprintf("%s, and it was queued again %d times, which is the limit; `gpuwatch retry %d` lets it go on", j.whyCutShort(state), j.Requeued, j.ID)
}
