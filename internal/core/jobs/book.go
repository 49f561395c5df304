// Package jobs owns submissions and their jobs: attempts, dependencies, retries,
// and the messages that a submitter asked for. It knows nothing of GPUs but their
// indices. Each step costs the same however many other jobs there are.
package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// The keys of these tables are the Number of an id.
const (
	submissionTable = effect.Table[model.Submission]("submissions")
	jobTable        = effect.Table[model.Job]("jobs")
	// Environments is by submission. The core writes it, and never reads it.
	Environments = effect.Table[model.JobEnvironment]("settings")
)

// A Book holds the jobs.
type Book struct {
	out    *effect.Buffer
	sender *messages.Sender

	byID map[int64]*entry
	// batches is in the order of ids.
	batches []*batch
	// running holds the jobs that run, here or on another host.
	running map[int64]*entry
	counts  map[model.State]int
	// waitingOf counts, by uid, the jobs that have yet to start.
	waitingOf map[int]int
	// delayed holds the jobs with a NotBefore. None is due before nextDelayed.
	delayed     map[int64]*entry
	nextDelayed time.Time
	changed     []int64
	backlog

	// quickFailures counts those in a row, of any user's jobs on GPUs.
	quickFailures int
	driverSuspect bool
}

type entry struct {
	model.Job
	batch *batch
	// lease is set from its start here until its last process is gone.
	lease string
	// tail is the end of its log, from its end until that has been passed on.
	tail string
	// dependants wait for it, and count it as having this outcome.
	dependants []*batch
	outcome    outcome
	// arriving is set while it is in the backlog's list of that name.
	arriving      bool
	quickFailures int32
}

// A batch is a submission with its jobs.
type batch struct {
	model.Submission
	jobs []*entry
	// open counts its jobs that have not ended.
	open int
	// Of the jobs that it waits for, unmet have not succeeded, and failed never will.
	unmet, failed int
	quickFailures int
	// behind is set while it is in the backlog's list of that name.
	behind, forgotten bool
}

// A Job is a copy of what the Book knows of one.
type Job struct {
	model.Job
	// Of is its submission, with the terms that apply to this job. It has Size jobs,
	// of which Open have not ended.
	Of         model.Submission
	Size, Open int
	// Lease is the id of the one that it has on this host, if any.
	Lease string
	// Tail is the end of the log of a job that ran for another host.
	Tail string
	// Ready is set if nothing but GPUs and limits holds it back, and Over if it
	// has ended and has no process left.
	Ready, Over bool
}

// Load returns the stored jobs. leases gives, by job, the id of its lease.
func Load(out *effect.Buffer, sender *messages.Sender, stored effect.Stored, leases map[int64]string) (*Book, error) {
	k := &Book{
		out: out, sender: sender, byID: map[int64]*entry{}, running: map[int64]*entry{},
		counts: map[model.State]int{}, waitingOf: map[int]int{}, delayed: map[int64]*entry{},
	}
	members := map[int64][]*entry{}
	err := errors.Join(
		jobTable.Each(stored, func(j model.Job) {
			members[j.Submission] = append(members[j.Submission], &entry{Job: j, lease: leases[j.ID]})
		}),
		submissionTable.Each(stored, func(s model.Submission) {
			if len(members[s.ID]) > 0 {
				k.add(s, members[s.ID])
				delete(members, s.ID)
			}
		}),
	)
	for _, b := range k.batches {
		k.orphanIfFailed(b)
	}
	for _, id := range slices.Sorted(maps.Keys(members)) { // a crash came between two parts
		k.discard(members[id])
	}
	k.planPart()
	return k, err
}

// AnyStored reports whether there is a job to load.
func AnyStored(stored effect.Stored) bool { return len(stored[string(jobTable)]) > 0 }

// add must follow the adding of the jobs that the submission waits for.
func (k *Book) add(s model.Submission, jobs []*entry) *batch {
	b := &batch{Submission: s, jobs: jobs}
	place, _ := slices.BinarySearchFunc(k.batches, b.ID, func(other *batch, id int64) int { return cmp.Compare(other.ID, id) })
	k.batches = slices.Insert(k.batches, place, b)
	k.link(b)
	for _, j := range jobs {
		j.batch, j.outcome, k.byID[j.ID] = b, j.presentOutcome(), j
		k.index(j)
	}
	return b
}

