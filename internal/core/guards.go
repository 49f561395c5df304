package core

import (
	"fmt"
	"reflect"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Guard is a shared store that keeps leases.
type Guard struct {
	// Key is where the config has it, and Name adds its server.
	Key, Name string
}

type guard struct {
	Guard
	// leases are others'.
	leases []sampler.Lease
	// failing is the guard's own trouble, and cutOff the fleet's with the same Redis.
	failing, cutOff bool
}

type guards struct {
	all []*guard
	// changed is set if they should look again at once.
	changed bool
	// lastSent is the last snapshot that they were given.
	lastSent *sampler.Snapshot
	// awaited is the number of a sample that they need, or zero.
	awaited int64
}

func newGuards(list []Guard) (g guards) {
	for _, one := range list {
		g.all = append(g.all, &guard{Guard: one})
	}
	return g
}

func (g *guards) sampled(number int64) {
	if g.awaited != 0 && number >= g.awaited {
		g.awaited, g.changed = 0, true
	}
}

func (s *State) syncGuards() {
	g, fresh := &s.guards, s.sampling.Fresh()
	if len(g.all) > 0 && (g.changed || g.lastSent != fresh) {
		claims := s.claims()
		claims.Changed = g.changed || g.lastSent == nil
		g.changed, g.lastSent = false, fresh
		s.out.Do(claims)
	}
}

// publishClaims tells the guards of a draft before they are asked to pass it.
func (s *State) publishClaims() {
	if len(s.guards.all) > 0 {
		s.out.Do(s.claims())
	}
}

func (s *State) claims() effect.SyncGuards {
	claims := effect.SyncGuards{Snapshot: s.sampling.Fresh()}
	for l := range s.leases.All() {
		switch {
		case len(l.GPUs) == 0:
		case l.Draft:
			claims.Drafts = append(claims.Drafts, l.Lease)
		default:
			claims.Leases = append(claims.Leases, l.Lease)
		}
	}
	return claims
}

// GuardSynced is what a guard has found in its store, or with Err the best that it knows.
type GuardSynced struct {
	// Guard is its index in Setup.Guards.
	Guard  int
	Leases []sampler.Lease
	Events []event.Event
	Err    error
}

func (in GuardSynced) apply(s *State) {
	g := s.guards.all[in.Guard]
	s.noteOutage(g, &g.failing, in.Err)
	for _, e := range in.Events {
		s.out.Raise(e)
	}
	if !reflect.DeepEqual(g.leases, in.Leases) {
		g.leases = in.Leases
		s.sampling.LeasesChanged()
		s.sampling.AfterExit()
	}
}

// noteOutage sets one of a guard's signs of trouble, and raises the first to come and
// the last to go.
func (s *State) noteOutage(g *guard, sign *bool, err error) {
	before := g.failing || g.cutOff
	*sign = err != nil
	switch now := g.failing || g.cutOff; {
	case now && !before:
		s.out.Raise(event.Event{Type: event.StoreFailed, Message: fmt.Sprintf("%s: %v", g.Name, err)})
	case before && !now:
		s.out.Raise(event.Event{Type: event.StoreRecovered, Message: g.Name + " works again"})
	}
}

// ForeignHolderLeft says that a process has exited which kept another's claim alive.
// A guard reaps that only on a sample that shows the GPU empty.
type ForeignHolderLeft struct{}

func (ForeignHolderLeft) apply(s *State) {
	ordered, _ := s.sampling.Counts()
	s.guards.awaited = ordered + 1
	s.sampling.AfterExit()
}
