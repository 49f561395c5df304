package watcher

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/internal/host/hook"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
)

// mostHooks is how many may run at once.
const mostHooks = 64

// perform starts actions in order, except that GPUs are reserved first, so that
// every message can say what came of it.
func (w *Watcher) perform(actions []config.Action, c rules.Change) {
	if w.options.DryRun {
		for _, a := range actions {
			w.remark("dry run: rule %s would %s", c.Event.Rule, describe(a, c))
		}
		return
	}
	var postscript string
	for _, a := range actions {
		if a.Allocate != nil {
			postscript += "\n" + w.allocate(a.Allocate, c, actions)
		}
	}
	var warnings map[string][]string
	for i, a := range actions {
		switch {
		case a.Notify != nil:
			warning := w.warning(actions[i:], c)
			warnings = w.notify(a.Notify, c, postscript+warning, warning != "" || c.Event.Type == event.RuleRepeated)
		case a.Reap != nil:
			w.planReaps(a.Reap, c, warnings)
		case a.Exec != nil:
			w.then(func() { w.exec(a.Exec, c.Event) }) // after the commit, so at most once
		}
	}
}

func describe(a config.Action, c rules.Change) string {
	gpus := text.GPUs(c.Event.GPUs)
	switch {
	case a.Notify != nil:
		return "notify " + strings.Join(a.Notify.Via, " and ")
	case a.Allocate != nil:
		return fmt.Sprintf("reserve %s for %s", gpus, a.Allocate.User)
	case a.Reap != nil:
		return "reap " + text.Count(len(c.Subjects), "subject") + " on " + gpus
	case a.Exec != nil:
		return "run its hook"
	}
	return "offer " + gpus + " to the queue"
}

// notify sends a change's message, and returns by subject the ids of the items
// that tell of it.
func (w *Watcher) notify(n *config.Notify, c rules.Change, postscript string, requested bool) map[string][]string {
	parts := []rules.Change{c}
	if slices.Contains(n.To, config.Owner) {
		parts = c.ByOwner()
	}
	items := map[string][]string{}
	for _, part := range parts {
		part.Event.ID, part.Event.Host = c.Event.ID, c.Event.Host
		m, err := n.Message(part.Event)
		if err != nil {
			w.remark("rule %s: its template failed, so the default wording was sent: %v", c.Event.Rule, err)
		}
		m.Text = strings.TrimRight(m.Text, "\n") + postscript
		for _, via := range n.Via {
			id := w.send(outbox.Item{Notifier: via, Message: m, Requested: requested, State: c.Causes == nil}, n.To)
			for _, subject := range part.Subjects {
				items[subject.Key] = append(items[subject.Key], id)
			}
		}
	}
	return items
}

func (w *Watcher) exec(x *config.Exec, e event.Event) {
	failed := func(err error) {
		w.tellFailure(event.Event{Type: event.ExecFailed, Rule: e.Rule, Message: fmt.Sprintf("the hook of rule %s failed: %v", e.Rule, err)})
	}
	if w.hooks >= mostHooks {
		failed(errors.New("too many hooks are running already"))
		return
	}
	w.hooks++
	dir := filepath.Dir(w.cfg.Path)
	w.tasks.Go(func() {
		err := hook.Run(w.ctx, x.Command, dir, x.Timeout, e)
		w.post(func() {
			w.hooks--
			if err != nil {
				failed(err)
			}
		})
	})
}

// tellFailure emits the failure of a rule's action. No rule reacts to that of a
// rule which itself reacts to failures, or they could go round for ever.
func (w *Watcher) tellFailure(e event.Event) {
	aboutFailure := func(t event.Type) bool { return t == event.NotifyFailed || t == event.ExecFailed }
	if rule := w.rules[e.Rule]; rule != nil && slices.ContainsFunc(rule.On, aboutFailure) {
		w.record(e)
	} else {
		w.emit(e)
	}
}
