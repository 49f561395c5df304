package jobs

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A submitted is a submission that has been written, and is no part of the Book
// until that is committed. So a failure leaves no trace of it.
type submitted struct {
	call   effect.Call
	batch  *batch
	queued event.Event
}

// Submit writes a submission, whose ID must be followed by a free id for each
// further command. The call is answered after the commit, with the first id.
func (k *Book) Submit(call effect.Call, s model.Submission, env model.JobEnvironment, commands []model.Command) {
	b := k.write(s, env, commands)
	queued := b.jobs[0].event("is queued")
	if b.sweep() {
		queued.Message = b.String() + " is queued"
	}
	queued = k.out.Complete(queued)
	effect.Events.Put(k.out, queued.ID, queued)
	k.unsaved = append(k.unsaved, submitted{call, b, queued})
	k.out.CommitNow()
}

// AddGuest adds an attempt of another watcher's as a job of this one.
func (k *Book) AddGuest(s model.Submission, env model.JobEnvironment, command model.Command) {
	k.add(s, k.write(s, env, []model.Command{command}).jobs)
}

func (k *Book) write(s model.Submission, env model.JobEnvironment, commands []model.Command) *batch {
	b := &batch{Submission: s}
	k.saveBatch(b)
	Environments.Put(k.out, effect.Number(s.ID), env)
	for i, command := range commands {
		job := model.Job{ID: s.ID + int64(i), Submission: s.ID, Command: command, Progress: model.Progress{State: model.Queued}}
		b.jobs = append(b.jobs, &entry{Job: job, batch: b})
		k.save(b.jobs[i])
	}
	return b
}

func (k *Book) erase(b *batch) {
	for _, j := range b.jobs {
		jobTable.DeleteLazily(k.out, effect.Number(j.ID))
	}
	submissionTable.DeleteLazily(k.out, effect.Number(b.ID))
	Environments.DeleteLazily(k.out, effect.Number(b.ID))
}

// Committed accepts the submissions that a commit has saved, or refuses those that
// it has failed to. It takes the last id that was given out, and returns it less
// those that are free again.
func (k *Book) Committed(err error, lastID int64) int64 {
	unsaved := effect.Take(&k.unsaved)
	if err == nil {
		for _, s := range unsaved {
			k.out.RaiseSaved(s.queued)
			k.orphanIfFailed(k.add(s.batch.Submission, s.batch.jobs))
			k.out.Do(effect.Reply{Call: s.call, IDs: []int64{s.batch.ID}})
		}
		return lastID
	}
	for _, s := range slices.Backward(unsaved) {
		k.erase(s.batch)
		effect.Events.DeleteLazily(k.out, s.queued.ID)
		if lastID == s.batch.jobs[len(s.batch.jobs)-1].ID {
			lastID = s.batch.ID - 1
		}
		k.out.Do(effect.Reply{Call: s.call, Err: model.Unavailable.Errorf(
			"the job was not accepted, because the state cannot be saved: %v; free some space and submit again", err)})
	}
	return lastID
}

// MarkReported notes that a guest's owner has committed its result.
func (k *Book) MarkReported(id int64) {
	j := k.byID[id]
	origin := *j.batch.Origin // copies share the old one
	origin.Reported = true
	j.batch.Origin, j.tail = &origin, ""
	submissionTable.PutLazily(k.out, effect.Number(j.batch.ID), j.batch.Submission)
}
