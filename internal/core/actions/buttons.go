package actions

import (
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// buttons returns those of a message about part of a firing.
func (r *Rules) buttons(f *firing, part rules.Change) []notify.Button {
	e := part.Event
	switch {
	case e.Type != event.RuleFired && e.Type != event.RuleRepeated:
		return nil
	case part.Causes != nil:
		return model.RetryButtons(e, failedJobs(part.Causes, e.Host))
	case slices.ContainsFunc(f.actions, isReap):
		return f.warningButtons(e)
	case f.rule.Each != rules.GPU && f.rule.Each != "", slices.ContainsFunc(f.rule.Do, func(a config.Action) bool { return a.Allocate != nil }):
		return nil
	case len(e.GPUs) == 0, slices.ContainsFunc(part.Subjects, func(m rules.Match) bool { return m.User != "" || m.Lease != "" }):
		return nil
	case r.latest != nil && r.latest.Host == e.Host && holdsWhenBusy(f.rule.When, r.latest, e.GPUs[0]):
		return nil
	}
	return model.ReserveButtons(e, max(f.rule.MinGPUs, 1))
}

// holdsWhenBusy reports whether a condition would be true of a GPU even if it were in
// full use. Such a rule tells of heat or a fault, and not that the GPU is free.
func holdsWhenBusy(when string, s *sampler.Snapshot, index int) bool {
	expr, err := rules.Compile(when, rules.GPU)
	i := slices.IndexFunc(s.GPUs, func(gpu sampler.GPU) bool { return gpu.Index == index })
	if err != nil || i < 0 {
		return false
	}
	busy := *s
	busy.GPUs = slices.Clone(s.GPUs)
	gpu := &busy.GPUs[i]
	gpu.Util, gpu.MemoryUsed, gpu.MemoryFree = sampler.Known(100), gpu.MemoryTotal, sampler.Known(0)
	gpu.Processes = []sampler.Process{{Kind: sampler.Compute, Memory: gpu.MemoryTotal}}
	return expr.Match(&busy, i) == rules.True
}

func failedJobs(causes []event.Event, host string) (jobs []int64) {
	for _, e := range causes {
		if model.IsFailure(e.Type) && e.Host == host {
			jobs = append(jobs, e.Job)
		}
	}
	return jobs
}

func (f *firing) warningButtons(e event.Event) []notify.Button {
	switch {
	case e.User == "": // it is about several users, and the first answer would take the buttons from the rest
		return nil
	case f.rule.Each != rules.Lease:
		return model.WarningButtons(e, "This stops your program. Work that it has not saved is lost.")
	}
	return model.WarningButtons(e, "This gives up your GPUs. If a job holds them, it is cancelled.")
}

// warned returns the keys of the reaps that an answer is about.
func (r *Rules) warned(a model.WarningAnswer) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.reaps)), func(key string) bool {
		reap := r.reaps[key]
		return reap.Event != a.Event || reap.User != a.User || reap.Kept || r.byName[reap.Rule] == nil
	})
}

// Keep calls off the reaps that an answer is about, and reports whether there were any.
// After model.KeepFor, a subject that still matches is warned again.
func (r *Rules) Keep(a model.WarningAnswer) bool {
	keys := r.warned(a)
	for _, key := range keys {
		reap := r.reaps[key]
		reap.Kept, reap.Warnings, reap.After = true, nil, model.KeepFor
		r.saveReap(reap)
	}
	return len(keys) > 0
}

// TakeWarned removes the reaps that an answer is about, and returns them. It leaves those
// whose subject does not surely match, for the user may have gone back to work.
func (r *Rules) TakeWarned(a model.WarningAnswer) (taken []Reap) {
	for _, key := range r.warned(a) {
		reap := r.reaps[key]
		for _, subject := range r.engine.Firing(reap.Rule) {
			if subject.Key == reap.Subject {
				taken = append(taken, Reap{Match: subject, Rule: reap.Rule, Kill: reap.Kill, OfLease: r.byName[reap.Rule].Each == rules.Lease})
				r.dropReap(key)
			}
		}
	}
	return taken
}
