package config

import (
	"os/user"
	"reflect"
	"slices"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
)

// An Action is one thing that a rule does. Exactly one field is set.
type Action struct {
	Notify   *Notify   `yaml:"notify" json:",omitempty" doc:"Send a message."`
	Launch   bool      `yaml:"launch" json:",omitempty" doc:"Offer the GPUs to the queue while the rule fires."`
	Allocate *Allocate `yaml:"allocate" json:",omitempty" doc:"Reserve the GPUs for a user."`
	Reap     *Reap     `yaml:"reap" json:",omitempty" doc:"End the lease or the process."`
	Exec     *Exec     `yaml:"exec" json:",omitempty" doc:"Run a hook."`
	Report   *Report   `yaml:"report" json:",omitempty" doc:"Send the table of usage."`

	place place
}

// Allocate reserves the GPUs that a rule fired for.
type Allocate struct {
	User string        `yaml:"user" doc:"The user who gets the GPUs. Default: the user who runs the watcher."`
	GPUs int           `yaml:"gpus" doc:"How many. Default: all that match."`
	TTL  time.Duration `yaml:"ttl" default:"30m" min:"1ms" doc:"How long they stay reserved."`
}

// Reap ends the lease or the process that a rule fired for.
type Reap struct {
	After time.Duration `yaml:"after" doc:"How long to wait, from the delivery of the notify before it."`
	Kill  bool          `yaml:"kill" doc:"Send TERM, then KILL. Without it, only record what would be signalled."`
}

// Exec runs a hook.
type Exec struct {
	Command []string      `yaml:"command" doc:"A line for /bin/sh, or a list of a program and its arguments."`
	Timeout time.Duration `yaml:"timeout" default:"30s" min:"1ms" doc:"The hook is killed after this long."`
}

func actionNames() []string { return keysOf(fieldsOf(reflect.TypeFor[Action]())) }

func (*Action) schema(defs definitions) *schema {
	keyed := defs.object(reflect.TypeFor[Action]())
	keyed.MaxProperties = 1
	return &schema{AnyOf: []*schema{{Enum: []string{"launch", "allocate", "reap"}}, keyed}}
}

// decode takes `name: settings`, and a bare name for one without settings.
func (a *Action) decode(d *decoder, v value) {
	a.place = v.place()
	s := section{value: v}
	if v.node.Kind == yaml.ScalarNode {
		if !slices.Contains(actionNames(), v.node.Value) {
			d.failf(a.place, "unknown action %q; %s", v.node.Value, actionHint(d, v.node.Value))
			return
		}
		s.entries = []entry{{v.child(v.node.Value, emptyAt(a.place)), a.place}}
	} else if keyed, ok := d.section(v); ok {
		s = keyed
	} else {
		return
	}
	if len(s.entries) != 1 {
		d.failf(a.place, "an item of %s is one action; give each action a - of its own, and indent its settings under its name", v.name())
		return
	}
	before := d.problems()
	d.fill(s, reflect.ValueOf(a).Elem())
	if e, ok := s.get("launch"); ok && d.problems() == before {
		if !a.Launch && !isEmpty(e.node) {
			d.failf(e.place(), "launch cannot be turned off; remove it")
		}
		a.Launch = true
	}
}

func actionHint(d *decoder, word string) string {
	if _, isNotifier := d.config.Notifiers[word]; isNotifier {
		return "to use this notifier write `notify: " + word + "`, and for several, `notify: [a, b]`"
	}
	return text.Suggest(word, actionNames())
}

// checkActions refuses those that have nothing to act on.
func (r *Rule) checkActions(d *decoder, subject rules.Subject) {
	warned := false
	for _, a := range r.Do {
		switch {
		case (a.Launch || a.Allocate != nil) && subject != rules.GPU:
			d.failf(a.place, "launch and allocate give out GPUs, and this rule is about each %s; use them in a rule with each: gpu", subject)
		case a.Reap != nil && subject != rules.Process && subject != rules.Lease:
			d.failf(a.place, "reap ends a process or a lease, and this rule is about each %s; set each to process or lease", subject)
		case a.Reap != nil && a.Reap.Kill && (!warned || a.Reap.After == 0):
			d.warnf(a.place, "this reap kills without warning; put `notify: {via: NAME, to: owner}` before it, and set after")
		}
		warned = warned || a.Notify != nil
	}
	// Only then are the processes of an event sure to be the intruders, and no others.
	ofIntrusions := len(r.On) > 0 && !slices.ContainsFunc(r.On, func(t event.Type) bool { return t != event.LeaseIntruded })
	for _, a := range slices.Concat(r.Do, r.Resolved) {
		if a.Notify != nil && slices.Contains(a.Notify.To, Intruder) && !ofIntrusions && subject != rules.Process {
			d.failf(a.place, "this rule has no intruder to send to; use `on: lease.intruded` alone, or `each: process`")
		}
	}
	for _, a := range r.Resolved {
		if a.Launch || a.Allocate != nil || a.Reap != nil {
			d.failf(a.place, "resolved takes only notify, exec and report, because the condition is no longer true by then; move this to do")
		}
	}
}

func (a *Allocate) check(d *decoder, s section) {
	if s.has("user") {
		return
	}
	self, err := user.Current()
	if err != nil {
		d.failf(s.place(), "allocate needs user: this account has no name")
		return
	}
	a.User = self.Username
}

func (*Exec) mainKey() string { return "command" }

func (*Exec) check(d *decoder, s section) {
	if !s.has("command") {
		d.failf(s.place(), "exec needs a command: a line for the shell, or a list of a program and its arguments")
	}
}
