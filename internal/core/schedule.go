package core

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/actions"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/core/waiting"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// maxCPUDrafts is how many requests for no GPU may be starting at once, so that
// a burst of them does not hold up another user's hand-over.
const maxCPUDrafts = 8

// runsHere reports whether a job belongs in this host's line.
func runsHere(j *jobs.Job) bool { return j.Ready && (j.Of.Offer == nil || j.Of.Offer.NotHere == "") }

// syncJobs has the line and the fleet follow the jobs that have changed.
func (s *State) syncJobs() {
	var j jobs.Job // one for all, or each would be copied to the heap
	for _, id := range s.jobs.TakeChanged() {
		j, _ = s.jobs.Get(id)
		if _, inLine := s.line.Get(id); !runsHere(&j) {
			s.line.Remove(id)
		} else if !inLine {
			s.line.Add(waiting.Request{Owner: j.Of.User, Request: placement.Request{
				ID: id, Submitted: j.Of.Submitted, Need: j.Of.Need, Group: j.Of.ID, GroupLimit: j.Of.MaxRunning,
			}})
		}
		if s.setup.InFleet {
			s.fleet.owner.Update(&j)
			s.fleet.guests.Update(&j)
		}
	}
	if s.jobs.TakeDriverSuspect() {
		s.sampling.Reopen()
	}
}

func (s *State) mayGrant() bool {
	return s.out.Failure() == nil && !s.stopping && !s.line.Paused() && !s.catchingUp()
}

// plan grants what can be granted on a sample that has just come in.
func (s *State) plan() {
	if !s.mayGrant() {
		return
	}
	if s.line.Len() > 0 {
		s.grantAll(s.line.Plan(s.placementHost()))
	}
	s.adoptRuns()
	s.preempt()
}

// planWithoutGPUs keeps what needs no GPU from waiting for the driver.
func (s *State) planWithoutGPUs() {
	if s.replan && s.line.Len() > 0 && s.mayGrant() {
		s.grantAll(s.line.Plan(s.hostWithoutGPUs()))
	}
	s.replan = false
}

func (s *State) grantAll(grants []placement.Grant) {
	for _, g := range grants {
		if len(g.GPUs) > 0 || s.leases.Drafts() < maxCPUDrafts {
			s.grant(g)
		}
	}
}

// grant drafts a lease for a request in line.
func (s *State) grant(g placement.Grant) {
	r, _ := s.line.Get(g.ID)
	terms, claim := model.Lease{User: r.Owner, Shared: r.Need.Share, Memory: r.Need.Memory, Preemptible: r.Need.Preemptible}, effect.Claim{}
	switch c := r.Command; {
	case c != nil:
		terms.ID, terms.Holder, terms.Note, terms.StopsHolder = c.Lease, c.Holder, c.Note, c.Holder.PID != 0 && c.Need.Time > 0
		terms.Reserved = c.Reserved
		if c.Run { // the holder of an acquire is someone's shell, which a default time must not end
			terms.Run, terms.StopsHolder = r.ID, c.Holder.PID != 0 && s.timeFor(r.Owner.Name, c.Need.Time) > 0
		}
	case r.ID < 0:
		claim.Account = s.fleet.bidder.Account(r.ID)
	default:
		terms.Job, claim.Submission = r.ID, r.Group
	}
	s.line.Claiming(r.ID, s.claim(terms, g, claim))
}

// claim drafts a lease of what placement has granted, and returns its id. No lease
// comes about in any other way.
func (s *State) claim(terms model.Lease, g placement.Grant, claim effect.Claim) string {
	terms.GPUs, terms.Borrowed = g.GPUs, g.Borrowed
	for _, index := range g.GPUs {
		gpu := s.sampling.GPU(index)
		if view, ok := mig.Find(s.sampling.Latest(), g.Instance); ok {
			gpu, terms.Fraction = view.GPU(), view.Fraction
		}
		terms.UUIDs = append(terms.UUIDs, gpu.UUID)
		for _, p := range gpu.Processes {
			if !s.cards.Descends(gpu.UUID, p.PID, terms.Holder) {
				terms.Beside = append(terms.Beside, p.PID)
			}
		}
	}
	claim.Lease, claim.From = s.leases.Draft(terms)
	s.publishClaims()
	s.out.Do(claim)
	return claim.Lease.ID
}

