package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/rules"
)

// BuiltInRule names the rule that offers GPUs to the queue when no other does.
const BuiltInRule = "built-in-launch"

// builtInWhen's minute respects a colleague's pause between two runs.
const builtInWhen = "idle and since_outsider > 1m"

// A Rule is what the engine watches for, with what to do about it. Its
// Revision covers the actions.
type Rule struct {
	rules.Rule
	Do, Resolved []Action

	// expr is nil if the rule has no expression of the user's.
	expr      *rules.Expr
	whenPlace place
}

// Launches reports whether the rule offers its GPUs to the queue.
func (r Rule) Launches() bool {
	return slices.ContainsFunc(r.Do, func(a Action) bool { return a.Launch })
}

// EngineRules returns the rules without their actions.
func (c *Config) EngineRules() []rules.Rule {
	list := make([]rules.Rule, len(c.Rules))
	for i, r := range c.Rules {
		list[i] = r.Rule
	}
	return list
}

func (c *Config) addBuiltInLaunch() {
	if !slices.ContainsFunc(c.Rules, Rule.Launches) {
		c.Rules = append(c.Rules, Rule{
			Rule: rules.Rule{Name: BuiltInRule, When: builtInWhen, Each: rules.GPU},
			Do:   []Action{{Launch: true}},
		})
	}
}

// ruleKeys is a rule as it is written.
type ruleKeys struct {
	Name     string          `yaml:"name" doc:"The rule's name in messages and commands. Default: rule-N, by its position."`
	When     string          `yaml:"when" doc:"The expression, such as memory_ratio < 0.5 and util < 10."`
	Each     rules.Subject   `yaml:"each" doc:"What the expression is asked about. Default: gpu."`
	On       []event.Type    `yaml:"on" doc:"Types of event to react to, in place of each."`
	For      time.Duration   `yaml:"for" doc:"How long the expression must be true before the rule fires."`
	MinGPUs  int             `yaml:"min_gpus" doc:"Fire once, for the host, when the expression has been true for this many GPUs."`
	Backoff  []time.Duration `yaml:"backoff" min:"1ms" doc:"The times between checks while the expression is false. The last one is repeated."`
	MaxTries int             `yaml:"max_tries" doc:"Give up after this many failed checks, until the rule is edited."`
	Repeat   []time.Duration `yaml:"repeat" min:"1ms" doc:"The times between reminders while it fires. The last one is repeated."`
	Cooldown time.Duration   `yaml:"cooldown" doc:"The least time between two firings for one subject."`
	Once     bool            `yaml:"once" doc:"Fire a single time, until the rule is edited."`
	Do       []Action        `yaml:"do" doc:"What to do when it fires."`
	Resolved []Action        `yaml:"resolved" doc:"What to do when it stops firing."`
}

func (*Rule) schema(defs definitions) *schema { return defs.object(reflect.TypeFor[ruleKeys]()) }

func (r *Rule) decode(d *decoder, v value) {
	v.keys = append(slices.Clip(v.keys), "a rule")
	s, ok := d.section(v)
	if !ok {
		return
	}
	var k ruleKeys
	before := d.problems()
	d.fill(s, reflect.ValueOf(&k).Elem())
	sound := d.problems() == before

	d.ruleCount++
	r.Do, r.Resolved = k.Do, k.Resolved
	r.Rule = rules.Rule{
		Name: cmp.Or(k.Name, fmt.Sprintf("rule-%d", d.ruleCount)), When: strings.TrimSpace(k.When), Each: k.Each, On: k.On,
		For: k.For, MinGPUs: k.MinGPUs, Backoff: k.Backoff, MaxTries: k.MaxTries, Repeat: k.Repeat,
		Cooldown: k.Cooldown, Once: k.Once, Revision: revision(k.Do, k.Resolved),
	}
	r.claimName(d, s.at("name"))
	subject, known := r.subject(s)
	if subject != rules.Event {
		r.Each = subject
	}
	if known {
		checkTiming(d, s, subject)
		r.checkActions(d, subject)
		if when, _ := s.get("when"); r.When != "" {
			r.expr, r.whenPlace = d.compile(when.value, k.When, subject), when.place()
		}
	}
	switch {
	case !sound:
	case subject == rules.Event && len(r.On) == 0:
		d.failf(s.at("on"), "`on` lists no type of event; add one such as job.failed")
	case subject != rules.Event && r.When == "":
		d.failf(s.place(), "rule %q needs when (an expression) or on (types of event)", r.Name)
	case len(r.Do)+len(r.Resolved) == 0:
		d.warnf(s.place(), "rule %q has no action, so it only leaves events in the history; add `do`", r.Name)
	}
}

func (r *Rule) claimName(d *decoder, at place) {
	d.checkName(r.Name, at)
	if line, taken := d.ruleLines[r.Name]; taken {
		d.failf(at, "the rule on line %d is named %q too; rename one", line, r.Name)
	} else if r.Name == BuiltInRule {
		d.failf(at, "%q is the name of the built-in rule; choose another", r.Name)
	}
	d.ruleLines[r.Name] = at.line
}

// subject is not known if each could not be read, and then nothing that
// depends on it can be judged.
func (r *Rule) subject(s section) (subject rules.Subject, known bool) {
	if s.has("on") {
		return rules.Event, true
	}
	return cmp.Or(r.Each, rules.GPU), r.Each != "" || !s.has("each")
}

func checkTiming(d *decoder, s section, subject rules.Subject) {
	for _, e := range s.entries {
		switch key := e.name(); {
		case isEmpty(e.node):
		case subject == rules.Event && slices.Contains([]string{"each", "for", "min_gpus", "backoff", "max_tries", "repeat", "once", "resolved"}, key):
			d.failf(e.keyPlace, "%s cannot be used with `on`, because an event has no duration; such a rule takes only `when`, `cooldown` and `do`", key)
		case subject != rules.GPU && key == "min_gpus":
			d.failf(e.keyPlace, "min_gpus counts GPUs, and this rule is about each %s; remove one of the two", subject)
		}
	}
}

// revision digests what the actions mean, so that a new layout is no edit.
func revision(actions ...[]Action) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(actions) // plain data, and a hash takes any write
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// Written counts the rules of the file, which leaves out the built-in one.
func (c *Config) Written() int {
	if last := len(c.Rules) - 1; last >= 0 && c.Rules[last].Name == BuiltInRule {
		return last
	}
	return len(c.Rules)
}
