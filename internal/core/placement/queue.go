// Package placement decides which waiting request gets which GPUs, and says
// why the others wait. It does no I/O and reads no clock.
//
// Requests are served by priority, then by their user's recent use, then by
// age, and preemptible ones last. One that only has to wait for leases to end holds the GPUs that it could
// use, and a later request gets those only if its time limit shows that it will
// be gone in time. docs/scheduling.md describes the policy.
package placement

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A Request is a wish for GPUs that nothing but GPUs and limits holds back.
type Request struct {
	// ID is unique in a Queue. A positive one is a job's, and reasons name it.
	ID        int64
	User      string
	Submitted time.Time
	Need      model.Need
	// Group names the request's sweep, of which at most GroupLimit members run
	// at once. Zero is no limit.
	Group      int64
	GroupLimit int
}

// A Queue holds the requests that wait. The zero Queue is empty and ready. It
// is not safe for concurrent use.
//
// Requests that differ only in age form a line. If the oldest of a line cannot
// start, none of it can, so a plan costs the same however long the lines are.
type Queue struct {
	entries    map[int64]*entry
	lines      map[lineKey]*line
	conditions map[string]int // how many lines use each
	// Requests for no GPU are kept apart, so that a plan can stop looking at
	// the others as soon as the GPUs are gone.
	withGPUs, withoutGPUs linesByUser
}

// A linesByUser holds each user's lines, ordered by their oldest requests.
type linesByUser map[string]heap[*line]

type entry struct {
	*Request
	slot
	line *line
}

func (e *entry) before(other *entry) bool {
	if e.Need.Preemptible != other.Need.Preemptible {
		return other.Need.Preemptible
	}
	if e.Need.Priority != other.Need.Priority {
		return e.Need.Priority > other.Need.Priority
	}
	if age := e.Submitted.Compare(other.Submitted); age != 0 {
		return age < 0
	}
	return e.ID < other.ID
}

type line struct {
	slot
	key     lineKey
	entries heap[*entry]
}

func (l *line) before(other *line) bool { return l.entries[0].before(other.entries[0]) }

// A lineKey is all of a request that bears on whether it can start.
type lineKey struct {
	user, ids, mig, when       string
	gpus, priority, groupLimit int
	group                      int64
	memory                     float64
	time                       time.Duration
	preemptible                bool
	share, besideOutsiders     bool
}

func keyOf(r *Request) lineKey {
	n := &r.Need
	key := lineKey{
		user: r.User, ids: text.Indices(n.GPUIDs), mig: n.MIG, when: n.When, gpus: n.GPUs, priority: n.Priority,
		memory: n.Memory, time: n.Time, share: n.Share, besideOutsiders: n.BesideOutsiders, preemptible: n.Preemptible,
	}
	if r.GroupLimit > 0 {
		key.group, key.groupLimit = r.Group, r.GroupLimit
	}
	return key
}

// Len returns how many requests wait.
func (q *Queue) Len() int { return len(q.entries) }

// Conditions returns the distinct Need.When of the waiting requests, sorted.
// A Host needs Verdicts for each.
func (q *Queue) Conditions() []string { return slices.Sorted(maps.Keys(q.conditions)) }

// Add puts r in its place, which need not be the last. It replaces a request
// with the same ID. r is not copied, for a queue may be long, and must not change.
func (q *Queue) Add(r *Request) {
	if q.entries == nil {
		*q = Queue{map[int64]*entry{}, map[lineKey]*line{}, map[string]int{}, linesByUser{}, linesByUser{}}
	}
	q.Remove(r.ID)
	key := keyOf(r)
	l, known := q.lines[key]
	if !known {
		l = &line{key: key}
	}
	e := &entry{Request: r, line: l}
	q.entries[r.ID] = e
	l.entries.push(e)
	if known {
		q.linesOf(l)[r.User].fix(l.at)
	} else {
		q.open(l)
	}
}

// Remove takes a request out, if it is there.
func (q *Queue) Remove(id int64) {
	e, ok := q.entries[id]
	if !ok {
		return
	}
	delete(q.entries, id)
	l := e.line
	l.entries.remove(e.at)
	if len(l.entries) > 0 {
		q.linesOf(l)[e.User].fix(l.at)
	} else {
		q.close(l)
	}
}

func (q *Queue) open(l *line) {
	q.lines[l.key] = l
	users := q.linesOf(l)
	lines := users[l.key.user]
	lines.push(l)
	users[l.key.user] = lines
	if l.key.when != "" {
		q.conditions[l.key.when]++
	}
}

func (q *Queue) close(l *line) {
	delete(q.lines, l.key)
	users := q.linesOf(l)
	lines := users[l.key.user]
	lines.remove(l.at)
	if users[l.key.user] = lines; len(lines) == 0 {
		delete(users, l.key.user)
	}
	if q.conditions[l.key.when]--; q.conditions[l.key.when] <= 0 {
		delete(q.conditions, l.key.when)
	}
}

func (q *Queue) linesOf(l *line) linesByUser {
	if l.key.gpus == 0 {
		return q.withoutGPUs
	}
	return q.withGPUs
}