// reserve asks placement for the GPUs of an allocate action: as many as it names, or
// else as many as it can get.
func (s *State) reserve(r actions.Reservation) {
	if s.sampling.Trusted() == nil || s.out.Failure() != nil {
		s.rules.Reserved(r.Lease, nil, errors.New("the watcher cannot read the GPUs or save its state"))
		return
	}
	among := slices.DeleteFunc(slices.Clone(r.Among), func(index int) bool {
		gpu := s.sampling.GPU(index)
		return gpu == nil || s.cards.Taken(gpu)
	})
	h, err := s.placementHost(), errors.New("too many of these GPUs are already leased")
	for count := cmp.Or(r.GPUs, len(among)); count >= max(r.GPUs, 1) && count <= len(among); count-- {
		var g placement.Grant
		if g, err = s.line.Try(h, placement.Request{User: r.User, Need: model.Need{GPUs: count, Time: r.TTL}}, among); err == nil {
			user := model.User{Name: r.User, UID: model.NoAccount}
			s.claim(model.Lease{ID: r.Lease, User: user, Reserved: true, Note: "reserved by " + r.Rule}, g, effect.Claim{})
			return
		}
	}
	s.rules.Reserved(r.Lease, nil, err)
}

// adoptRuns asks placement for named GPUs on behalf of a holder whose processes are on
// them already. No rule would offer them, since until then those are outsiders.
func (s *State) adoptRuns() {
	for _, r := range s.line.Commands() {
		if r.Draft == "" && r.Need.MIG == "" && !s.line.Resting(r.ID) && s.runsOn(r.Need.GPUIDs, r.Command.Holder) {
			r.Need.When, r.Need.Memory = "", 0
			if g, err := s.line.Try(s.placementHost(), r.Request, r.Need.GPUIDs); err == nil {
				s.grant(g)
			}
		}
	}
}

// runsOn reports whether holder computes on one of these GPUs, and the rest are empty.
func (s *State) runsOn(gpus []int, holder model.Process) (runs bool) {
	for _, index := range gpus {
		gpu := s.sampling.GPU(index)
		if gpu == nil || s.cards.Taken(gpu) {
			return false
		}
		here := slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool { return s.cards.Descends(gpu.UUID, p.PID, holder) })
		if !here && slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool { return p.Outsider() }) {
			return false
		}
		runs = runs || here
	}
	return runs
}

// Prepared is the outcome of effect.Claim or effect.Replace.
type Prepared struct {
	Lease      string
	Supervisor model.Process
	// UID is that of the lease's user, which for a reservation has been looked up.
	UID int
	// Refused is the error of a lock or a guard, and Raced says that someone else had a GPU.
	Refused error
	Raced   bool
	// Failed is the error of what only this request needed: its folder, or its supervisor.
	Failed error
}

func (in Prepared) apply(s *State) {
	l, known := s.leases.Get(in.Lease)
	if !known {
		return
	}
	if !l.Draft {
		s.leases.Replaced(l.ID, in.Supervisor)
		return
	}
	err := cmp.Or(in.Refused, in.Failed)
	r, inLine := s.line.ByDraft(l.ID)
	reservation, reserving := s.rules.Reservation(l.ID)
	s.leases.Ready(l.ID, in.Supervisor, in.UID)
	s.sampling.RequestSample()
	s.replan = true
	if err != nil || !inLine && !reserving {
		s.leases.Discard(l.ID)
	}
	switch {
	case reserving && err == nil:
		s.leases.ConfirmHold(l.ID, reservation.TTL)
		fallthrough
	case reserving:
		s.rules.Reserved(l.ID, l.GPUs, err)
	case !inLine: // it was withdrawn meanwhile
	case in.Refused != nil:
		s.line.Refused(r.ID, err.Error(), in.Raced)
	case in.Failed != nil:
		s.line.Failed(r.ID, err.Error())
	case r.Command != nil:
		s.beginHold(r, l.ID)
	case r.ID < 0:
		s.fleet.bidder.Bid(r.ID, l.Lease)
	default:
		s.beginAttempt(r.ID, l.Lease)
	}
}

