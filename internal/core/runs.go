package core

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// This file has the alerts about one process: alert --pid, and run --notify.

func checkProcessAlert(a *model.Alert) error {
	switch {
	case a.Fleet:
		return model.Invalid.Errorf("--pid and --fleet do not go together; run this command on the host that has the process")
	case a.When != "" || a.For != 0 || a.Reserve != 0:
		return model.Invalid.Errorf("--pid does not go with --when, --for or --reserve")
	case a.Process.Idle < 0:
		return model.Invalid.Errorf("--idle cannot be negative")
	case a.Keep && a.Process.Idle == 0:
		return model.Invalid.Errorf("--keep needs --idle, because a process ends only once")
	}
	return nil
}

// notifyOfRun has notifiers tell of the end of the run that has just got a lease.
func (s *State) notifyOfRun(l *model.Lease, notifiers []string) {
	// After a restart of the watcher, a run may be granted its GPUs a second time.
	again := func(a model.Alert) bool { return a.Process.Run != 0 && a.Process.Process == l.Holder }
	if len(notifiers) == 0 || slices.ContainsFunc(s.runs.All(), again) {
		return
	}
	run := model.AlertProcess{Process: l.Holder, Name: l.Note, Started: s.out.Now(), Run: l.Run, GPUs: l.GPUs}
	a := model.Alert{User: l.User, Created: s.out.Now(), Process: &run}
	for _, via := range notifiers {
		route := model.Route{Via: via}
		if address, ok := s.cfg.Address(via, l.User.Name); ok {
			route.To = []string{address}
		}
		a.Routes = append(a.Routes, route)
	}
	_, _ = s.addAlert(a) // only a condition on GPUs can be refused
}

// ProcessEnded is the outcome of effect.WatchAlerts.
type ProcessEnded struct{ Process model.Process }

func (in ProcessEnded) apply(s *State) { s.runs.Ended(in.Process, s.self.Process.Boot) }
