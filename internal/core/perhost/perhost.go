// Package perhost follows one rule on any number of hosts, each by its own clock.
package perhost

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Rule is a rule with its state on each host. It is not safe for concurrent use.
type Rule struct {
	rule  rules.Rule
	hosts map[string]*hostState
}

type hostState struct {
	*rules.Engine
	last time.Time
}

// New checks the rule. saved is what Save returned, or nil.
func New(rule rules.Rule, saved []byte) (*Rule, error) {
	if _, err := rules.NewEngine([]rules.Rule{rule}); err != nil {
		return nil, err
	}
	r := &Rule{rule, map[string]*hostState{}}
	var states map[string][]byte
	if saved != nil {
		if err := json.Unmarshal(saved, &states); err != nil {
			return nil, err
		}
	}
	for host, data := range states {
		if err := r.state(host).Restore(data); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *Rule) state(host string) *hostState {
	if r.hosts[host] == nil {
		engine, _ := rules.NewEngine([]rules.Rule{r.rule}) // New has checked it
		r.hosts[host] = &hostState{Engine: engine}
	}
	return r.hosts[host]
}

// Step takes a host's latest snapshot, which may be the same as before, or nil
// if nothing is known of the host now.
func (r *Rule) Step(host string, s *sampler.Snapshot) []rules.Change {
	h := r.state(host)
	switch {
	case s == nil:
		h.Suspend()
	case !s.Time.Equal(h.last):
		h.last = s.Time
		return h.Step(s)
	}
	return nil
}

// Engine returns a host's engine, to ask how the rule stands there.
func (r *Rule) Engine(host string) *rules.Engine { return r.state(host).Engine }

// Explain says how the rule stands on every host. Its state is that of the host
// where it has come furthest.
func (r *Rule) Explain() rules.Explanation {
	progress := []string{"inactive", "pending", "firing"}
	all := rules.Explanation{Rule: r.rule.Name, When: r.rule.When, State: progress[0], Subjects: []rules.Finding{}}
	if len(r.hosts) == 0 {
		all.Notes = []string{"no host has been read yet"}
	}
	for _, host := range slices.Sorted(maps.Keys(r.hosts)) {
		one, _ := r.hosts[host].Explain(r.rule.Name) // it is the engine's only rule
		if slices.Index(progress, one.State) > slices.Index(progress, all.State) {
			all.State = one.State
		}
		for _, note := range one.Notes {
			all.Notes = append(all.Notes, host+": "+note)
		}
		for _, f := range one.Subjects {
			f.Subject = host + " " + f.Subject
			all.Subjects = append(all.Subjects, f)
		}
	}
	return all
}

// Save returns the state of all hosts.
func (r *Rule) Save() []byte {
	states := map[string][]byte{}
	for host, h := range r.hosts {
		states[host] = h.Save()
	}
	data, _ := json.Marshal(states) // bytes by name always encode
	return data
}
