package core

import (
	"fmt"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/actions"
	"github.com/gpuwatch/gpuwatch/internal/core/bookings"
	"github.com/gpuwatch/gpuwatch/internal/core/devices"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A target is a process that this host's own driver lists.
type target struct {
	*sampler.Process
	gpu int
}

// reap says what came of it, unless it is not done with the subject.
func (s *State) reap(r actions.Reap) (actions.Outcome, bool) {
	targets, known := s.targetsOf(r)
	if !known {
		return actions.Outcome{}, false
	}
	outcome := s.outcomeOf(r, targets)
	switch booking, isBooking := bookings.OfLease(r.Lease); {
	case r.OfLease && isBooking:
		s.bookings.Reap(booking, r.GPUs, r.Rule)
		return actions.Outcome{}, true
	case r.OfLease:
		s.reapLease(r, targets)
	default:
		s.reapProcesses(r, targets)
	}
	return outcome, true
}

// outcomeOf says what a reap is about to do.
func (s *State) outcomeOf(r actions.Reap, targets []target) (o actions.Outcome) {
	for _, t := range targets {
		o.Processes = append(o.Processes, devices.Describe(t.Process, t.gpu))
		if why := s.spare(r, t); why != "" && r.Kill {
			o.Spared = fmt.Sprintf("gpuwatch may not stop %s, because %s", t.Command, why)
		} else if why != "" {
			o.Spared = "a program still runs there"
		}
	}
	switch l, ours := s.leases.Get(r.Lease); {
	case r.OfLease && !ours:
		o.Spared = "another watcher or program holds the lease"
	case r.OfLease && l.Job != 0:
		o.Job, o.Spared = l.Job, "" // a job is cancelled as a whole
	}
	return o
}

// targetsOf returns the processes of a subject, unless a GPU's list is unknown.
func (s *State) targetsOf(r actions.Reap) (targets []target, known bool) {
	seen := map[int]bool{}
	for _, index := range r.GPUs {
		gpu := s.sampling.GPU(index)
		if gpu == nil || gpu.Processes == nil {
			return nil, false
		}
		for i := range gpu.Processes {
			p := &gpu.Processes[i]
			if !seen[p.PID] && (r.OfLease && p.Lease == r.Lease || !r.OfLease && p.PID == r.PID && p.StartTicks == r.StartTicks) {
				targets, seen[p.PID] = append(targets, target{p, index}), true
			}
		}
	}
	return targets, true
}

func (s *State) reapLease(r actions.Reap, targets []target) {
	l, ours := s.leases.Get(r.Lease)
	raise := func(typ event.Type, message string) {
		e := l.Event(typ, "rule "+r.Rule+" "+message)
		e.Rule = r.Rule
		s.out.Raise(e)
	}
	switch {
	case !ours:
		s.out.Logf("rule %s: the lease was not ended, because another watcher or program gave it out", r.Rule)
	case l.Job != 0 && r.Kill:
		_ = s.cancelJob(l.Job, false) // a job with a lease is not over
		raise(event.LeaseReaped, fmt.Sprintf("cancels %s on %s", &l, text.GPUs(l.GPUs)))
	case l.Job != 0:
		raise(event.ProcessReaped, fmt.Sprintf("would have cancelled %s, but the rule does not set kill: true", &l))
	case s.reapProcesses(r, targets):
		// Until they are gone they are outsiders, and keep the GPU from being idle.
		s.leases.EndHold(l.ID, event.LeaseReaped, "reaped by rule "+r.Rule)
	}
}

// reapProcesses reports whether all are being stopped.
func (s *State) reapProcesses(r actions.Reap, targets []target) bool {
	all := true
	for _, t := range targets {
		who := fmt.Sprintf("%s (PID %d) on GPU %d", t.Command, t.PID, t.gpu)
		message := fmt.Sprintf("rule %s sent TERM to %s; KILL follows if it stays", r.Rule, who)
		if why := s.spare(r, t); why != "" {
			all, message = false, fmt.Sprintf("rule %s would have signalled %s, but %s", r.Rule, who, why)
		} else {
			here := s.self.Process
			s.leases.Stop(model.Process{Boot: here.Boot, Namespace: here.Namespace, PID: t.PID, Start: t.StartTicks}, false, "rule "+r.Rule)
		}
		s.out.Raise(event.Event{Type: event.ProcessReaped, Rule: r.Rule, User: string(t.User), GPUs: []int{t.gpu}, Message: message,
			Processes: []event.Process{devices.Describe(t.Process, t.gpu)}})
	}
	return all
}

// spare says why a process must not be signalled, if it must not.
func (s *State) spare(r actions.Reap, t target) string {
	switch {
	case t.Server:
		return "it is a display or MPS server"
	case t.Ignored:
		return "it is a desktop's program, or in sampler.ignore"
	case t.StartTicks == 0:
		return "its process cannot be found from here"
	case !r.Kill:
		return "the rule does not set kill: true"
	case !s.self.System() && string(t.User) != s.self.User.Name:
		return "it is another user's"
	}
	return ""
}

// StopGrew lists all the processes of a stop, with the descendants that it has found.
// It is answered once they are stored.
type StopGrew struct {
	Call      effect.Call
	Stop      string
	Processes []model.Process
}

func (in StopGrew) apply(s *State) {
	s.leases.StopGrew(in.Stop, in.Processes)
	s.out.Reply(effect.Reply{Call: in.Call})
}

// Stopped says that a stop's processes are all gone.
type Stopped struct{ Stop string }

func (in Stopped) apply(s *State) { s.leases.Stopped(in.Stop) }
