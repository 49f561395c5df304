package core

import (
	"cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/core/waiting"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// Acquire waits its turn for a hold. The reply has its Grant. The request has passed
// its own Check, and its holder is the caller's.
type Acquire struct {
	From
	Request model.AcquireRequest
	// Locked is set if the lease exists already, and this watcher has its locks.
	Locked bool
}

func (in Acquire) apply(s *State) {
	r, c := in.Request, in.Caller
	if !s.allow(in.From) {
		return
	}
	switch l, exists := s.leases.Get(r.Lease); {
	case !exists:
	case l.Draft || l.Job != 0 || l.User != c.User:
		s.refuse(in.From, model.Refused.Errorf("lease %s exists already", r.Lease))
		return
	case in.Locked:
		s.out.Reply(effect.Reply{Call: in.Call, Grant: s.grantOf(&l.Lease, l.Run)})
		return
	default:
		s.leases.EndHold(l.ID, event.LeaseReleased, "someone else took its GPUs while the watcher was not running")
	}
	if s.refuse(in.From, cmp.Or(s.checkCommand(r.Lease), s.checkNotifiers(r.Notify, c.Name), s.CheckHere(c, r.Need), s.checkRoom(c, 1))) {
		return
	}
	ordered, _ := s.sampling.Counts()
	s.line.Add(waiting.Request{
		Request: placement.Request{ID: s.newIDs(1), Submitted: s.out.Now(), Need: r.Need},
		Owner:   c.User, Command: &waiting.Command{AcquireRequest: r, Call: in.Call, Samples: ordered},
	})
}

func (s *State) checkCommand(lease string) error {
	if err := s.out.Failure(); err != nil {
		return model.Unavailable.Errorf("no GPU is given out until the state can be saved: %v", err)
	}
	for _, other := range s.line.Commands() {
		if other.Command.Lease == lease {
			return model.Refused.Errorf("lease %s already has a command that waits for it", lease)
		}
	}
	return nil
}

// beginHold confirms the draft of a waiting command.
func (s *State) beginHold(r waiting.Request, draft string) {
	defer s.out.ActFor(r.Owner.Name)()
	s.line.Remove(r.ID)
	s.leases.ConfirmHold(draft, s.timeFor(r.Owner.Name, r.Need.Time))
	l, _ := s.leases.Get(draft)
	s.notifyOfRun(&l.Lease, r.Command.Notify)
	s.out.AfterCommit(effect.Reply{Call: r.Command.Call, Grant: s.grantOf(&l.Lease, l.Run)})
}

// Withdraw undoes all that was done for an Acquire whose command has gone away.
type Withdraw struct {
	From
	Lease string
}

func (in Withdraw) apply(s *State) {
	for _, r := range s.line.Commands() {
		if r.Command.Call == in.Call {
			s.line.Remove(r.ID)
		}
	}
	if l, ok := s.leases.Get(in.Lease); ok && !l.Draft && l.Job == 0 && l.User == in.Caller.User {
		s.leases.EndHold(l.ID, event.LeaseReleased, "its command stopped waiting")
	}
}

// turnAway refuses a waiting command, and tells it what was in its way.
func (s *State) turnAway(r waiting.Request, why string) {
	s.out.Reply(effect.Reply{Call: r.Command.Call, Err: model.Refused.Errorf("%s: %s", why, s.explainer().reason(r.ID))})
	s.line.Remove(r.ID)
}

// dismissCommands turns away those that have waited for as long as they would.
func (s *State) dismissCommands() {
	for _, r := range s.line.Commands() {
		if s.out.Due(r.Deadline()) {
			s.turnAway(r, "no GPU after "+units.FormatDuration(r.Command.Timeout))
		}
	}
}

// dismissImpatient turns away those that would not wait, once a sample has been tried
// for them. After a lost race they get another look.
func (s *State) dismissImpatient() {
	_, done := s.sampling.Counts()
	for _, r := range s.line.Commands() {
		looked := s.sampling.Failure() != nil || done > r.Command.Samples && s.sampling.Fresh() != nil
		if r.Command.NoWait && looked && (r.Failure != "" || r.Draft == "" && !s.line.Paused() && !s.catchingUp()) {
			s.turnAway(r, "no GPU now")
		}
	}
}

// Exited is the outcome of effect.Watch.
type Exited struct {
	Lease   string
	Process model.Process
}

func (in Exited) apply(s *State) { s.leases.Exited(in.Lease, in.Process) }

// SupervisorDied says that a hold's locks are kept by this watcher alone.
type SupervisorDied struct {
	Lease      string
	Supervisor model.Process
}

func (in SupervisorDied) apply(s *State) { s.leases.SupervisorDied(in.Lease, in.Supervisor) }

// Replacing reports whether a hold that has changed still waits for its new supervisor.
func (s *State) Replacing() bool { return s.leases.Replacing() }
