package jobs

import (
	"cmp"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Cancel ends a job that waits. One that runs is marked, and is cancelled once its
// attempt has ended, unless giveUp is set.
func (k *Book) Cancel(id int64, giveUp bool) error {
	j := k.byID[id]
	if j.over() {
		return model.Refused.Errorf("%s has ended already: it %s", j, Ending(&j.Job))
	}
	j.Cancelling, j.CancelledBy = true, cmp.Or(j.CancelledBy, k.out.By())
	if j.State.Waiting() || giveUp {
		k.conclude(j, model.Cancelled, "")
	} else {
		k.save(j)
	}
	return nil
}

// Pause keeps a waiting job from starting.
func (k *Book) Pause(id int64, by string) error {
	j := k.byID[id]
	if !j.State.Waiting() {
		return model.Refused.Errorf("%s is %s, and only a job that waits can be paused", j, j.State)
	}
	k.move(j, model.Paused, "paused by "+by)
	k.raise(j, "is paused")
	return nil
}

// Resume puts a paused job back in its place.
func (k *Book) Resume(id int64) error {
	j := k.byID[id]
	if j.State != model.Paused {
		return model.Refused.Errorf("%s is %s, not paused", j, j.State)
	}
	k.move(j, model.Queued, "")
	k.raise(j, "is queued again")
	return nil
}

// Retry queues a job again that did not succeed, and those that it took down.
func (k *Book) Retry(id int64) error {
	err := k.MayRetry(id, func(int64) bool { return false })
	if err == nil {
		k.requeue(k.byID[id])
	}
	return err
}

// MayRetry returns why a job cannot be queued again, if it cannot. A failed job that it
// waits for is no obstacle if it is about to be cleared.
func (k *Book) MayRetry(id int64, cleared func(parent int64) bool) error {
	j := k.byID[id]
	switch b := j.batch; {
	case b.Origin != nil:
		return model.Refused.Errorf("%s was submitted on another host; retry it as %s:%d", j, b.Origin.Host, b.Origin.Job)
	case j.State == model.Succeeded:
		return model.Refused.Errorf("%s succeeded; to run it again, submit it again", j)
	case !j.State.Ended():
		return model.Refused.Errorf("%s is still %s", j, j.State)
	case !j.over():
		return model.Refused.Errorf("%s is lost, but its processes still run; cancel it first", j)
	case j.CommandLost:
		return model.Refused.Errorf("%s cannot be retried, because its command was lost with the damaged state file; submit it again", j)
	case b.EnvironmentLost:
		return model.Refused.Errorf("%s cannot be retried, because its folder and variables were lost with the damaged state file; submit it again", j)
	case b.failed > 0:
		for _, id := range b.After {
			if parent := k.byID[id]; parent != nil && parent.outcome == failed && !cleared(id) {
				return model.Refused.Errorf("%s waits for %s, which %s; retry that one", j, parent, Ending(&parent.Job))
			}
		}
	}
	return nil
}

func (k *Book) requeue(j *entry) {
	if b := j.batch; b.FailureSent && b.open == 0 {
		b.FailureSent = false
		k.saveBatch(b)
	}
	j.NotBefore = j.copy().Of.Begin // it may have been cancelled before then
	j.Retried, j.Requeued, j.quickFailures, j.Orphaned = 0, 0, 0, false
	k.move(j, model.Queued, "")
	k.raise(j, "is queued again")
	k.passOn(j)
}
