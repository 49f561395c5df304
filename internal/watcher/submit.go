package watcher

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/store"
)

// A SubmitRequest is one job, or a sweep.
type SubmitRequest struct {
	model.Terms
	// Parents becomes Terms.After.
	Parents  []sweep.Ref     `json:"parents"`
	Commands []model.Command `json:"commands"`
	Dir      model.Raw       `json:"dir"`
	Env      []model.Raw     `json:"env"`
	Umask    int             `json:"umask"`
	// OpenFiles is the caller's soft limit on open files, or zero.
	OpenFiles uint64 `json:"open_files,omitempty"`
	// Host is empty for this one, another's name, or model.AnyHost.
	Host string `json:"host"`
	// DryRun only checks the request.
	DryRun bool `json:"dry_run"`
}

// Submit accepts all of the jobs or none, and returns the id of the first. The
// others follow it.
func (w *Watcher) Submit(ctx context.Context, c Caller, r SubmitRequest) (int64, error) {
	if err := cmp.Or(w.permit(c, use), r.check(), w.awaitGPUs(ctx)); err != nil {
		return 0, err
	}
	setting := model.Setting{Dir: r.Dir, Env: r.Env, Umask: r.Umask & 0o777, GID: c.GID, OpenFiles: r.OpenFiles, MaxOpenFiles: c.MaxOpenFiles}
	if w.system() {
		setting.Groups = groupsOf(c)
	}
	offer, err := w.offerFor(ctx, c, &r)
	if err != nil {
		return 0, err
	}
	id, err := write(ctx, w, c, func() (_ int64, err error) {
		s := model.Submission{User: c.User, Submitted: time.Now(), Terms: r.Terms, Offer: offer}
		if s.After, err = w.parents(r.Parents); err != nil {
			return 0, err
		}
		if err := cmp.Or(w.checkTerms(c, s), w.checkRoom(len(r.Commands))); err != nil || r.DryRun {
			return 0, err
		}
		b, err := w.accept(s, setting, r.Commands)
		if err != nil {
			return 0, err
		}
		w.tellQueued(b)
		return b.ID, nil
	})
	if id != 0 {
		return id, nil // the jobs are stored, whatever became of the commit after theirs
	}
	return 0, err
}

// accept commits a submission by itself, so that a failure leaves no trace of it.
func (w *Watcher) accept(s model.Submission, setting model.Setting, commands []model.Command) (*batch, error) {
	var change store.Change
	jobs := w.enter(&change, &s, setting, commands)
	err := w.db.Commit(&change)
	if err != nil {
		w.vitals.LastJob = s.ID - 1
		return nil, unavailablef("the job was not accepted, because the state cannot be saved: %v; free some space and submit again", err)
	}
	vitalsTable.Put(w.lazily(), only, w.vitals) // in place of an older count that may wait there
	b := w.jobs.addBatch(s, jobs)
	for _, j := range b.jobs {
		w.admit(j)
	}
	return b, nil
}

// enter numbers a submission and its jobs, and adds them to a change.
func (w *Watcher) enter(change *store.Change, s *model.Submission, setting model.Setting, commands []model.Command) []model.Job {
	s.ID = w.vitals.LastJob + 1
	w.vitals.LastJob += int64(len(commands))
	vitalsTable.Put(change, only, w.vitals)
	submissionTable.Put(change, number(s.ID), *s)
	settingTable.Put(change, number(s.ID), setting)
	jobs := make([]model.Job, len(commands))
	for i, command := range commands {
		jobs[i] = model.Job{ID: s.ID + int64(i), Submission: s.ID, Command: command, Progress: model.Progress{State: model.Queued}}
		jobTable.Put(change, number(jobs[i].ID), jobs[i])
	}
	return jobs
}

func (w *Watcher) tellQueued(b *batch) {
	if !b.sweep() {
		w.tell(b.jobs[0], "is queued")
		return
	}
	w.emit(event.Event{Type: event.JobQueued, Job: b.ID, User: b.User.Name, Message: b.String() + " is queued"})
}

func (b *batch) String() string {
	return fmt.Sprintf("the sweep of jobs %d-%d (%s)", b.ID, b.ID+int64(len(b.jobs))-1, b.jobs[0].Name)
}