// link has a submission follow the jobs that it waits for.
func (k *Book) link(b *batch) {
	for _, id := range b.parents() {
		if parent := k.byID[id]; parent != nil {
			parent.dependants = append(parent.dependants, b)
			b.countParent(b.takes(parent.ID, parent.outcome), +1)
		}
	}
}

// index adds a job to the indices of its state, and unindex takes it out.
func (k *Book) index(j *entry) {
	k.count(j, +1)
	if j.State == model.Running {
		k.running[j.ID] = j
	}
	if !j.NotBefore.IsZero() {
		k.delayed[j.ID], k.nextDelayed = j, effect.Earliest(k.nextDelayed, j.NotBefore)
	}
	if !j.arriving {
		k.changed = append(k.changed, j.ID)
	}
}

func (k *Book) unindex(j *entry) {
	k.count(j, -1)
	delete(k.running, j.ID)
	delete(k.delayed, j.ID)
}

func (k *Book) count(j *entry, by int) {
	k.counts[j.State] += by
	if !j.State.Ended() {
		j.batch.open += by
	}
	if j.State.Waiting() {
		k.waitingOf[j.batch.User.UID] += by
	}
}

// move changes a job's state, and saves it.
func (k *Book) move(j *entry, state model.State, reason string) {
	k.setState(j, state, reason)
	k.save(j)
}

// setState is the one way in which a job changes its state.
func (k *Book) setState(j *entry, state model.State, reason string) {
	k.unindex(j)
	if state.Waiting() {
		j.keepAttempt()
		j.Progress = model.Progress{Attempt: j.Attempt}
	} else {
		j.NotBefore = time.Time{}
	}
	j.State, j.Reason = state, reason
	k.index(j)
}

func (k *Book) save(j *entry) { jobTable.Put(k.out, effect.Number(j.ID), j.Job) }

func (k *Book) saveBatch(b *batch) { submissionTable.Put(k.out, effect.Number(b.ID), b.Submission) }

// raise raises the event of a job's present state. That of a job which runs for
// another host is its owner's to raise.
func (k *Book) raise(j *entry, what string) event.Event {
	return k.raiseAs(event.Type("job."+j.State), j, what)
}

func (k *Book) raiseAs(typ event.Type, j *entry, what string) event.Event {
	e := j.event(what)
	e.Type = typ
	if origin := j.batch.Origin; origin != nil {
		k.out.Logf("job %s:%d %s", origin.Host, origin.Job, what)
		return e
	}
	return k.out.Raise(e)
}

func (j *entry) event(what string) event.Event {
	return event.Event{
		Type: event.Type("job." + j.State), Job: j.ID, User: j.batch.User.Name, GPUs: j.GPUs, ExitCode: j.ExitCode,
		Message: j.String() + " " + what,
	}
}

func (j *entry) over() bool { return j.State.Ended() && j.lease == "" }

// terms returns those that apply to the job. Its batch's do not, once it has been edited.
func (j *entry) terms() *model.Terms {
	if j.Own != nil {
		return &j.Own.Terms
	}
	return &j.batch.Terms
}

func (j *entry) copy() Job {
	b := j.batch
	of := b.Submission
	if j.Own != nil {
		of.Terms, of.Offer = j.Own.InSweep(&b.Terms), j.Own.Offer
	}
	return Job{
		Job: j.Job, Of: of, Size: len(b.jobs), Open: b.open, Lease: j.lease, Tail: j.tail,
		Ready: j.State == model.Queued && b.unmet == 0 && j.NotBefore.IsZero() && !j.arriving, Over: j.over(),
	}
}

func (b *batch) sweep() bool { return len(b.jobs) > 1 }

func (b *batch) String() string {
	return fmt.Sprintf("the sweep of jobs %d-%d (%s)", b.ID, b.ID+int64(len(b.jobs))-1, b.jobs[0].Name)
}

