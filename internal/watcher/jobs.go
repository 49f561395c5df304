package watcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// A jobBook holds the jobs, with the indices that keep each step's cost apart
// from their number.
type jobBook struct {
	byID    map[int64]*job
	batches map[int64]*batch
	// active holds the jobs that run, here or on another host.
	active map[int64]*job
	// dependants lists, by job, the batches that wait for it.
	dependants map[int64][]*batch
	counts     map[model.State]int
	awaits     map[*await]bool
	// instantFailures counts those in a row, of any user's jobs on GPUs.
	instantFailures int
}

type job struct {
	model.Job
	batch *batch
	// lease is set from its start until its last process is gone.
	lease *lease
	// tail is the end of its log, from its end until that has been passed on.
	tail string
}

// A batch is a submission with its jobs.
type batch struct {
	model.Submission
	jobs []*job
	// lease is what the leases of its jobs start from.
	lease model.Lease
	// open counts its jobs that have not ended, and unmet the jobs of After that
	// have not succeeded.
	open, unmet     int
	instantFailures int
}

func (b *batch) sweep() bool { return len(b.jobs) > 1 }

func newJobBook() jobBook {
	return jobBook{
		byID: map[int64]*job{}, batches: map[int64]*batch{}, active: map[int64]*job{},
		dependants: map[int64][]*batch{}, counts: map[model.State]int{}, awaits: map[*await]bool{},
	}
}

func (k *jobBook) waiting() int { return k.counts[model.Queued] + k.counts[model.Paused] }
func (k *jobBook) running() int { return len(k.active) }

// addBatch must follow the adding of the jobs that it waits for.
func (k *jobBook) addBatch(s model.Submission, jobs []model.Job) *batch {
	b := &batch{Submission: s, lease: model.Lease{User: s.User}}
	k.batches[b.ID] = b
	for _, id := range b.After {
		if parent := k.byID[id]; parent != nil {
			k.dependants[id] = append(k.dependants[id], b)
			if parent.State != model.Succeeded {
				b.unmet++
			}
		}
	}
	for _, stored := range jobs {
		j := &job{Job: stored, batch: b}
		b.jobs, k.byID[j.ID] = append(b.jobs, j), j
		k.count(j, +1)
	}
	return b
}

// count adds a job to the indices of its state, or with -1 takes it out.
func (k *jobBook) count(j *job, by int) {
	k.counts[j.State] += by
	if !j.State.Ended() {
		j.batch.open += by
	}
	delete(k.active, j.ID)
	if j.State == model.Running && by > 0 {
		k.active[j.ID] = j
	}
}

func (w *Watcher) loadJobs() error {
	members := map[int64][]model.Job{}
	err := errors.Join(
		each(w.db, jobTable, func(j *model.Job) { members[j.Submission] = append(members[j.Submission], *j) }),
		each(w.db, submissionTable, func(s *model.Submission) { w.jobs.addBatch(*s, members[s.ID]) }),
	)
	for _, l := range w.leases {
		if j := w.jobs.byID[l.Job]; j != nil {
			j.lease = l
		}
	}
	if w.vitals.LastJob == 0 {
		// The folders of a store that was deleted must not be taken for new jobs'.
		folders, _ := os.ReadDir(w.jobsDir())
		for _, folder := range folders {
			id, _ := strconv.ParseInt(folder.Name(), 10, 64)
			w.vitals.LastJob = max(w.vitals.LastJob, id)
		}
	}
	return err
}

func (w *Watcher) folder(j *job) runner.Folder {
	return runner.Folder(filepath.Join(w.jobsDir(), strconv.FormatInt(j.ID, 10)))
}

// move is the one way in which a job changes its state.
func (w *Watcher) move(j *job, state model.State, reason string) {
	w.jobs.count(j, -1)
	if state.Waiting() {
		j.Progress = model.Progress{Attempt: j.Attempt}
	}
	j.State, j.Reason = state, reason
	w.jobs.count(j, +1)
	w.saveJob(j)
	w.admit(j)
}

func (w *Watcher) saveJob(j *job) { jobTable.Put(w.change(), number(j.ID), j.Job) }

// admit puts a job in line if nothing but GPUs holds it back, and else takes it out.
func (w *Watcher) admit(j *job) {
	b := j.batch
	ready := j.State == model.Queued && b.unmet == 0
	w.fleet.offer(j, ready)
	switch {
	case !ready || b.Offer != nil && b.Offer.NotHere != "":
		w.dequeue(j.ID)
	case w.requests[j.ID] == nil:
		w.enqueue(&request{
			Request: placement.Request{ID: j.ID, Submitted: b.Submitted, Need: b.Need, Group: b.ID, GroupLimit: b.MaxRunning},
			terms:   &b.lease,
			begin:   func(l *lease) error { return w.launch(j, l) },
		})
	}
}

func (j *job) String() string { return fmt.Sprintf("job %d (%s)", j.ID, j.Name) }

// tell emits the event of a job's present state. A guest's are its owner's to tell.
func (w *Watcher) tell(j *job, what string) event.Event {
	e := event.Event{
		Type: event.Type("job." + j.State), Job: j.ID, User: j.batch.User.Name, GPUs: j.GPUs, ExitCode: j.ExitCode,
		Message: j.String() + " " + what,
	}
	if origin := j.batch.Origin; origin != nil {
		w.remark("job %s:%d %s", origin.Host, origin.Job, what)
		return e
	}
	return w.emit(e)
}
