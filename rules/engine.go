package rules

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Engine follows rules over time. It is not safe for concurrent use.
type Engine struct {
	runners []*runner
	byName  map[string]*runner
	windows map[windowKey]*tracker

	census       *census
	outsiderSeen map[string]time.Time // by a GPU's key
	observed     time.Time            // the latest snapshot's time, Prefill's included

	last    moment
	spacing time.Duration // of the last snapshot
	current bool          // the census is of the latest attempt to sample
	nudged  bool
	dirty   bool
}

// NewEngine returns an engine in which every rule is inactive.
func NewEngine(rules []Rule) (*Engine, error) {
	e := &Engine{census: newCensus(), outsiderSeen: map[string]time.Time{}}
	if err := e.Reload(rules); err != nil {
		return nil, err
	}
	return e, nil
}

// Reload replaces the rules. An unchanged rule keeps its state and windows; an
// edited or removed one is forgotten without resolving. On an error, which
// wraps an [*Error] for each bad condition, nothing changes.
func (e *Engine) Reload(rules []Rule) error {
	runners, byName := make([]*runner, len(rules)), make(map[string]*runner, len(rules))
	var errs []error
	for i, rule := range rules {
		r, err := e.runnerFor(rule)
		if _, taken := byName[rule.Name]; taken {
			err = errors.New("another rule has that name")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("rule %q: %w", rule.Name, err))
		}
		runners[i], byName[rule.Name] = r, r
	}
	if errs != nil {
		return errors.Join(errs...)
	}
	for name, old := range e.byName {
		e.dirty = e.dirty || byName[name] != old
	}
	e.runners, e.byName = runners, byName
	e.trackWindows()
	return nil
}

func (e *Engine) runnerFor(rule Rule) (*runner, error) {
	fingerprint := rule.fingerprint()
	if old := e.byName[rule.Name]; old != nil && old.fingerprint == fingerprint {
		return old, rule.validate()
	}
	x, err := rule.compile()
	rule.On, rule.Backoff, rule.Repeat = slices.Clone(rule.On), slices.Clone(rule.Backoff), slices.Clone(rule.Repeat)
	return &runner{Rule: rule, each: rule.subject(), expr: x, fingerprint: fingerprint, states: map[string]*state{}}, err
}

// trackWindows keeps the windows that are still needed, and adds new ones.
func (e *Engine) trackWindows() {
	old := e.windows
	e.windows = map[windowKey]*tracker{}
	for _, r := range e.runners {
		for _, o := range r.expr.operands {
			key := windowKey{r.each, o.name}
			if t := old[key]; t != nil {
				e.windows[key] = t
			} else if o.window != nil {
				e.windows[key] = &tracker{operand: o, series: map[string]*series{}}
			}
		}
	}
	for key := range old {
		if e.windows[key] == nil {
			for _, row := range e.census.rows[key.subject] {
				delete(row.env, key.name)
			}
		}
	}
}

// Step takes the rules through a snapshot, whose Time is the present, and
// returns at most one change for each rule and type of event. The engine reads
// s until the next Step.
func (e *Engine) Step(s *sampler.Snapshot) []Change {
	now := s.Time.Round(0) // wall time alone, as it will be after a restart
	if !e.last.now.IsZero() {
		if elapsed := now.Sub(e.last.now); elapsed < 0 {
			e.rewind(elapsed)
		} else if isGap(elapsed, e.spacing) {
			e.Suspend()
		}
	}
	if now.Before(e.observed) {
		e.forgetFuture(now)
	}
	e.last = moment{now: now, step: e.last.step + 1, nudged: e.nudged}
	e.spacing, e.current, e.nudged = s.Spacing, true, false
	e.observe(e.census, s)

	var changes []Change
	for _, r := range e.runners {
		if r.each != Event {
			var n news
			r.step(e.census, &e.last, &n)
			changes = n.appendChanges(changes, r, s)
		}
	}
	return changes
}

func (e *Engine) observe(c *census, s *sampler.Snapshot) {
	now := s.Time.Round(0)
	e.observed = later(e.observed, now)
	c.take(s, e.outsiderSeen)
	for key, t := range e.windows {
		t.feed(c.rows[key.subject], now, s.Spacing)
	}
}

// rewind follows a clock that was set back. Cooldowns and gaps keep what was
// left of them, and since the true time between the samples is unknown, holds
// start again.
func (e *Engine) rewind(by time.Duration) {
	e.Suspend()
	for _, r := range e.runners {
		for _, st := range r.states {
			st.shift(by)
			r.dirty = r.dirty || st.stored()
		}
	}
}

// forgetFuture drops what was observed after now, by a clock that has been set
// back since. That may also be history given to Prefill.
func (e *Engine) forgetFuture(now time.Time) {
	for _, t := range e.windows {
		clear(t.series)
	}
	for key, seen := range e.outsiderSeen {
		e.outsiderSeen[key] = seen.Add(now.Sub(e.observed))
	}
	e.observed = now
}

// Suspend says that a sample failed. Everything is unknown until the next
// Step: holds start again, and nothing is firing for sure.
func (e *Engine) Suspend() {
	e.current = false
	for _, r := range e.runners {
		for _, st := range r.states {
			r.doubt(st)
		}
	}
}

// Nudge makes the next Step a check that costs no try, whatever the backoff.
// It is for when a process exits or a request comes.
func (e *Engine) Nudge() { e.nudged = true }

// Next returns when a hold, cooldown, backoff gap or reminder is next due: the
// time to call [Engine.Due], and Step with a fresh snapshot.
func (e *Engine) Next() (next time.Time, ok bool) {
	for _, r := range e.runners {
		for _, st := range r.states {
			var due time.Time
			if r.each == Event && len(r.backlog.Events) > 0 {
				due = r.cooled(st)
			} else if e.current && st.step == e.last.step {
				due = r.due(st)
			}
			if !due.IsZero() && (!ok || due.Before(next)) && (r.each == Event || due.After(e.last.now)) {
				next, ok = due, true
			}
		}
	}
	return next, ok
}

// Firing returns the subjects of a rule that fire and were surely true in the
// last Step. For a rule with MinGPUs those are the GPUs that have held.
func (e *Engine) Firing(rule string) []Match {
	r := e.byName[rule]
	if r == nil || r.MinGPUs > 0 && !r.states[hostKey].surelyFires() {
		return nil
	}
	var matches []Match
	for _, row := range e.census.rows[r.each] {
		if st := r.states[row.key]; st.surelyFires() || r.MinGPUs > 0 && r.hasHeld(st, e.last.now) {
			matches = append(matches, row.match(st.Since))
		}
	}
	return matches
}

// Rearm has a subject that fires do so again, once its cooldown is over and if it
// still matches. key is that of its [Match]. A rule with Once is left as it is.
func (e *Engine) Rearm(rule, key string) {
	if r := e.byName[rule]; r != nil && !r.done && r.states[key] != nil && r.states[key].Phase == firing {
		r.states[key].Phase, r.dirty = pending, true
	}
}

func (st *state) surelyFires() bool { return st != nil && st.Phase == firing && st.truth == True }

// Window returns the length of the longest window: how much history is worth
// giving to [Engine.Prefill].
func (e *Engine) Window() (longest time.Duration) {
	for _, t := range e.windows {
		longest = max(longest, t.window.span)
	}
	return longest
}

// Prefill feeds a snapshot from the past to the windows and to since_outsider,
// and steps no rule. Snapshots come oldest first. A window ignores those that
// are older than what it has seen, so Prefill may also follow a Reload.
func (e *Engine) Prefill(s *sampler.Snapshot) { e.observe(newCensus(), s) }
