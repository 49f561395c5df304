package placement

import "github.com/gpuwatch/gpuwatch/internal/core/model"

// An Explanation says why requests wait. It stays as it is when the queue
// changes, but reads the Host's snapshot. It is not safe for concurrent use.
type Explanation struct {
	host      Host
	standings map[int64]standing
}

type standing struct {
	place int
	// refusal is nil for a request that can start.
	refusal *refusal
}

// A refusal is shared by a line, and worded when it is first asked for.
type refusal struct {
	decision
	reason string
}

// Explain makes the same plan as Plan, and keeps the grounds for it.
func (q *Queue) Explain(h Host) *Explanation {
	x := &Explanation{host: h, standings: make(map[int64]standing, q.Len())}
	start, b := newBoard(&h), newBoard(&h)
	for _, c := range b.cards {
		if !c.offered.Now && h.WhyNotOffered != nil && q.Len() > 0 {
			c.whyNotOffered, c.offeredIn = h.WhyNotOffered(c.Index)
		}
	}
	for _, users := range []roster{q.withGPUs, q.withoutGPUs} {
		starting, refusals := map[int64]bool{}, map[*line]*refusal{}
		users.walk(start.use, func(e *entry) step {
			if d := b.decide(&e.Request); d.cause != granted {
				refusals[e.line] = &refusal{decision: d}
				return skipLine
			}
			starting[e.ID] = true
			return served
		})
		place := 0
		users.walk(start.use, func(e *entry) step {
			place++
			s := standing{place: place}
			if !starting[e.ID] {
				s.refusal = refusals[e.line]
			}
			x.standings[e.ID] = s
			return served
		})
	}
	return x
}

// First returns the first n requests for GPUs, in the order in which they would be
// served if each could be.
func (q *Queue) First(h Host, n int) (first []Request) {
	q.withGPUs.walk(newBoard(&h).use, func(e *entry) step {
		if len(first) == n {
			return stop
		}
		first = append(first, e.Request)
		return served
	})
	return first
}

// Place returns a request's place in line, from 1, or 0 if it is not in the
// queue. Requests for no GPU have a line of their own.
func (x *Explanation) Place(id int64) int { return x.standings[id].place }

// Reason says in a few words why a request waits. It is "starting" for one that
// Plan grants, and empty for one that is not in the queue.
func (x *Explanation) Reason(id int64) string {
	s, ok := x.standings[id]
	switch {
	case !ok:
		return ""
	case s.refusal == nil:
		return "starting"
	case s.refusal.reason == "":
		s.refusal.reason = s.refusal.word(&x.host)
	}
	return s.refusal.reason
}

// Obstacles describes each GPU that a waiting request asks about and cannot have.
func (x *Explanation) Obstacles(id int64) []model.Obstacle {
	if r := x.standings[id].refusal; r != nil {
		return r.obstacles(x.host.Now)
	}
	return nil
}
