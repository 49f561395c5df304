// Package actions owns the rules of the config and the users' alerts, and does what
// a fired rule asks for. What needs GPUs or processes, it hands to its caller.
package actions

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/instances"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const engineTable = effect.Table[[]byte]("rules") // effect.Only, or a fleet alert's name

// Rules follows them, and acts on them.
type Rules struct {
	out    *effect.Buffer
	sender *messages.Sender
	cfg    *config.Config
	dryRun bool

	engine *rules.Engine
	latest *sampler.Snapshot // of the last Step
	list   []rules.Rule
	byName map[string]*config.Rule
	// launchers holds the conditions of the rules that offer GPUs to the queue.
	launchers map[string]*rules.Expr
	// onInstances follows those rules on the instances of split cards.
	onInstances instances.Engines
	// readDetails is set if a rule may read what a quick sample repeats.
	readDetails bool
	// next is when a hold, a backoff gap or a reminder ends.
	next time.Time
	// mustSave is set when a rule has done what must not be done twice, and once a second.
	mustSave bool

	alerts       map[int64]*alert
	reaps        map[string]*model.Reap
	nextReap     time.Time
	reservations map[string]*reservation
	asked        []Reservation
	hooks        hooks
}

// Load returns the rules as an earlier watcher left them. On a dry run they only
// say what they would do.
func Load(out *effect.Buffer, sender *messages.Sender, cfg *config.Config, dryRun bool, stored effect.Stored) (*Rules, error) {
	r := &Rules{
		out: out, sender: sender, dryRun: dryRun,
		alerts: map[int64]*alert{}, reaps: map[string]*model.Reap{}, reservations: map[string]*reservation{},
	}
	r.engine, _ = rules.NewEngine(nil) // no rules are no mistake
	saved, err := engineTable.Get(stored, effect.Only)
	return r, errors.Join(err,
		alertTable.Each(stored, func(a model.Alert) { r.loadAlert(a, stored) }),
		reapTable.Each(stored, func(reap model.Reap) { r.addReap(&reap) }),
		reportTable.Each(stored, r.summarize),
		r.SetConfig(cfg),
		r.engine.Restore(saved),
	)
}

// SetConfig takes a config's rules, or on an error leaves all as it was.
func (r *Rules) SetConfig(cfg *config.Config) error {
	all := slices.Clone(cfg.Rules)
	for _, a := range r.Alerts() {
		if !a.Fleet {
			all = append(all, alertRule(&a))
		}
	}
	list, byName, launchers := make([]rules.Rule, len(all)), map[string]*config.Rule{}, map[string]*rules.Expr{}
	var launching []rules.Rule
	for i := range all {
		rule := &all[i]
		list[i], byName[rule.Name] = rule.Rule, rule
		if rule.Launches() {
			expr, err := rules.Compile(rule.When, rules.GPU)
			if err != nil {
				return fmt.Errorf("rule %s: %w", rule.Name, err)
			}
			launchers[rule.Name], launching = expr, append(launching, rule.Rule)
		}
	}
	if err := r.engine.Reload(list); err != nil {
		return err
	}
	r.onInstances.SetRules(launching)
	r.cfg, r.list, r.byName, r.launchers = cfg, list, byName, launchers
	r.readDetails = slices.ContainsFunc(list, func(rule rules.Rule) bool { return model.NamesDetails(rule.When) })
	return nil
}

// ReadDetails reports whether a rule may read what a quick sample repeats.
func (r *Rules) ReadDetails() bool { return r.readDetails }

// Windowed returns a second engine for the caller to fill from the history, or nil
// if no rule has a window.
func (r *Rules) Windowed() *rules.Engine {
	if r.engine.Window() == 0 {
		return nil
	}
	engine, _ := rules.NewEngine(r.list) // the first has taken them
	return engine
}

// Filled takes the engine from Windowed in place of the one that has run meanwhile.
func (r *Rules) Filled(engine *rules.Engine) {
	if engine.Reload(r.list) == nil && engine.Restore(r.engine.Save()) == nil {
		r.engine = engine
	}
}

// Step takes the rules through a snapshot, and records what they did. Act must
// follow. recheck says that an exit or a request led to the sample.
func (r *Rules) Step(s *sampler.Snapshot, recheck bool) []rules.Change {
	if recheck {
		r.engine.Nudge()
	}
	r.latest = s
	r.sender.Observe(s)
	changes := r.record(r.engine.Step(s))
	r.onInstances.Step(s, recheck)
	r.next = r.onInstances.Next()
	if next, ok := r.engine.Next(); ok && next.After(s.Time) {
		r.next = effect.Earliest(r.next, next)
	}
	return changes
}

// Suspend says that a sample has failed.
func (r *Rules) Suspend() {
	r.engine.Suspend()
	r.onInstances.Suspend()
}

// React lets the rules with on act on an event.
func (r *Rules) React(e event.Event) { r.Act(r.record(r.engine.React(e))) }

