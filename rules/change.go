package rules

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Change is a rule that fired, repeated, resolved or gave up, for all the
// subjects that did so at one moment.
type Change struct {
	// Event lacks only its ID.
	Event    event.Event
	Subjects []Match
	// Causes are the events that a rule with On reacted to, one for each subject.
	Causes []event.Event

	about   []mention
	wording wording
}

// A Match identifies a subject, for actions.
type Match struct {
	// Key is the same for as long as the subject exists, also over a restart.
	Key string `json:"key"`
	// User is the owner, if there is one. A GPU's is the holder of its lease,
	// or else the owner of its largest compute process.
	User  string   `json:"user,omitempty"`
	GPUs  []int    `json:"gpus,omitempty"`
	UUIDs []string `json:"uuids,omitempty"`
	// PID and StartTicks are set for a process alone.
	PID        int    `json:"pid,omitempty"`
	StartTicks uint64 `json:"start_ticks,omitempty"`
	// Lease is the id of the subject, of the lease that it belongs to, or of
	// the one that holds it.
	Lease string `json:"lease,omitempty"`
	// Since is when the condition began to hold.
	Since time.Time `json:"since,omitzero"`
}

// ByOwner splits the change by the User of its subjects, in the order in which
// they appear. Each part's Event tells only of that user's subjects.
func (c Change) ByOwner() []Change {
	var owners []string
	for _, m := range c.Subjects {
		if !slices.Contains(owners, m.User) {
			owners = append(owners, m.User)
		}
	}
	if len(owners) < 2 {
		return []Change{c}
	}
	parts := make([]Change, len(owners))
	for i, owner := range owners {
		if c.Causes != nil {
			causes := slices.DeleteFunc(slices.Clone(c.Causes), func(e event.Event) bool { return e.User != owner })
			parts[i] = reaction(c.Event.Rule, c.Event.Time, backlog{Events: causes})
			continue
		}
		about := slices.DeleteFunc(slices.Clone(c.about), func(m mention) bool { return m.User != owner })
		parts[i] = newChange(c.Event, c.wording, about)
	}
	return parts
}

// newChange takes the type, time, host and rule from head.
func newChange(head event.Event, w wording, about []mention) Change {
	c := Change{about: about, wording: w, Event: event.Event{Type: head.Type, Time: head.Time, Host: head.Host, Rule: head.Rule}}
	c.gather(about)
	c.Event.Message = w.message(&c.Event, about)
	return c
}

// gather fills in the subjects, and what the event says of them. It names a
// user, job or lease only if they all have the same.
func (c *Change) gather(about []mention) {
	e := &c.Event
	for i, m := range about {
		if i == 0 {
			e.User, e.Job, e.Lease = m.User, m.Job, m.Lease
		}
		e.User, e.Job, e.Lease = shared(e.User, m.User), shared(e.Job, m.Job), shared(e.Lease, m.Lease)
		e.Since = later(e.Since, m.Since)
		e.GPUs, e.Cards, e.Processes = append(e.GPUs, m.GPUs...), append(e.Cards, m.Cards...), append(e.Processes, m.Processes...)
		c.Subjects = append(c.Subjects, m.Match)
	}
	e.GPUs = sortedSet(e.GPUs)
	slices.SortStableFunc(e.Cards, func(a, b event.Card) int { return a.Index - b.Index })
	e.Cards = slices.CompactFunc(e.Cards, func(a, b event.Card) bool { return a.Index == b.Index })
}

func shared[T comparable](a, b T) (same T) {
	if a == b {
		return a
	}
	return same
}

func sortedSet(indices []int) []int {
	slices.Sort(indices)
	return slices.Compact(indices)
}

// news collects what happens to the subjects of one rule in one step.
type news struct{ resolved, fired, repeated, gaveUp []mention }

func (n *news) add(t event.Type, about []mention) {
	switch t {
	case event.RuleResolved:
		n.resolved = append(n.resolved, about...)
	case event.RuleFired:
		n.fired = append(n.fired, about...)
	case event.RuleRepeated:
		n.repeated = append(n.repeated, about...)
	default:
		n.gaveUp = append(n.gaveUp, about...)
	}
}

func (n *news) appendChanges(changes []Change, r *runner, s *sampler.Snapshot) []Change {
	add := func(t event.Type, about []mention) {
		if len(about) > 0 {
			head := event.Event{Type: t, Time: s.Time, Host: s.Host, Rule: r.Name}
			changes = append(changes, newChange(head, wording{r.each, r.MinGPUs, r.MaxTries, r.reads(memoryFields)}, about))
		}
	}
	add(event.RuleResolved, n.resolved)
	add(event.RuleFired, n.fired)
	add(event.RuleRepeated, n.repeated)
	add(event.RuleGaveUp, n.gaveUp)
	return changes
}
