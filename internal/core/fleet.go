package core

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/bidding"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Beat is how often a watcher publishes its state to the fleet.
const Beat = 2 * time.Second

// fleet is the watcher's part in one. Outside a fleet it is never given any news.
type fleet struct {
	owner  *bidding.Owner
	bidder *bidding.Bidder
	guests *bidding.Guests
	survey
}

func (s *State) loadFleet(stored effect.Stored) (err error) {
	s.fleet.bidder, s.fleet.guests = bidding.NewBidder(s.out, s.line, s.self.Host), bidding.NewGuests(s.out, s.jobs)
	s.fleet.owner, err = bidding.LoadOwner(s.out, s.jobs, s.self.Host, s.allowance, stored)
	return err
}

func (s *State) settleFleet() {
	if !s.setup.InFleet {
		return
	}
	s.fleet.owner.Post(false)
	if s.fleet.bidder.Listening() && s.leases.Drafts() == 0 && !s.mustListen() {
		s.fleet.bidder.StopListening()
	}
}

func (s *State) fleetPeriodic() {
	if !s.setup.InFleet {
		return
	}
	f := &s.fleet
	f.owner.Post(true)
	f.owner.Inquire()
	f.guests.ReportAgain()
	f.bidder.Tend()
	s.renewSurvey()
}

func (s *State) listenIfRoom() {
	s.fleet.bidder.SetGPUs(len(s.sampling.GPUs()) + len(mig.Views(s.sampling.Latest())))
	if !s.setup.InFleet {
		return
	}
	s.fleet.bidder.SetRoom(s.hasRoom())
	if !s.fleet.bidder.Listening() && s.mustListen() {
		s.fleet.bidder.CatchUp()
	}
}

// mustListen reports whether this host has room, and offers cannot wait for its turn
// to look: they may come before a request that it would grant, or need room made.
func (s *State) mustListen() bool {
	return s.hasRoom() && (s.fleet.bidder.Attentive() || s.line.Len() > 0 || s.rules.MayReserve() ||
		len(s.leases.Where(func(l *leases.Lease) bool { return l.Preemptible })) > 0)
}

// catchingUp reports whether plans wait a moment for news of the fleet.
func (s *State) catchingUp() bool { return s.fleet.bidder.CatchingUp() || s.awaitsSurvey() }

// hasRoom reports whether a GPU could be given out now. A host on which a rule may
// reserve one cannot catch up first, or the reservation would jump the queue.
func (s *State) hasRoom() bool {
	fresh := s.sampling.Fresh()
	offers := func(view mig.View) bool { return s.rules.OffersAny(view.Snapshot, s.cards.Taken) }
	joinable := func(l *leases.Lease) bool { return l.Shared || l.Reserved || l.Preemptible }
	return s.rules.MayReserve() || s.bookings.Begun() || fresh != nil &&
		(s.rules.OffersAny(fresh, s.cards.Taken) || slices.ContainsFunc(mig.Views(fresh), offers) || len(s.leases.Where(joinable)) > 0)
}

// allowance is a bidding.Allowance.
func (s *State) allowance(kind *model.JobKind, maxRunning int) (count int, why string) {
	count = math.MaxInt
	if maxRunning > 0 {
		if count = maxRunning - s.runningBySweep()[kind.Sweep]; count <= 0 {
			return 0, fmt.Sprintf("its sweep already runs as many jobs as it may, with --max-running %d", maxRunning)
		}
	}
	limits := s.limitsOf(kind.User.Name)
	if err := limits.Check(kind.Need); err != nil {
		return 0, err.Error()
	}
	if kind.Need.GPUs == 0 {
		return count, ""
	}
	if s.awaitsSurvey() {
		return 0, ""
	}
	elsewhere := s.heldElsewhere()
	for _, q := range limits.QuotasFor(kind.Need) {
		held := q.Held(func(user string) float64 { return s.leases.HeldBy(user) + elsewhere[user] })
		if count = min(count, q.Room(held, kind.Need.LeastSize())); count <= 0 {
			return 0, q.Full(held)
		}
	}
	return count, ""
}

// A use is one user's of one GPU or MIG instance. However many leases it takes, it counts once.
type use struct {
	user, host string
	gpu        int
	instance   string
}

