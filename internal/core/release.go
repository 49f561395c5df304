package core

import (
	"cmp"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// Release ends holds, or with GPUs named that part of them. The reply has the GPUs
// that it let go of.
type Release struct {
	From
	Request model.LeaseRequest
}

func (in Release) apply(s *State) {
	if !s.allow(in.From) {
		return
	}
	picked, err := s.pickHolds(in.Caller, in.Request, "release")
	reply := effect.Reply{Call: in.Call, Err: err}
	for _, l := range picked {
		named := in.Request.GPUs
		gpus := slices.DeleteFunc(slices.Clone(l.GPUs), func(index int) bool { return len(named) > 0 && !slices.Contains(named, index) })
		if len(gpus) > 0 || len(l.GPUs) == 0 {
			s.leases.Shrink(l.ID, gpus, "released by "+in.Caller.Name)
			reply.GPUs = append(reply.GPUs, gpus...)
		}
	}
	slices.Sort(reply.GPUs)
	s.out.Reply(reply)
}

var errNothingToRenew = model.Refused.Errorf("you have no such lease with a time limit; a lease without --ttl lasts until its process exits, and needs no renewing")

// Renew moves the end of holds that the clock has: of all of them, or of none. The
// reply has the Leases.
type Renew struct {
	From
	Request model.LeaseRequest
}

func (in Renew) apply(s *State) {
	if !s.allow(in.From) {
		return
	}
	picked, err := s.pickToRenew(in.Caller, in.Request)
	if s.refuse(in.From, err) {
		return
	}
	reply := effect.Reply{Call: in.Call}
	for _, l := range picked {
		s.leases.Renew(l.ID, in.Request.TTL)
		l, _ = s.leases.Get(l.ID)
		reply.Leases = append(reply.Leases, l.Public(s.self.Host))
	}
	s.out.Reply(reply)
}

func (s *State) pickToRenew(c model.Caller, r model.LeaseRequest) ([]leases.Lease, error) {
	if r.TTL <= 0 {
		return nil, model.Invalid.Errorf("say how long the lease is to last from now, as in --ttl 2h")
	}
	picked, err := s.pickHolds(c, r, "renew")
	picked = slices.DeleteFunc(picked, func(l leases.Lease) bool { return l.Expires.IsZero() || l.StopsHolder })
	if len(picked) == 0 {
		return nil, cmp.Or(err, errNothingToRenew)
	}
	for _, l := range picked {
		if err := s.checkExtension(&l.Lease, s.out.Now().Add(r.TTL)); err != nil {
			return nil, err
		}
		if err := s.line.Extend(s.placementHost(), &l.Lease, s.out.Now().Add(r.TTL)); err != nil {
			return nil, model.Refused.Errorf("cannot renew: %v; to wait your turn, use `gpuwatch acquire`", err)
		}
	}
	return picked, nil
}

// pickHolds returns all that the request means, or none.
func (s *State) pickHolds(c model.Caller, r model.LeaseRequest, verb string) ([]leases.Lease, error) {
	mine := func(l *leases.Lease) bool { return l.User.UID == c.UID && l.Job == 0 }
	named, err := s.namedLeases(r, mine)
	own := s.leases.Where(mine)
	held := s.leases.Where(func(l *leases.Lease) bool { return mine(l) && r.Holder.PID != 0 && l.Holder == r.Holder })
	timed := s.leases.Where(func(l *leases.Lease) bool { return mine(l) && l.Holder.PID == 0 })
	switch {
	case err != nil:
		return nil, err
	case r.All:
		return own, nil
	case len(named) > 0:
		return s.checkPicked(c, named, verb)
	case len(held) > 0:
		return held, nil
	case len(timed) == 1:
		return timed, nil
	case len(timed) == 0 && r.TTL > 0:
		return nil, errNothingToRenew
	case len(own) > 0:
		return nil, model.Refused.Errorf("you hold %s; say which to %s, with --gpu-ids or --all", text.Count(len(own), "lease"), verb)
	}
	return nil, model.Refused.Errorf("you hold no lease")
}

// namedLeases returns those that a request names by id or by GPU. Of several on a GPU,
// it means the caller's.
func (s *State) namedLeases(r model.LeaseRequest, mine func(*leases.Lease) bool) ([]leases.Lease, error) {
	ids := slices.Clone(r.IDs)
	for _, id := range ids {
		if l, ok := s.leases.Get(id); !ok || l.Draft {
			return nil, model.Refused.Errorf("this watcher has no lease %s; see `gpuwatch leases`", text.Line(id))
		}
	}
	for _, index := range r.GPUs {
		found := s.leases.Where(func(l *leases.Lease) bool { return slices.Contains(l.GPUs, index) && mine(l) })
		if len(found) == 0 {
			found = s.leases.Where(func(l *leases.Lease) bool { return slices.Contains(l.GPUs, index) })
		}
		if len(found) == 0 {
			return nil, model.Refused.Errorf("this watcher has no lease of GPU %d; see `gpuwatch leases`", index)
		}
		for _, l := range found {
			ids = append(ids, l.ID)
		}
	}
	return s.leases.Where(func(l *leases.Lease) bool { return slices.Contains(ids, l.ID) }), nil
}

func (s *State) checkPicked(c model.Caller, picked []leases.Lease, verb string) ([]leases.Lease, error) {
	for _, l := range picked {
		if err := s.self.Permit(c, model.ToOwn(l.User, verb+" "+text.GPUs(l.GPUs))); err != nil {
			return nil, err
		}
		if l.Job != 0 {
			return nil, model.Refused.Errorf("%s holds %s until it ends; to end it, `gpuwatch cancel %d`", &l, text.GPUs(l.GPUs), l.Job)
		}
	}
	return picked, nil
}