// hostWithoutGPUs gathers what placement goes by, apart from the GPUs.
func (s *State) hostWithoutGPUs() placement.Host {
	h := placement.Host{
		Now: s.out.Now(), Usage: s.leases.Usage(), Limits: s.limits(), Elsewhere: s.heldElsewhere(),
		GroupRunning: s.runningBySweep(), CPUJobs: map[string]int{}, CPUDrained: s.counters.CPUDrained, Reserved: map[string]bool{},
		Bookings: s.bookings.Times(),
	}
	for l := range s.leases.All() {
		h.Reserved[l.ID] = l.Reserved && !l.Draft
		if len(l.GPUs) == 0 {
			h.CPUJobs[l.User.Name]++
		}
	}
	return h
}

// placementHost gathers all that placement goes by.
func (s *State) placementHost() placement.Host {
	h := s.hostWithoutGPUs()
	if h.Snapshot = s.withDrafts(s.sampling.Trusted()); h.Snapshot == nil {
		return h
	}
	h.Snapshot.GPUs = slices.Clone(h.Snapshot.GPUs)
	for i := range h.Snapshot.GPUs {
		gpu := &h.Snapshot.GPUs[i]
		gpu.Drained = s.cards.Drained(gpu.UUID)
	}
	sampled := mig.Views(s.sampling.Latest())
	for i, view := range mig.Views(h.Snapshot) {
		h.Instances = append(h.Instances, placement.Instance{View: view, Host: s.judged(h, view.Snapshot, sampled[i].Snapshot)})
	}
	return s.judged(h, h.Snapshot, s.sampling.Latest())
}

// judged returns h with a snapshot, and with the verdicts on its GPUs. sampled is that
// snapshot with the leases that there were when it was taken.
func (s *State) judged(h placement.Host, snapshot, sampled *sampler.Snapshot) placement.Host {
	h.Snapshot, h.Settling = snapshot, map[int]bool{}
	for i := range snapshot.GPUs {
		h.Settling[snapshot.GPUs[i].Index] = s.cards.Settling(snapshot.GPUs[i].UUID)
	}
	shown, emptied := s.withUnusedBookings(h.Snapshot), s.cards.Emptied(h.Snapshot)
	h.Offered, h.WhyNotOffered = s.rules.Offered(shown, emptied), func(gpu int) (string, time.Duration) { return s.rules.WhyNotOffered(snapshot, gpu) }
	h.When = s.line.Verdicts(sampled, shown, emptied)
	return h
}

// withDrafts returns a snapshot, or nil, with all that stands in the way of a grant by now.
func (s *State) withDrafts(snapshot *sampler.Snapshot) *sampler.Snapshot {
	if snapshot == nil {
		return nil
	}
	now := *snapshot
	now.Leases = s.knownLeases()
	for l := range s.leases.All() {
		if l.Draft && len(l.GPUs) > 0 {
			now.Leases = append(now.Leases, l.Public(s.self.Host))
		}
	}
	// A lease that another has dropped since the sample counts until the next one.
	now.Leases = addMissing(now.Leases, slices.DeleteFunc(slices.Clone(snapshot.Leases), func(l sampler.Lease) bool { return !l.Foreign }))
	return &now
}

func addMissing(known, more []sampler.Lease) []sampler.Lease {
	for _, l := range more {
		if !slices.ContainsFunc(known, func(other sampler.Lease) bool { return other.ID == l.ID }) {
			known = append(known, l)
		}
	}
	return known
}

// runningBySweep counts the jobs that run or are about to.
func (s *State) runningBySweep() map[int64]int {
	running := map[int64]int{}
	for j := range s.jobs.Running() {
		running[j.Submission]++
	}
	for l := range s.leases.All() {
		if j, ok := s.jobs.Get(l.Job); ok && l.Draft {
			running[j.Submission]++
		}
	}
	return running
}
