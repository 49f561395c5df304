package actions

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/rules"
)

// A firing is a change whose actions are being performed.
type firing struct {
	rules.Change
	rule    *config.Rule
	actions []config.Action
	// alert is set if the rule is one. It may have ended by the time of the messages.
	alert *alert
	// reserved holds what came of its allocate actions, which each message tells.
	reserved []reserved
	// reserving counts the reservations that its other actions wait for. Meanwhile
	// the messages named in fallback are stored in their place.
	reserving int
	fallback  []string
	// warnings holds, by subject, the ids of the last notify action's messages.
	warnings map[string][]string
}

// An action is what one entry of a rule's list does.
type action struct {
	// would says it for a dry run.
	would string
	do    func()
	// first puts it before the others, so that every message can say what came of it.
	first bool
}

// action is the one place that knows the kinds of action.
func (r *Rules) action(f *firing, i int) action {
	gpus := text.GPUs(f.Event.GPUs)
	switch a := f.actions[i]; {
	case a.Notify != nil:
		return action{would: "notify " + strings.Join(a.Notify.Via, " and "), do: func() { r.notify(f, i) }}
	case a.Allocate != nil:
		return action{would: fmt.Sprintf("reserve %s for %s", gpus, a.Allocate.User), do: func() { r.reserve(f, a.Allocate) }, first: true}
	case a.Reap != nil:
		return action{would: "reap " + text.Count(len(f.Subjects), "subject") + " on " + gpus, do: func() { r.planReaps(f, a.Reap) }}
	case a.Report != nil:
		return action{would: "send a report through " + strings.Join(a.Report.Via, " and "), do: func() { r.orderReport(a.Report, f.Event) }}
	case a.Exec != nil:
		return action{would: "run its hook", do: func() { r.runHook(a.Exec, f.Event) }}
	}
	return action{would: "offer " + gpus + " to the queue", do: func() {}} // which asks where the rule fires
}

func (r *Rules) perform(f *firing) {
	if r.dryRun {
		for i := range f.actions {
			r.out.Logf("dry run: rule %s would %s", f.Event.Rule, r.action(f, i).would)
		}
		return
	}
	f.alert = r.alertOf(f.rule.Name)
	r.do(f, true)
	if f.reserving > 0 {
		r.storeFallback(f)
		return
	}
	r.do(f, false)
}

func (r *Rules) do(f *firing, first bool) {
	for i := range f.actions {
		if a := r.action(f, i); a.first == first {
			a.do()
		}
	}
}

func (r *Rules) notify(f *firing, i int) {
	n, reap := f.actions[i].Notify, (*config.Reap)(nil)
	if later := slices.IndexFunc(f.actions[i:], isReap); later >= 0 {
		reap = f.actions[i+later].Reap
	}
	f.warnings = map[string][]string{}
	amend := func(d *draft.Draft, part rules.Change) {
		if reap != nil {
			f.warn(d, part, reap)
		}
	}
	r.compose(f, n, amend, func(d model.Delivery, subjects []rules.Match) {
		d.Requested = reap != nil || f.Event.Type == event.RuleRepeated
		id := r.sender.Send(d, n.To)
		for _, subject := range subjects {
			f.warnings[subject.Key] = append(f.warnings[subject.Key], id)
		}
	})
}

// compose passes each message of a notify action to send, with the subjects that it is about.
func (r *Rules) compose(f *firing, n *config.Notify, amend func(*draft.Draft, rules.Change), send func(model.Delivery, []rules.Match)) {
	parts := []rules.Change{f.Change}
	if slices.Contains(n.To, config.Owner) || slices.Contains(n.To, config.Intruder) {
		parts = f.ByOwner()
	}
	for _, part := range parts {
		part.Event.ID, part.Event.Host = f.Event.ID, f.Event.Host
		for _, via := range n.Via {
			d := r.draft(f, part, r.readerOf(n, via, &part.Event))
			amend(&d, part)
			m := r.message(n, d)
			m.Buttons = r.buttons(f, part)
			send(model.Delivery{Notifier: via, Message: m, State: f.Causes == nil}, part.Subjects)
		}
	}
}
