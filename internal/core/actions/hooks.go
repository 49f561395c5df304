package actions

import (
	"fmt"
	"path"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
)

// The limits on exec actions that docs/config.md states.
const maxRunningHooks, maxWaitingHooks = 64, 10_000

type hooks struct {
	running int
	waiting []effect.RunHook
}

func (r *Rules) runHook(x *config.Exec, e event.Event) {
	if len(r.hooks.waiting) >= maxWaitingHooks {
		r.hookFailed(e.Rule, fmt.Errorf("%d hooks are waiting already", maxWaitingHooks))
		return
	}
	r.hooks.waiting = append(r.hooks.waiting, effect.RunHook{Command: x.Command, Dir: path.Dir(r.cfg.Path), Timeout: x.Timeout, Event: e})
	r.startHook()
}

func (r *Rules) startHook() {
	if h := &r.hooks; len(h.waiting) > 0 && h.running < maxRunningHooks {
		r.out.AfterCommit(h.waiting[0]) // and so at most once
		h.running, h.waiting = h.running+1, h.waiting[1:]
	}
}

// HookEnded takes the outcome of a rule's hook, and starts the next.
func (r *Rules) HookEnded(rule string, err error) {
	r.hooks.running--
	r.startHook()
	if err != nil {
		r.hookFailed(rule, err)
	}
}

func (r *Rules) hookFailed(rule string, err error) {
	r.RaiseFailure(event.Event{Type: event.ExecFailed, Rule: rule, Message: fmt.Sprintf("the hook of rule %s failed: %v", rule, err)})
}
