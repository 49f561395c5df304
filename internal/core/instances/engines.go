// Package instances follows rules on each MIG instance, as if that were a host with one GPU.
package instances

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Engines has one for each instance of the last snapshot. They only tell where a rule
// fires: they raise no event, and nothing of them is stored. The zero value has no rules.
type Engines struct {
	list   []rules.Rule
	byUUID map[string]*rules.Engine
}

// SetRules takes some that an engine has accepted.
func (e *Engines) SetRules(list []rules.Rule) {
	e.list = list
	for _, engine := range e.byUUID {
		_ = engine.Reload(list)
	}
}

// Step takes the rules through a snapshot. With nudge, it is a check that costs no try.
func (e *Engines) Step(s *sampler.Snapshot, nudge bool) {
	before := e.byUUID
	e.byUUID = nil
	for _, view := range mig.Views(s) {
		engine := before[view.UUID]
		if engine == nil {
			engine, _ = rules.NewEngine(e.list)
		}
		if nudge {
			engine.Nudge()
		}
		engine.Step(view.Snapshot)
		if e.byUUID == nil {
			e.byUUID = map[string]*rules.Engine{}
		}
		e.byUUID[view.UUID] = engine
	}
}

// Suspend says that a sample has failed.
func (e *Engines) Suspend() {
	for _, engine := range e.byUUID {
		engine.Suspend()
	}
}

// Next returns when a rule next needs a sample, or zero for never.
func (e *Engines) Next() (next time.Time) {
	for _, engine := range e.byUUID {
		due, _ := engine.Next()
		next = effect.Earliest(next, due)
	}
	return next
}

// For returns the engine of an instance if s is its view, and otherwise that of the cards.
func (e *Engines) For(s *sampler.Snapshot, cards *rules.Engine) *rules.Engine {
	if len(s.GPUs) != 1 || !mig.IsInstance(s.GPUs[0].UUID) {
		return cards
	}
	engine := e.byUUID[s.GPUs[0].UUID]
	if engine == nil { // no step has seen it yet, so nothing fires
		engine, _ = rules.NewEngine(e.list)
	}
	return engine
}
