// Package waiting owns the one line of requests that wait for GPUs: jobs, commands
// in terminals, and places for other watchers' jobs. Package placement chooses.
package waiting

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
)

const (
	// The pauses before a request is planned again: after losing a race for a GPU,
	// and after anything else.
	racePause, failurePause = 20 * time.Millisecond, time.Second
	// maxRaces is how many may be lost before that counts as a failure.
	maxRaces = 3
)

// A Request waits for GPUs. Its ID is a job's, a command's, or below zero for
// another watcher's job.
type Request struct {
	placement.Request
	Owner model.User
	// Command is set for a run or an acquire.
	Command *Command
	// Draft is the id of the lease that is being claimed for it, if any.
	Draft string
	// Failure says why its last grant came to nothing.
	Failure string
}

// A Command waits in a terminal. It is not stored: if the watcher restarts, it asks again.
type Command struct {
	model.AcquireRequest
	Call effect.Call
	// Samples is how many had been ordered when it came.
	Samples int64
}

type entry struct {
	Request
	races int
}

// A Line holds the requests.
type Line struct {
	out   *effect.Buffer
	queue placement.Queue

	byID, commands map[int64]*entry
	byDraft        map[string]*entry
	conditions     map[string]*condition
	// resting says until when a request is kept out of the plans, after a failure of its own.
	resting map[int64]time.Time
	// detailed holds the requests whose condition may read what a quick sample repeats.
	detailed map[int64]*entry
	// pausedUntil keeps a guard that refuses from being asked without pause.
	pausedUntil    time.Time
	added, removed bool
}

// New returns an empty Line.
func New(out *effect.Buffer) *Line {
	return &Line{
		out: out, byID: map[int64]*entry{}, commands: map[int64]*entry{}, resting: map[int64]time.Time{},
		byDraft: map[string]*entry{}, conditions: map[string]*condition{}, detailed: map[int64]*entry{},
	}
}

// Add puts a request in its place.
func (l *Line) Add(r Request) {
	r.User = r.Owner.Name
	e := &entry{Request: r}
	l.byID[r.ID], l.added = e, true
	if r.Command != nil {
		l.commands[r.ID] = e
	}
	if model.NamesDetails(r.Need.When) {
		l.detailed[r.ID] = e
	}
	l.queue.Add(&e.Request.Request)
}

// Remove takes a request out, if it is there.
func (l *Line) Remove(id int64) {
	if e := l.byID[id]; e != nil {
		l.removed = true
		delete(l.byID, id)
		delete(l.commands, id)
		delete(l.resting, id)
		delete(l.detailed, id)
		delete(l.byDraft, e.Draft)
		l.queue.Remove(id)
	}
}

// TakeChanged reports whether requests have come or gone since the last call.
func (l *Line) TakeChanged() (added, removed bool) {
	added, removed, l.added, l.removed = l.added, l.removed, false, false
	return added, removed
}

// Get returns a request, if there is one with this id.
func (l *Line) Get(id int64) (Request, bool) { return l.byID[id].copy() }

// ByDraft returns the request that a draft is for, unless that has been removed.
func (l *Line) ByDraft(lease string) (Request, bool) { return l.byDraft[lease].copy() }

func (e *entry) copy() (Request, bool) {
	if e == nil {
		return Request{}, false
	}
	return e.Request, true
}

// Commands returns those that wait, oldest first.
func (l *Line) Commands() (commands []Request) {
	for _, id := range slices.Sorted(maps.Keys(l.commands)) {
		commands = append(commands, l.commands[id].Request)
	}
	return commands
}

// Len counts the requests that a plan would look at.
func (l *Line) Len() int { return l.queue.Len() }

// ReadsDetails reports whether a condition may read what a quick sample repeats.
func (l *Line) ReadsDetails() bool { return len(l.detailed) > 0 }

