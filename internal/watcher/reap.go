package watcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func reapKey(r *model.Reap) string { return r.Rule + "\x00" + r.Subject }

// warning returns a line about the reap among these actions, if there is one.
func (w *Watcher) warning(actions []config.Action, c rules.Change) string {
	i := slices.IndexFunc(actions, func(a config.Action) bool { return a.Reap != nil })
	if i < 0 {
		return ""
	}
	reap, ofLease := actions[i].Reap, w.rules[c.Event.Rule].Each == rules.Lease
	fate := "this is put on record; no process is ended"
	switch {
	case reap.Kill && ofLease:
		fate = "the lease is ended, with its processes"
	case reap.Kill:
		fate = "the process is ended"
	case ofLease:
		fate = "the lease is taken back, unless something runs on it"
	}
	return fmt.Sprintf("\nIf that is still so in %s, %s.", units.FormatDuration(reap.After), fate)
}

func (w *Watcher) planReaps(action *config.Reap, c rules.Change, warnings map[string][]string) {
	for _, subject := range c.Subjects {
		w.saveReap(&model.Reap{
			Rule: c.Event.Rule, Revision: w.rules[c.Event.Rule].Revision, Subject: subject.Key,
			Kill: action.Kill, After: action.After, Warnings: slices.Clone(warnings[subject.Key]),
		})
	}
}

// saveReap starts the count once no warning is on its way.
func (w *Watcher) saveReap(r *model.Reap) {
	if len(r.Warnings) == 0 {
		r.Due = time.Now().Add(r.After)
		w.later(r.After, w.wantSample)
	}
	w.reaps[reapKey(r)] = r
	reapTable.Put(w.change(), reapKey(r), *r)
}

func (w *Watcher) dropReap(r *model.Reap) {
	delete(w.reaps, reapKey(r))
	reapTable.Delete(w.change(), reapKey(r))
}

// warned is told that a message has arrived, or never will.
func (w *Watcher) warned(item string, arrived bool) {
	for _, r := range w.reaps {
		i := slices.Index(r.Warnings, item)
		switch {
		case i >= 0 && arrived:
			r.Warnings = slices.Delete(r.Warnings, i, i+1)
			w.saveReap(r)
		case i >= 0:
			w.dropReap(r)
			w.remark("rule %s: its reap is called off, because the warning did not arrive", r.Rule)
		}
	}
}

func (w *Watcher) callOffReaps(c rules.Change) {
	for _, subject := range c.Subjects {
		if r := w.reaps[reapKey(&model.Reap{Rule: c.Event.Rule, Subject: subject.Key})]; r != nil {
			w.dropReap(r)
		}
	}
}

// runReaps carries out those that are due, if the latest sample surely bears them out.
func (w *Watcher) runReaps() {
	for _, r := range w.reaps {
		if rule := w.rules[r.Rule]; rule == nil || rule.Revision != r.Revision {
			w.dropReap(r)
			continue
		}
		if r.Due.IsZero() || time.Now().Before(r.Due) {
			continue
		}
		for _, subject := range w.engine.Firing(r.Rule) {
			if subject.Key == r.Subject && w.reap(r, subject) {
				w.dropReap(r)
			}
		}
	}
}

// A victim is a process that this host's own driver lists.
type victim struct {
	*sampler.Process
	gpu int
}

// reap reports whether it is done with the subject.
func (w *Watcher) reap(r *model.Reap, subject rules.Match) bool {
	ofLease := w.rules[r.Rule].Each == rules.Lease
	var victims []victim
	for _, index := range subject.GPUs {
		gpu := w.gpu(index)
		if gpu == nil || gpu.Processes == nil {
			return false
		}
		for i := range gpu.Processes {
			p := &gpu.Processes[i]
			if ofLease && p.Lease == subject.Lease || !ofLease && p.PID == subject.PID && p.StartTicks == subject.StartTicks {
				victims = append(victims, victim{p, index})
			}
		}
	}
	if ofLease {
		w.reapLease(r, w.leases[subject.Lease], victims)
	} else {
		w.reapProcesses(r, victims)
	}
	return true
}

func (w *Watcher) reapLease(r *model.Reap, l *lease, victims []victim) {
	switch {
	case l == nil:
		w.remark("rule %s: a lease of another watcher or program is not this one's to reap", r.Rule)
	case l.Job != 0 && r.Kill:
		_ = w.cancel(w.jobs.byID[l.Job], false) // a job with a lease is not over
		w.emit(withRule(l.event(event.LeaseReaped, fmt.Sprintf("rule %s cancels %s on %s", r.Rule, l, l.where())), r))
	case l.Job != 0:
		w.emit(withRule(l.event(event.ProcessReaped, fmt.Sprintf("rule %s would have cancelled %s, but has no kill: true", r.Rule, l)), r))
	case w.reapProcesses(r, victims):
		// Until they are gone they are outsiders, and keep the GPU from being idle.
		w.endHold(l, event.LeaseReaped, "reaped by rule "+r.Rule)
	}
}

// reapProcesses reports whether all were signalled.
func (w *Watcher) reapProcesses(r *model.Reap, victims []victim) bool {
	all, seen := true, map[int]bool{}
	for _, v := range victims {
		if seen[v.PID] {
			continue
		}
		seen[v.PID] = true
		who := fmt.Sprintf("%s (PID %d) on GPU %d", v.Command, v.PID, v.gpu)
		message := fmt.Sprintf("rule %s sent TERM to %s; KILL follows if it stays", r.Rule, who)
		if why := w.spare(r, v); why != "" {
			all, message = false, fmt.Sprintf("rule %s would have signalled %s, but %s", r.Rule, who, why)
		} else {
			w.then(func() { w.kill(proc.Local(v.PID, v.StartTicks)) })
		}
		w.emit(event.Event{Type: event.ProcessReaped, Rule: r.Rule, User: string(v.User), GPUs: []int{v.gpu}, Message: message,
			Processes: []event.Process{processFacts(v.Process, v.gpu)}})
	}
	return all
}

// spare says why a process must not be signalled, if it must not.
func (w *Watcher) spare(r *model.Reap, v victim) string {
	switch {
	case v.Server:
		return "it is a display or MPS server"
	case v.Ignored:
		return "it is a desktop's program, or in sampler.ignore"
	case v.StartTicks == 0:
		return "its PID cannot be resolved"
	case !r.Kill:
		return "has no kill: true"
	case !w.system() && string(v.User) != w.user.Name:
		return "it is another user's"
	}
	return ""
}

func (w *Watcher) kill(id proc.ID) {
	go runner.End(w.ctx, w.cfg.Queue.Grace, func() []proc.ID {
		if id.Alive() {
			return []proc.ID{id}
		}
		return nil
	})
}

func withRule(e event.Event, r *model.Reap) event.Event {
	e.Rule = r.Rule
	return e
}
