package placement

import "github.com/gpuwatch/gpuwatch/internal/core/model"

// An Explanation says why requests wait. It holds until the queue changes, and costs
// the same however long the lines are. It is not safe for concurrent use.
type Explanation struct {
	host     Host
	queue    *Queue
	starting map[int64]bool
	refusals map[*line]*refusal
}

// A refusal is shared by a line, and worded when it is first asked for.
type refusal struct {
	decision
	reason string
}

// Explain makes the same plan as Plan, and keeps the grounds for it.
func (q *Queue) Explain(h Host) *Explanation {
	x := &Explanation{host: h, queue: q, starting: map[int64]bool{}, refusals: map[*line]*refusal{}}
	start, p := newPlanner(&h), newPlanner(&h)
	for _, c := range p.cards {
		if !c.offered.Now && c.host.WhyNotOffered != nil && q.Len() > 0 {
			c.whyNotOffered, c.offeredIn = c.host.WhyNotOffered(c.Index)
		}
	}
	for _, users := range []linesByUser{q.withGPUs, q.withoutGPUs} {
		users.walk(start.use, func(e *entry) step {
			if d := p.decide(e.Request); d.cause != granted {
				x.refusals[e.line] = &refusal{decision: d}
				return skipLine
			}
			x.starting[e.ID] = true
			return served
		})
	}
	return x
}

// First returns the first n requests for GPUs, in the order in which they would be
// served if each could be.
func (q *Queue) First(h Host, n int) (first []Request) {
	q.withGPUs.walk(newPlanner(&h).use, func(e *entry) step {
		if len(first) == n {
			return stop
		}
		first = append(first, *e.Request)
		return served
	})
	return first
}

// Place returns a request's place in line, from 1, or 0 if it is not in the
// queue. Requests for no GPU have a line of their own.
func (x *Explanation) Place(id int64) (place int) {
	wanted := x.queue.entries[id]
	if wanted == nil {
		return 0
	}
	x.queue.linesOf(wanted.line).walk(newPlanner(&x.host).use, func(e *entry) step {
		if place++; e == wanted {
			return stop
		}
		return served
	})
	return place
}

// refusalOf returns nil for a request that can start, or is not in the queue.
func (x *Explanation) refusalOf(id int64) *refusal {
	if e := x.queue.entries[id]; e != nil && !x.starting[id] {
		return x.refusals[e.line]
	}
	return nil
}

// Reason says in a few words why a request waits. It is "starting" for one that
// Plan grants, and empty for one that is not in the queue.
func (x *Explanation) Reason(id int64) string {
	r := x.refusalOf(id)
	switch {
	case x.starting[id]:
		return "starting"
	case r == nil:
		return ""
	case r.reason == "":
		r.reason = r.word(&x.host)
	}
	return r.reason
}

// Obstacles describes each GPU that a waiting request asks about and cannot have.
func (x *Explanation) Obstacles(id int64) []model.Obstacle {
	if r := x.refusalOf(id); r != nil {
		return r.obstacles(x.host.Now)
	}
	return nil
}
