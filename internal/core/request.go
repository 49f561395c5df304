package core

import (
	"cmp"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
)

// The limits on waiting requests that docs/queue.md states. A user who has no more
// than alwaysRoomFor is never refused for what others have queued.
const maxWaiting, alwaysRoomFor = 100_000, 1_000

// A From says who asks for a change, and where the answer goes.
type From struct {
	Call   effect.Call
	Caller model.Caller
}

func (f From) by() string { return f.Caller.Name }

// allow answers a request with no unless its caller may ask for changes, and has these privileges.
func (s *State) allow(from From, privileges ...model.Privilege) bool {
	err := s.self.Permit(from.Caller, model.ToUse())
	for _, p := range privileges {
		err = cmp.Or(err, s.self.Permit(from.Caller, p))
	}
	if err == nil && s.setup.DryRun {
		err = model.Refused.Errorf("the watcher was started with --dry-run, so it changes nothing; stop it, and start it without --dry-run")
	}
	return !s.refuse(from, err)
}

// refuse answers a request with err, if there is one.
func (s *State) refuse(from From, err error) bool {
	if err != nil {
		s.out.Reply(effect.Reply{Call: from.Call, Err: err})
	}
	return err != nil
}

// checkNeed refuses what is malformed, or not the caller's to ask.
func (s *State) checkNeed(c model.Caller, n model.Need) error {
	distinct := len(slices.Compact(slices.Sorted(slices.Values(n.GPUIDs))))
	switch {
	case n.GPUs < 0 || n.Memory < 0 || n.Time < 0:
		return model.Invalid.Errorf("--gpus, --memory and --time cannot be negative")
	case distinct != len(n.GPUIDs) || distinct > 0 && distinct != n.GPUs:
		return model.Invalid.Errorf("--gpu-ids must name each GPU once")
	case (n.Share || n.BesideOutsiders) && n.Memory == 0:
		return model.Invalid.Errorf("--share and --beside-outsiders need --memory, to tell where there is room")
	case n.BesideOutsiders && s.self.System() && !s.cfg.Queue.BesideOutsiders:
		return model.Refused.Errorf("this host does not allow --beside-outsiders; root can set queue.beside_outsiders in the config")
	}
	if n.When != "" {
		if _, err := rules.Compile(n.When, rules.GPU); err != nil {
			return model.Invalid.Errorf("--when: %v", err)
		}
	}
	return s.checkPriority(c, n.Priority)
}

// CheckHere refuses a need that this host can never meet for the caller.
func (s *State) CheckHere(c model.Caller, n model.Need) error {
	if err := cmp.Or(s.checkNeed(c, n), s.limitsOf(c.Name).Check(n)); err != nil {
		return err
	}
	return refused(placement.Feasible(n, s.sampling.GPUs(), s.limits()))
}

// CheckAnywhere refuses a need that no host could be given for the caller.
func (s *State) CheckAnywhere(c model.Caller, n model.Need) error {
	if err := cmp.Or(s.checkNeed(c, n), s.limitsOf(c.Name).Check(n)); err != nil {
		return err
	}
	return refused(placement.Feasible(n, nil, s.limits()))
}

func refused(err error) error {
	if err == nil {
		return nil
	}
	return model.Refused.Errorf("%v", err)
}

func (s *State) checkRoom(c model.Caller, more int) error {
	all, own := s.jobs.WaitingSoon(c.UID)
	for _, r := range s.line.Commands() {
		if all++; r.Owner.UID == c.UID {
			own++
		}
	}
	if all+more > maxWaiting && own+more > alwaysRoomFor {
		return model.Refused.Errorf("%s wait already, and %d more would exceed the limit of 100,000; submit again when fewer do", text.Count(all, "job"), more)
	}
	return nil
}

// newIDs gives out numbers in the queue, and returns the first.
func (s *State) newIDs(count int) int64 {
	s.counters.LastJob += int64(count)
	countersTable.PutLazily(s.out, effect.Only, s.counters)
	return s.counters.LastJob - int64(count) + 1
}