// Get returns a job, if there is one with this id.
func (k *Book) Get(id int64) (Job, bool) {
	if j := k.byID[id]; j != nil {
		return j.copy(), true
	}
	return Job{}, false
}

// Has reports whether there is a job with this id.
func (k *Book) Has(id int64) bool { return k.byID[id] != nil }

// Latest returns the id of the last job that a user has submitted here, or zero.
func (k *Book) Latest(uid int) int64 {
	for _, b := range slices.Backward(k.batches) {
		if b.User.UID == uid && b.Origin == nil {
			return b.jobs[len(b.jobs)-1].ID
		}
	}
	return 0
}

// All yields the jobs by id.
func (k *Book) All() iter.Seq[Job] { return k.listed(true) }

// Open yields by id the jobs of the submissions that are not over.
func (k *Book) Open() iter.Seq[Job] { return k.listed(false) }

func (k *Book) listed(all bool) iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for _, b := range k.batches {
			for _, j := range b.jobs {
				if (all || b.open > 0 || !j.over()) && !yield(j.copy()) {
					return
				}
			}
		}
	}
}

// Running yields by id the jobs that run, here or on another host.
func (k *Book) Running() iter.Seq[Job] {
	return func(yield func(Job) bool) {
		for _, id := range slices.Sorted(maps.Keys(k.running)) {
			if !yield(k.running[id].copy()) {
				return
			}
		}
	}
}

// Counts returns how many jobs are in each state.
func (k *Book) Counts() map[model.State]int { return maps.Clone(k.counts) }

// Waiting counts the jobs that have yet to start.
func (k *Book) Waiting() int { return k.counts[model.Queued] + k.counts[model.Paused] }

// WaitingSoon also counts those that are being written: all, and one user's.
func (k *Book) WaitingSoon(uid int) (all, own int) {
	all, own = k.Waiting(), k.waitingOf[uid]
	for _, s := range k.unsaved {
		if all += len(s.commands); s.batch.User.UID == uid {
			own += len(s.commands)
		}
	}
	return all, own
}

// TakeChanged returns the jobs whose state or readiness may have changed since the last call.
func (k *Book) TakeChanged() []int64 { return effect.Take(&k.changed) }

// Next returns when Tick is due, or zero for never.
func (k *Book) Next() time.Time { return effect.Earliest(k.nextDelayed, k.nextPart) }

// Tick goes on with long writes, and makes jobs ready whose time has come.
func (k *Book) Tick() {
	if k.out.Due(k.nextPart) {
		k.doPart()
	}
	if !k.out.Due(k.nextDelayed) {
		return
	}
	k.nextDelayed = time.Time{}
	for _, id := range slices.Sorted(maps.Keys(k.delayed)) {
		j := k.delayed[id]
		if !k.out.Due(j.NotBefore) {
			k.nextDelayed = effect.Earliest(k.nextDelayed, j.NotBefore)
			continue
		}
		j.NotBefore = time.Time{} // the stored one is in the past, and does no harm
		delete(k.delayed, id)
		k.changed = append(k.changed, id)
	}
}

// Check returns an error if the indices disagree with the jobs.
func (k *Book) Check() error {
	counts := map[model.State]int{}
	for _, b := range k.batches {
		var again batch
		for _, id := range b.parents() {
			if parent := k.byID[id]; parent != nil {
				again.countParent(b.takes(id, parent.presentOutcome()), +1)
			}
		}
		for _, j := range b.jobs {
			counts[j.State]++
			if !j.State.Ended() {
				again.open++
			}
			if (j.State == model.Running) != (k.running[j.ID] != nil) || j.State.Waiting() && b.failed > 0 && !b.behind {
				return fmt.Errorf("%s is %s, and is filed otherwise", j, j.State)
			}
		}
		if again.open != b.open || again.unmet != b.unmet || again.failed != b.failed {
			return fmt.Errorf("the counts of submission %d are wrong", b.ID)
		}
	}
	for _, state := range model.States() {
		if counts[state] != k.counts[state] {
			return fmt.Errorf("%d jobs are %s, and %d are counted", counts[state], state, k.counts[state])
		}
	}
	return nil
}
