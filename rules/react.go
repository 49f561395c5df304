package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
)

// maxBacklog bounds the events that a cooldown keeps. The rest are counted.
const maxBacklog = 100

// A backlog is the events that wait for the end of a cooldown.
type backlog struct {
	Events []event.Event `json:"events,omitempty"`
	More   int           `json:"more,omitempty"`
}

// React offers an event to the rules with On. Each one that takes it fires,
// unless a cooldown delays that until [Engine.Due].
func (e *Engine) React(cause event.Event) []Change {
	var changes []Change
	var row *row
	for _, r := range e.runners {
		if !slices.Contains(r.On, cause.Type) || e.couldLoop(r, cause) {
			continue
		}
		if row == nil {
			row = newRow(Event)
			row.reset(source{now: cause.Time, event: &cause})
		}
		if r.eval(row) != True {
			continue
		}
		if len(r.backlog.Events) < maxBacklog {
			r.backlog.Events = append(r.backlog.Events, cause)
		} else {
			r.backlog.More++
		}
		r.dirty = r.dirty || r.Cooldown > 0
		changes = r.release(changes, later(cause.Time.Round(0), e.last.now))
	}
	return changes
}

// couldLoop reports whether r must pass over an event that a rule caused. A
// rule never hears itself. Among rules that listen to what rules cause, events
// travel only down the list, so they cannot go round.
func (e *Engine) couldLoop(r *runner, cause event.Event) bool {
	origin := e.byName[cause.Rule]
	if origin == nil || origin == r {
		return origin == r
	}
	return slices.ContainsFunc(origin.On, causedByRules) && slices.Index(e.runners, origin) > slices.Index(e.runners, r)
}

func causedByRules(t event.Type) bool {
	family, _, _ := strings.Cut(string(t), ".")
	return slices.Contains([]string{"rule", "notify", "exec", "lease", "process"}, family)
}

// Due returns a change for each rule with On whose cooldown has ended with
// events waiting.
func (e *Engine) Due(now time.Time) []Change {
	now = now.Round(0)
	var changes []Change
	for _, r := range e.runners {
		if len(r.backlog.Events) == 0 {
			continue
		}
		if st := r.state(hostKey); st.Fired.After(now) { // the clock was set back
			st.Fired = now
		}
		changes = r.release(changes, now)
	}
	return changes
}

// release appends the backlog as one change, unless the cooldown still runs.
func (r *runner) release(changes []Change, now time.Time) []Change {
	if r.Cooldown > 0 {
		st := r.state(hostKey)
		if now.Before(r.cooled(st)) {
			return changes
		}
		st.Fired, r.dirty = now, true
	}
	waited := r.backlog
	r.backlog = backlog{}
	return append(changes, reaction(r.Name, now, waited))
}

// reaction words the firing of a rule for the events that caused it.
func reaction(rule string, now time.Time, causes backlog) Change {
	first := causes.Events[0]
	c := Change{Causes: causes.Events, Event: event.Event{
		Type: event.RuleFired, Time: now, Rule: rule,
		Host: first.Host, Message: first.Message, ExitCode: first.ExitCode, By: first.By,
	}}
	var about []mention
	var messages []string
	for _, cause := range causes.Events {
		m := mention{Job: cause.Job, Cards: cause.Cards, Processes: cause.Processes,
			Match: Match{Key: cause.ID, User: cause.User, GPUs: cause.GPUs, Lease: cause.Lease, Since: cause.Time}}
		for _, card := range cause.Cards {
			m.UUIDs = append(m.UUIDs, card.UUID)
		}
		c.Event.By = shared(c.Event.By, cause.By)
		about, messages = append(about, m), append(messages, cause.Message)
	}
	c.gather(about)
	if total := len(messages) + causes.More; total > 1 {
		c.Event.Message, c.Event.ExitCode = fmt.Sprintf("%d events: %s", total, enumerate(messages, total)), nil
	}
	return c
}