// heldElsewhere counts the GPUs that each user holds on other hosts: exactly for this
// watcher's own jobs, and as of the last survey for the rest.
func (s *State) heldElsewhere() map[string]float64 {
	if !s.setup.InFleet || !s.hasQuotas() {
		return nil
	}
	// Leases of this host's other watchers are in the snapshot already.
	held, counted := map[string]float64{}, map[use]bool{}
	for j := range s.jobs.Running() {
		for _, gpu := range j.GPUs {
			if j.Away == nil || j.Of.Need.Preemptible || j.Away.Host == s.self.Host {
				break
			}
			if u := (use{j.Of.User.Name, j.Away.Host, gpu, mig.Among(j.Devices)}); !counted[u] {
				counted[u] = true
				held[u.user] += cmp.Or(j.Away.Fraction, 1)
			}
		}
	}
	for _, h := range s.fleet.peers {
		if h.Name != s.self.Host && !h.Silent {
			addOthers(held, h.State.Held, s.self.ID)
			addOthers(held, h.State.HeldFractions, s.self.ID)
		}
	}
	return held
}

// addOthers adds to held what a host counts by owner and user, but for one owner.
func addOthers[N int | float64](held map[string]float64, byOwner map[string]map[string]N, except string) {
	for owner, users := range byOwner {
		for user, gpus := range users {
			if owner != except {
				held[user] += float64(gpus)
			}
		}
	}
}

func addHeld[N int | float64](byOwner map[string]map[string]N, owner, user string, gpus N) {
	if byOwner[owner] == nil {
		byOwner[owner] = map[string]N{}
	}
	byOwner[owner][user] += gpus
}

// HostState returns what to publish to the fleet. While changing is set, a GPU is
// between two jobs and not free, so others should go on seeing the snapshot before.
func (s *State) HostState() (state model.HostState, changing bool) {
	state = model.HostState{User: s.self.User, Snapshot: s.withDrafts(s.sampling.Latest()), Held: map[string]map[string]int{}, Features: model.JobFeatures()}
	switch {
	case s.sampling.Failure() != nil:
		state.Problem = s.sampling.Failure().Error()
	case state.Snapshot == nil:
		state.Problem = "its watcher is starting"
	case s.sampling.Fresh() == nil:
		state.Problem = "its driver does not answer"
	}
	state.MakesRoomFor = s.makesRoomFor()
	state.HeldFractions = map[string]map[string]float64{}
	counted := map[use]bool{}
	for l := range s.leases.All() {
		owner := ""
		if j, _ := s.jobs.Get(l.Job); j.Of.Origin != nil {
			owner = j.Of.Origin.Watcher
		}
		for _, gpu := range l.GPUs {
			if u := (use{user: l.User.Name, gpu: gpu, instance: mig.Among(l.UUIDs)}); !l.Draft && !l.Preemptible && !counted[u] {
				if counted[u] = true; l.Fraction > 0 {
					addHeld(state.HeldFractions, owner, u.user, l.Fraction)
				} else {
					addHeld(state.Held, owner, u.user, 1)
				}
			}
		}
	}
	settling := func(gpu sampler.GPU) bool { return s.cards.Settling(gpu.UUID) }
	return state, slices.ContainsFunc(s.sampling.GPUs(), settling) || s.fleet.bidder.CatchingUp()
}

// Counted says how many watchers are present in the fleet.
type Counted struct{ Watchers int }

func (in Counted) apply(s *State) { s.fleet.bidder.SetWatchers(in.Watchers) }

// Skewed says how far Redis's clock is ahead of this host's.
type Skewed struct{ By time.Duration }

func (in Skewed) apply(s *State) {
	s.fleet.owner.SetSkew(in.By)
	s.fleet.bidder.SetSkew(in.By)
}

// CutOff says that the fleet's Redis has gone, or with no Err that it is back.
type CutOff struct{ Err error }

func (in CutOff) apply(s *State) {
	g := s.guards.all[0]
	s.noteOutage(g, &g.cutOff, in.Err)
	s.fleet.bidder.SetCutOff(in.Err != nil)
}
