package watcher

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// conditions follows the --when of waiting requests, each as a rule that is
// named by its expression.
type conditions struct {
	engine *rules.Engine
	exprs  map[string]*rules.Expr
}

func (c *conditions) step(sources []string, s *sampler.Snapshot) {
	if !slices.Equal(sources, slices.Sorted(maps.Keys(c.exprs))) {
		c.use(sources)
	}
	if len(c.exprs) > 0 && s != nil {
		c.engine.Step(s)
	}
}

// use leaves out a condition that does not compile, which then never holds.
// Each did when it was submitted.
func (c *conditions) use(sources []string) {
	exprs := map[string]*rules.Expr{}
	var list []rules.Rule
	for _, source := range sources {
		expr := c.exprs[source]
		if expr == nil {
			expr, _ = rules.Compile(source, rules.GPU)
		}
		exprs[source] = expr
		if expr != nil {
			list = append(list, rules.Rule{Name: source, When: source, Each: rules.GPU})
		}
	}
	c.exprs = exprs
	if c.engine == nil {
		c.engine, _ = rules.NewEngine(nil)
	}
	_ = c.engine.Reload(list)
}

func (c *conditions) suspend() {
	if c.engine != nil {
		c.engine.Suspend()
	}
}

func (c *conditions) verdicts(s, emptied *sampler.Snapshot) map[string]placement.Verdicts {
	all := map[string]placement.Verdicts{}
	for source, expr := range c.exprs {
		if expr != nil {
			all[source] = verdicts(c.engine, map[string]*rules.Expr{source: expr}, s, emptied)
		}
	}
	return all
}

// verdicts tells where any of these rules fires, and where it would in time.
func verdicts(engine *rules.Engine, exprs map[string]*rules.Expr, s, emptied *sampler.Snapshot) placement.Verdicts {
	all := placement.Verdicts{}
	for name, expr := range exprs {
		for _, match := range engine.Firing(name) {
			for _, index := range match.GPUs {
				all[index] = placement.Verdict{Now: true, OnceFree: true}
			}
		}
		for i := range s.GPUs {
			index := s.GPUs[i].Index
			if all[index].OnceFree {
				continue
			}
			// A window cannot be foreseen. Behind a lease it gets the benefit of the doubt.
			truth := expr.Match(emptied, i)
			all[index] = placement.Verdict{OnceFree: truth == rules.True || truth == rules.Unknown && s.Leased(index)}
		}
	}
	return all
}

// trailing is how long after its lease a GPU's readings may still show it. What
// stays for longer has leaked, and no request should wait for it.
const trailing = 30 * time.Second

// emptied returns the host as it would be with every lease gone.
func (w *Watcher) emptied(s *sampler.Snapshot) *sampler.Snapshot {
	after := *s
	after.Leases, after.GPUs = nil, slices.Clone(s.GPUs)
	for i := range after.GPUs {
		gpu := &after.GPUs[i]
		if !s.Leased(gpu.Index) && time.Since(w.presence.left[gpu.UUID].at) > trailing {
			continue
		}
		gpu.Processes = slices.DeleteFunc(slices.Clone(gpu.Processes), func(p sampler.Process) bool { return p.Lease != "" })
		var staying float64
		for _, p := range gpu.Processes {
			memory, _ := p.Memory.Get()
			staying += memory
		}
		used, usedKnown := gpu.MemoryUsed.Get()
		if free, ok := gpu.MemoryFree.Get(); ok && usedKnown {
			gpu.MemoryUsed, gpu.MemoryFree = sampler.Known(staying), sampler.Known(free+used-staying)
		}
		if _, ok := gpu.Util.Get(); ok && !w.marks[gpu.UUID].Occupied {
			gpu.Util = sampler.Known(0)
		}
	}
	return &after
}