// record raises the events of changes. The built-in rule flips with every job,
// which the jobs' own events tell.
func (r *Rules) record(changes []rules.Change) []rules.Change {
	changes = slices.DeleteFunc(changes, func(c rules.Change) bool { return c.Event.Rule == config.BuiltInRule && !r.dryRun })
	for i := range changes {
		r.mustSave = true
		changes[i].Event = r.out.Raise(changes[i].Event)
	}
	return changes
}

// Act runs the actions that changes call for.
func (r *Rules) Act(changes []rules.Change) {
	for _, c := range changes {
		switch rule := r.byName[c.Event.Rule]; {
		case rule == nil: // an alert that an earlier change has ended
		case c.Event.Type == event.RuleFired:
			r.perform(&firing{Change: c, rule: rule, actions: rule.Do})
			r.endAlertOf(rule.Name)
		case c.Event.Type == event.RuleRepeated:
			reminders := slices.DeleteFunc(slices.Clone(rule.Do), func(a config.Action) bool { return a.Notify == nil })
			r.perform(&firing{Change: c, rule: rule, actions: reminders})
		case c.Event.Type == event.RuleResolved:
			r.callOffReaps(c)
			r.perform(&firing{Change: c, rule: rule, actions: rule.Resolved})
		}
	}
}

// Next returns when Tick is due, or zero for never.
func (r *Rules) Next() time.Time { return effect.Earliest(r.next, r.nextReap) }

// Tick reports whether a rule or a reap needs a sample by now.
func (r *Rules) Tick() (sample bool) {
	if r.out.Due(r.next) {
		r.next, sample = time.Time{}, true
		r.EndCooldowns()
	}
	return r.tickReaps() || sample
}

// EndCooldowns acts on the events that have waited for a cooldown.
func (r *Rules) EndCooldowns() {
	r.mustSave = true
	r.Act(r.record(r.engine.Due(r.out.Now())))
}

// Save adds the state of the rules to the commit that is about to be made, if it has
// to be there. The last one always has it, so that holds go on over a quick restart.
func (r *Rules) Save(last bool) {
	if last || r.mustSave && r.engine.Dirty() {
		engineTable.PutLazily(r.out, effect.Only, r.engine.Save())
	}
	r.mustSave = false
}

// Offered tells where a launch rule fires, and where one would in time. emptied is
// the snapshot as it would be with every lease gone.
func (r *Rules) Offered(s, emptied *sampler.Snapshot) placement.Verdicts {
	verdicts := placement.Verdicts{}
	for name, expr := range r.launchers {
		verdicts.Add(expr, r.firingOn(name, s), s, emptied)
	}
	return verdicts
}

// OffersAny reports whether a launch rule fires on a GPU of s that is not taken.
func (r *Rules) OffersAny(s *sampler.Snapshot, taken func(*sampler.GPU) bool) bool {
	for name := range r.launchers {
		firing := r.firingOn(name, s)
		if slices.ContainsFunc(s.GPUs, func(gpu sampler.GPU) bool { return slices.Contains(firing, gpu.Index) && !taken(&gpu) }) {
			return true
		}
	}
	return false
}

func (r *Rules) firingOn(rule string, s *sampler.Snapshot) (gpus []int) {
	for _, match := range r.onInstances.For(s, r.engine).Firing(rule) {
		gpus = append(gpus, match.GPUs...)
	}
	return gpus
}

// WhyNotOffered says why no launch rule fires on a GPU of s, and how soon one will if only
// time is lacking.
func (r *Rules) WhyNotOffered(s *sampler.Snapshot, gpu int) (string, time.Duration) {
	return r.onInstances.For(s, r.engine).WhyNot(slices.Sorted(maps.Keys(r.launchers)), gpu)
}

// Status returns that of each rule.
func (r *Rules) Status() []rules.Status { return r.engine.Status() }

// Explain says why a rule or an alert fires or does not.
func (r *Rules) Explain(name string) (rules.Explanation, error) {
	if a := r.alertOf(name); a != nil && a.onHosts != nil {
		return a.onHosts.Explain(), nil
	}
	explanation, ok := r.engine.Explain(name)
	if !ok {
		return explanation, model.Refused.Errorf("there is no rule %q; %s", name, text.Suggest(name, slices.Sorted(maps.Keys(r.byName))))
	}
	return explanation, nil
}

// RaiseFailure raises the failure of a rule's action. No rule reacts to that of a
// rule which itself reacts to failures, or they could go round for ever.
func (r *Rules) RaiseFailure(e event.Event) {
	failures := []event.Type{event.NotifyFailed, event.ExecFailed, event.AllocateFailed}
	if rule := r.byName[e.Rule]; rule != nil && slices.ContainsFunc(rule.On, func(t event.Type) bool { return slices.Contains(failures, t) }) {
		r.out.Record(e)
	} else {
		r.out.Raise(e)
	}
}
