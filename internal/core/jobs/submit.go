package jobs

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A submitted is a submission that is being written, and is no part of the Book until
// all of it is committed. Its own record comes last, and without that its jobs'
// count for nothing. So neither a failure nor a crash leaves a part of it.
type submitted struct {
	call     effect.Call
	batch    *batch
	env      model.JobEnvironment
	commands []model.Command
	queued   event.Event
}

func (s *submitted) written() bool { return len(s.batch.jobs) == len(s.commands) }

// Submit writes a submission, whose ID must be followed by a free id for each
// further command. The call is answered after the last commit, with the first id.
func (k *Book) Submit(call effect.Call, s model.Submission, env model.JobEnvironment, commands []model.Command) {
	k.unsaved = append(k.unsaved, &submitted{call: call, batch: &batch{Submission: s}, env: env, commands: commands})
	k.writePart(k.unsaved[len(k.unsaved)-1])
}

func (k *Book) writePart(s *submitted) {
	b := s.batch
	for size := 0; size < partBytes && !s.written(); size += recordBytes {
		command := s.commands[len(b.jobs)]
		k.writeJob(b, command)
		for _, arg := range command.Args {
			size += len(arg)
		}
	}
	if s.written() {
		k.writeBatch(b, s.env)
		s.queued = b.jobs[0].event("is queued")
		if b.sweep() {
			s.queued.Message = b.String() + " is queued"
		}
		s.queued = k.out.Complete(s.queued)
		effect.Events.Put(k.out, s.queued.ID, s.queued)
	}
	k.out.CommitNow()
}

// AddGuest adds an attempt of another watcher's as a job of this one.
func (k *Book) AddGuest(s model.Submission, env model.JobEnvironment, command model.Command) {
	b := &batch{Submission: s}
	k.writeJob(b, command)
	k.writeBatch(b, env)
	k.add(s, b.jobs)
}

func (k *Book) writeJob(b *batch, command model.Command) {
	s, i := &b.Submission, len(b.jobs)
	job := model.Job{ID: s.ID + int64(i), Submission: s.ID, Command: command, Progress: model.Progress{State: model.Queued}, NotBefore: s.Begin}
	b.jobs = append(b.jobs, &entry{Job: job, batch: b})
	k.save(b.jobs[i])
}

func (k *Book) writeBatch(b *batch, env model.JobEnvironment) {
	k.saveBatch(b)
	Environments.Put(k.out, effect.Number(b.ID), env)
}

func (k *Book) eraseBatch(b *batch) {
	submissionTable.DeleteLazily(k.out, effect.Number(b.ID))
	Environments.DeleteLazily(k.out, effect.Number(b.ID))
}

// Committed accepts the submissions that a commit has completed, or refuses those that
// it has failed to save. It takes the last id that was given out, and returns it less
// those that are free again.
func (k *Book) Committed(err error, lastID int64) int64 {
	unsaved := effect.Take(&k.unsaved)
	k.followed = 0
	if err != nil {
		return k.refuse(unsaved, err, lastID)
	}
	for _, s := range unsaved {
		if !s.written() {
			k.unsaved = append(k.unsaved, s)
			continue
		}
		k.out.RaiseSaved(s.queued)
		k.arriveLater(s.batch.jobs)
		k.orphanIfFailed(k.add(s.batch.Submission, s.batch.jobs))
		k.out.Do(effect.Reply{Call: s.call, IDs: []int64{s.batch.ID}})
	}
	k.planPart()
	return lastID
}

func (k *Book) refuse(unsaved []*submitted, err error, lastID int64) int64 {
	for _, s := range slices.Backward(unsaved) {
		for _, j := range s.batch.jobs { // all at once, since their ids are given out again
			jobTable.DeleteLazily(k.out, effect.Number(j.ID))
		}
		if s.written() {
			k.eraseBatch(s.batch)
			effect.Events.DeleteLazily(k.out, s.queued.ID)
		}
		if lastID == s.batch.ID+int64(len(s.commands))-1 {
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
