package watcher

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/store/history"
)

func (w *Watcher) loadRules() (err error) {
	if w.engine, err = rules.NewEngine(nil); err != nil {
		return err
	}
	if err := w.useRules(w.cfg); err != nil {
		return err
	}
	state, err := engineTable.Get(w.db, only)
	if err == nil && state != nil {
		err = w.engine.Restore(state)
	}
	if window := w.engine.Window(); window > 0 {
		// From a little earlier, so that the window's start is covered.
		since := time.Now().Add(-window - 3*w.cfg.History.Every)
		for record, bad := range history.Read(paths.History(w.options.StateDir), history.Query{Since: since, Samples: true}) {
			if bad == nil {
				w.engine.Prefill(record.Sample)
			}
		}
	}
	return err
}

// useRules gives the engine a config's rules and the users' alerts, or on an
// error leaves all as it was.
func (w *Watcher) useRules(cfg *config.Config) error {
	all := slices.Clone(cfg.Rules)
	for _, id := range slices.Sorted(maps.Keys(w.alerts)) {
		if a := w.alerts[id]; !a.Fleet {
			all = append(all, alertRule(a))
		}
	}
	list, byName, launchers := make([]rules.Rule, len(all)), map[string]*config.Rule{}, map[string]*rules.Expr{}
	for i := range all {
		rule := &all[i]
		list[i], byName[rule.Name] = rule.Rule, rule
		if rule.Launches() {
			expr, err := rules.Compile(rule.When, rules.GPU)
			if err != nil {
				return fmt.Errorf("rule %s: %w", rule.Name, err)
			}
			launchers[rule.Name] = expr
		}
	}
	if err := w.engine.Reload(list); err != nil {
		return err
	}
	w.rules, w.launchers = byName, launchers
	return nil
}

// announce records what rules did, and returns the changes with their events
// complete. The built-in rule flips with every job, which the jobs' own events tell.
func (w *Watcher) announce(changes []rules.Change) []rules.Change {
	changes = slices.DeleteFunc(changes, func(c rules.Change) bool { return c.Event.Rule == config.BuiltInRule && !w.options.DryRun })
	for i := range changes {
		w.pending.saveRules = true
		changes[i].Event = w.emit(changes[i].Event)
	}
	return changes
}

// act runs the actions that changes call for.
func (w *Watcher) act(changes []rules.Change) {
	for _, c := range changes {
		rule := w.rules[c.Event.Rule]
		switch {
		case rule == nil: // an alert that an earlier change has ended
		case c.Event.Type == event.RuleFired:
			w.perform(rule.Do, c)
			w.alertFired(rule.Name)
		case c.Event.Type == event.RuleRepeated:
			w.perform(slices.DeleteFunc(slices.Clone(rule.Do), func(a config.Action) bool { return a.Notify == nil }), c)
		case c.Event.Type == event.RuleResolved:
			w.callOffReaps(c)
			w.perform(rule.Resolved, c)
		}
	}
}
