package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// maxOverstay is how long after its deadline a job is left to its supervisor.
const maxOverstay = 5 * time.Second

// preemption is what is known of the requests for which room is made. It need not
// outlive the watcher.
type preemption struct {
	// requestOf holds, by id, whom each lease gives way to.
	requestOf map[string]placement.Request
	// turns has an entry for each submission that other hosts may serve too.
	turns map[submitted]turn
}

// submitted is the same for the requests of one submission, also for another watcher's.
type submitted struct {
	user string
	at   int64
}

// A turn is this host's wait to make room for a submission. It ends with a request of that.
type turn struct {
	since   time.Time
	request int64
}

// preempt makes room for the requests that only preemptible jobs keep waiting.
func (s *State) preempt() {
	p, leaving := &s.preemption, map[string]bool{}
	running, starting := false, false
	for l := range s.leases.All() {
		if j, _ := s.jobs.Get(l.Job); l.Preemptible {
			leaving[l.ID] = !l.GivesWayBy.IsZero() || j.Cancelling
			running, starting = running || !leaving[l.ID], starting || l.Draft || l.Unstarted
		}
	}
	maps.DeleteFunc(p.requestOf, func(lease string, _ placement.Request) bool { return !leaving[lease] })
	maps.DeleteFunc(p.turns, func(_ submitted, t turn) bool { _, waits := s.line.Get(t.request); return !waits || !running })
	if !running || starting || s.line.Len() == 0 { // one that is starting may be the one to go
		return
	}
	for _, victim := range s.line.Preempt(s.placementHost(), leaving, s.mayPreempt) {
		r, _ := s.line.Get(victim.For)
		p.requestOf[victim.Lease] = r.Request
		s.giveWay(victim.Lease, r.Name())
	}
}

// mayPreempt reports whether room may be made for a request now.
func (s *State) mayPreempt(id int64) bool {
	r, _ := s.line.Get(id)
	j, _ := s.jobs.Get(id)
	switch {
	case r.Command != nil:
		return !r.Command.NoWait
	case j.Of.Offer != nil && j.Of.Offer.Host == model.AnyHost, s.fleet.bidder.ForAnyHost(id):
		return s.hasTurn(&r.Request)
	}
	return true
}

// hasTurn keeps several hosts from making room for one job. A host with a free GPU gets
// time to take it. Then those with preemptible jobs have a turn each, by name, which is
// long enough for the next to hear of what they did.
func (s *State) hasTurn(r *placement.Request) bool {
	const firstTurn, eachTurn = Beat + periodicInterval, 3 * Beat
	key := submitted{r.User, r.Submitted.UnixMicro()}
	since, wait := cmp.Or(s.preemption.turns[key].since, s.out.Now()), firstTurn+s.fleet.bidder.Round()
	for _, h := range s.fleet.peers {
		switch {
		case h.Silent || h.Name == s.self.Host || h.State.Snapshot == nil:
		case slices.Contains(h.State.MakesRoomFor, r.User):
			since = s.out.Now()
		case h.Name < s.self.Host && slices.ContainsFunc(h.State.Snapshot.Leases, func(l sampler.Lease) bool { return l.Preemptible }):
			wait += eachTurn
		}
	}
	s.preemption.turns[key] = turn{since, r.ID}
	return s.out.Due(since.Add(wait))
}

// makesRoomFor returns the users for whom leases are giving way.
func (s *State) makesRoomFor() (users []string) {
	for _, r := range s.preemption.requestOf {
		users = append(users, r.User)
	}
	slices.Sort(users)
	return slices.Compact(users)
}

// givingWayTo says which jobs are making room for a request, if any are.
func (s *State) givingWayTo(id int64) string {
	if len(s.preemption.requestOf) == 0 {
		return ""
	}
	going := s.leases.Where(func(l *leases.Lease) bool { r, ok := s.preemption.requestOf[l.ID]; return ok && r.ID == id })
	if len(going) == 0 {
		return ""
	}
	last := slices.MaxFunc(going, func(a, b leases.Lease) int { return a.GivesWayBy.Compare(b.GivesWayBy) })
	who := fmt.Sprintf("job %d", last.Job)
	if len(going) > 1 {
		who += fmt.Sprintf(" and %d more", len(going)-1)
	}
	return fmt.Sprintf("waits for %s to give way, by %s", who, last.GivesWayBy.In(s.out.Now().Location()).Format(time.TimeOnly))
}

// graceOf is the time that a job has to save its work when it is asked to stop.
func (s *State) graceOf(j *jobs.Job) time.Duration { return cmp.Or(j.Of.Grace, s.cfg.Queue.Grace) }

// giveWay warns the job of a preemptible lease, ends it after its grace, and queues it
// again. to names what it makes room for, such as "job 7". It leaves alone a draft, a
// lease that is not preemptible, and one that is giving way already.
func (s *State) giveWay(lease, to string) {
	l, _ := s.leases.Get(lease)
	if !l.Preemptible || l.Draft || !l.GivesWayBy.IsZero() {
		return
	}
	j, _ := s.jobs.Get(l.Job)
	s.leases.GiveWay(l.ID, s.out.Now().Add(s.graceOf(&j)))
	s.jobs.GiveWay(j.ID, to, s.graceOf(&j))
}

// pressPreempted sees to it that jobs do give way: the first request may have been lost
// with a watcher, and a supervisor may be dead or stuck.
func (s *State) pressPreempted() {
	for l := range s.leases.All() {
		if l.GivesWayBy.IsZero() {
			continue
		}
		s.leases.GiveWay(l.ID, l.GivesWayBy)
		if j, _ := s.jobs.Get(l.Job); j.State == model.Lost || s.out.Due(l.GivesWayBy.Add(maxOverstay)) {
			s.leases.EndStrays(l.ID)
		}
	}
}
