package waiting

import (
	"github.com/gpuwatch/gpuwatch/internal/core/instances"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A condition is the --when of some requests, as a rule that is named by its source.
// One that does not compile never holds; each did when it was submitted.
type condition struct {
	expr *rules.Expr
	// engine follows one that has a window. The others need no memory, and cost
	// nothing until a plan asks about them.
	engine      *rules.Engine
	onInstances instances.Engines
}

func (l *Line) condition(source string) *condition {
	c := l.conditions[source]
	if c == nil {
		c = &condition{}
		c.expr, _ = rules.Compile(source, rules.GPU)
		if engine := engineOf(source); engine != nil && engine.Window() > 0 {
			c.engine = engine
			c.onInstances.SetRules(rulesOf(source))
		}
		l.conditions[source] = c
	}
	return c
}

func rulesOf(source string) []rules.Rule {
	return []rules.Rule{{Name: source, When: source, Each: rules.GPU}}
}

func engineOf(source string) *rules.Engine {
	engine, _ := rules.NewEngine(rulesOf(source))
	return engine
}

// Observe feeds a snapshot to the conditions that have windows. With nil it says
// that a sample has failed.
func (l *Line) Observe(s *sampler.Snapshot) {
	wanted := map[string]*condition{}
	for _, source := range l.queue.Conditions() {
		c := l.condition(source)
		wanted[source] = c
		switch {
		case c.engine == nil:
		case s == nil:
			c.engine.Suspend()
			c.onInstances.Suspend()
		default:
			c.engine.Step(s)
			c.onInstances.Step(s, false)
		}
	}
	l.conditions = wanted
}

// Verdicts returns the function that tells a plan where a condition holds. s is the
// sampled snapshot with the leases of now, and emptied is s with every lease gone.
func (l *Line) Verdicts(sampled, s, emptied *sampler.Snapshot) func(source string) placement.Verdicts {
	known := map[string]placement.Verdicts{}
	return func(source string) placement.Verdicts {
		verdicts, ok := known[source]
		if !ok {
			verdicts = placement.Verdicts{}
			if c := l.condition(source); c.expr != nil {
				verdicts.Add(c.expr, c.holdsOn(source, sampled), s, emptied)
			}
			known[source] = verdicts
		}
		return verdicts
	}
}

func (c *condition) holdsOn(source string, s *sampler.Snapshot) (gpus []int) {
	if c.engine != nil {
		for _, match := range c.onInstances.For(s, c.engine).Firing(source) {
			gpus = append(gpus, match.GPUs...)
		}
		return gpus
	}
	for i := range s.GPUs {
		if c.expr.Match(s, i) == rules.True {
			gpus = append(gpus, s.GPUs[i].Index)
		}
	}
	return gpus
}

// ExplainCondition says how a condition stands, clause by clause, or returns nil.
func (l *Line) ExplainCondition(source string, s *sampler.Snapshot) *rules.Explanation {
	if source == "" || s == nil || l.condition(source).expr == nil {
		return nil
	}
	c := l.condition(source)
	engine := c.onInstances.For(s, c.engine)
	if c.engine == nil {
		engine = engineOf(source)
		engine.Step(s)
	}
	explanation, _ := engine.Explain(source) // it is the engine's only rule
	return &explanation
}

// ExplainWith lets use see Explain as it would be with one more request.
func (l *Line) ExplainWith(h placement.Host, r placement.Request, use func(*placement.Explanation)) {
	l.queue.Add(&r)
	defer l.queue.Remove(r.ID)
	use(l.queue.Explain(h))
}