// HasOwn reports whether any request is this watcher's, and not a place for another's job.
func (l *Line) HasOwn() bool {
	for id := range l.byID {
		if id > 0 {
			return true
		}
	}
	return false
}

// Paused reports whether grants have to wait, after a guard's refusal.
func (l *Line) Paused() bool { return !l.pausedUntil.IsZero() }

// Resting reports whether a request is left out of the plans for now.
func (l *Line) Resting(id int64) bool { return !l.resting[id].IsZero() }

// Plan returns what can be granted now.
func (l *Line) Plan(h placement.Host) []placement.Grant { return l.queue.Plan(h) }

// Preempt returns the leases that must give way, as placement.Queue.Preempt does.
func (l *Line) Preempt(h placement.Host, leaving map[string]bool, may func(id int64) bool) []placement.Preemption {
	return l.queue.Preempt(h, leaving, may)
}

// Try asks for GPUs at once or not at all, behind all that wait.
func (l *Line) Try(h placement.Host, r placement.Request, among []int) (placement.Grant, error) {
	return l.queue.Try(h, r, among)
}

// Extend asks to keep GPUs until a time, behind all that wait.
func (l *Line) Extend(h placement.Host, lease *model.Lease, until time.Time) error {
	return l.queue.Extend(h, lease, until)
}

// First returns the first n requests for GPUs, in their order.
func (l *Line) First(h placement.Host, n int) []placement.Request { return l.queue.First(h, n) }

// Explain says why requests wait.
func (l *Line) Explain(h placement.Host) *placement.Explanation { return l.queue.Explain(h) }

// Claiming takes a request out of the plans while a draft is claimed for it.
func (l *Line) Claiming(id int64, draft string) {
	e := l.byID[id]
	e.Draft, l.byDraft[draft] = draft, e
	l.queue.Remove(id)
}

// Retrying reports whether a draft is being claimed for a request whose last grant failed.
func (l *Line) Retrying() bool {
	for _, e := range l.byDraft {
		if e.Failure != "" {
			return true
		}
	}
	return false
}

// Refused puts a request back after a lock or a guard has refused its draft, and
// pauses the whole line. raced says that someone else had a GPU.
func (l *Line) Refused(id int64, why string, raced bool) {
	e, pause := l.dropDraft(id, why), failurePause
	if raced {
		e.races++
	}
	// The next sample normally shows the winner. If not, do not spin.
	if raced && e.races < maxRaces {
		e.Failure, pause = "", racePause
	}
	l.pausedUntil = l.out.Now().Add(pause)
	l.queue.Add(&e.Request.Request)
}

// Failed leaves a request out for a while, after a failure that others need not share.
func (l *Line) Failed(id int64, why string) {
	l.dropDraft(id, why)
	l.resting[id] = l.out.Now().Add(failurePause)
	l.queue.Remove(id)
}

func (l *Line) dropDraft(id int64, why string) *entry {
	e := l.byID[id]
	delete(l.byDraft, e.Draft)
	e.Draft, e.Failure = "", why
	return e
}

// Deadline returns when a command gives up, or zero for never.
func (r *Request) Deadline() time.Time {
	if r.Command.Timeout <= 0 {
		return time.Time{}
	}
	return r.Submitted.Add(r.Command.Timeout)
}

// Next returns when Tick is due or a command gives up, or zero for never.
func (l *Line) Next() time.Time {
	next := l.pausedUntil
	for _, until := range l.resting {
		next = effect.Earliest(next, until)
	}
	for _, e := range l.commands {
		next = effect.Earliest(next, e.Deadline())
	}
	return next
}

// Tick ends the pauses that are over.
func (l *Line) Tick() {
	if l.out.Due(l.pausedUntil) {
		l.pausedUntil, l.added = time.Time{}, true
	}
	for id, until := range l.resting {
		if l.out.Due(until) {
			delete(l.resting, id)
			l.queue.Add(&l.byID[id].Request.Request)
			l.added = true
		}
	}
}
