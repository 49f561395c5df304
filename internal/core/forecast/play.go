package forecast

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A play serves requests one after another, in every future at once.
type play struct {
	*Outlook
	cards [futures][]card
	// quotas holds, for each unit of a quota, when it is free, in order.
	quotas map[*Quota]*[futures][]time.Duration
	// ends is by job, and parentsEnd by sweep.
	ends, parentsEnd map[int64]*outcomes
}

// A card is a GPU in one future. Its times count from now.
type card struct {
	// free is when all that has been given it is over, and freeByLimits is what the
	// scheduler, which goes by limits alone, takes that to be.
	free, freeByLimits time.Duration
	// outsider is when the last outsider leaves.
	outsider time.Duration
	// The card stands empty from gapFrom to gapTo, while a request waits for other cards.
	// A later request may use that gap if its limit ends by gapLimit.
	gapFrom, gapTo, gapLimit time.Duration
}

func newPlay(o *Outlook) *play {
	p := &play{Outlook: o, quotas: map[*Quota]*[futures][]time.Duration{}, ends: map[int64]*outcomes{}, parentsEnd: map[int64]*outcomes{}}
	for _, l := range o.snapshot.Leases {
		if i := slices.IndexFunc(o.stays, func(s stay) bool { return s.Key.Lease == l.ID }); i >= 0 && l.Job != nil && !l.Foreign {
			p.ends[*l.Job] = o.stays[i].left
		}
	}
	for i := range o.snapshot.GPUs {
		gpu := &o.snapshot.GPUs[i]
		stays := o.staysOn(gpu.Index)
		empty := card{free: o.withheld[gpu.Index], freeByLimits: o.withheld[gpu.Index]}
		if len(stays) == 0 && (gpu.Processes == nil || o.hasHiddenUse(i)) {
			empty = card{free: never, freeByLimits: never, outsider: never}
		}
		stays = slices.DeleteFunc(stays, func(s stay) bool { return p.givesWay(s.Key.Lease) })
		for k := range p.cards {
			c := empty
			for _, s := range stays {
				c.free, c.freeByLimits = max(c.free, s.left[k]), max(c.freeByLimits, o.untilLimit(s.run))
				if s.Key.Lease == "" {
					c.outsider = max(c.outsider, s.left[k])
				}
			}
			p.cards[k] = append(p.cards[k], c)
		}
	}
	return p
}

// givesWay reports whether a lease ends as soon as a request needs its GPUs.
func (p *play) givesWay(lease string) bool {
	return slices.ContainsFunc(p.snapshot.Leases, func(l sampler.Lease) bool { return l.ID == lease && l.Preemptible && !l.Foreign })
}

// serve gives r its cards, and returns how long it waits for them.
func (p *play) serve(r *Request) *outcomes {
	var among []int // positions
	for i := range p.snapshot.GPUs {
		if slices.Contains(r.Among, p.snapshot.GPUs[i].Index) {
			among = append(among, i)
		}
	}
	if len(among) < r.GPUs || slices.ContainsFunc(r.Quotas, func(q *Quota) bool { return q.cost(r.GPUs) > q.Max }) {
		return always(never)
	}
	waits, lengths := p.ready(r), p.lengths(r.User, r.Time).shuffled(^uint64(r.Sweep))
	for _, q := range r.Quotas {
		for k, units := range p.unitsOf(q) {
			waits[k] = max(waits[k], units[q.cost(r.GPUs)-1])
		}
	}
	ends, closed := always(never), p.closedTo(r.User)
	for k := range waits {
		if waits[k] == never {
			continue
		}
		if r.Share > 0 && lengths[k] != never {
			lengths[k] = time.Duration(r.Share * float64(lengths[k]))
		}
		t := turn{cards: p.cards[k], among: among, gpus: r.GPUs, from: waits[k], length: lengths[k], limit: cmp.Or(r.Time, never)}
		t.closed, t.clearance = closed, cmp.Or(r.Time, p.margin, 1)
		var ok bool
		if waits[k], ok = t.backfill(); !ok {
			waits[k] = t.wait()
		}
		ends[k] = sum(waits[k], lengths[k])
		for _, q := range r.Quotas {
			take(p.unitsOf(q)[k], q.cost(r.GPUs), ends[k])
		}
	}
	p.ends[r.ID] = ends
	return waits
}

// ready returns how long r waits for other jobs and for its time.
func (p *play) ready(r *Request) *outcomes {
	waits := always(max(r.NotBefore.Sub(p.now), 0))
	if len(r.After) == 0 {
		return waits
	}
	if p.parentsEnd[r.Sweep] == nil {
		last, unknown := always(0), always(never)
		for _, parent := range r.After {
			last.delay(cmp.Or(p.ends[parent], unknown))
		}
		p.parentsEnd[r.Sweep] = last
	}
	waits.delay(p.parentsEnd[r.Sweep])
	return waits
}

func (p *play) unitsOf(q *Quota) *[futures][]time.Duration {
	if p.quotas[q] == nil {
		var units [futures][]time.Duration
		for k := range units {
			units[k] = make([]time.Duration, q.Max)
			for _, s := range p.stays {
				if slices.Contains(q.Leases, s.Key.Lease) && !p.givesWay(s.Key.Lease) {
					take(units[k], q.cost(len(s.GPUs)), s.left[k])
				}
			}
		}
		p.quotas[q] = &units
	}
	return p.quotas[q]
}

// take keeps the first n units of a quota until a time.
func take(units []time.Duration, n int, until time.Duration) {
	for i := range min(n, len(units)) {
		units[i] = max(units[i], until)
	}
	slices.Sort(units)
}

// A turn is one request in one future.
type turn struct {
	cards               []card
	among               []int
	gpus                int
	from, length, limit time.Duration
	// closed holds each card's bookings for others, none of which may begin within clearance of the start.
	closed    [][]span
	clearance time.Duration
}

// opening returns the first time from start on at which bookings let the request begin on a card.
func (t *turn) opening(card int, start time.Duration) time.Duration {
	return firstOpening(t.closed[card], start, t.clearance)
}

// first returns the positions of the cards that are ready soonest, and when all of those are.
func (t *turn) first(ready func(*card) time.Duration) ([]int, time.Duration) {
	for from := t.from; ; {
		chosen, start := t.firstFrom(from, ready)
		// While one card is waited for, a booking may draw near on another.
		if !slices.ContainsFunc(chosen, func(i int) bool { return t.opening(i, start) > start }) {
			return chosen, start
		}
		from = start
	}
}

func (t *turn) firstFrom(from time.Duration, ready func(*card) time.Duration) ([]int, time.Duration) {
	open := func(i int) time.Duration {
		at := ready(&t.cards[i])
		if opening := t.opening(i, max(at, from)); opening > max(at, from) {
			return opening
		}
		return at
	}
	for n := range t.gpus {
		best, soonest := n, open(t.among[n])
		for i := n + 1; i < len(t.among); i++ {
			if at := open(t.among[i]); at < soonest || at == soonest && t.among[i] < t.among[best] {
				best, soonest = i, at
			}
		}
		t.among[n], t.among[best] = t.among[best], t.among[n]
	}
	return t.among[:t.gpus], max(from, open(t.among[t.gpus-1]))
}

// fitsGap reports whether the request may start in the card's gap at this time.
func (t *turn) fitsGap(c *card, start time.Duration) bool {
	return start < c.gapTo && sum(start, t.limit) <= c.gapLimit
}

// backfill starts the request ahead of an earlier one, if that is allowed and comes first.
func (t *turn) backfill() (start time.Duration, ok bool) {
	if !slices.ContainsFunc(t.cards, func(c card) bool { return t.fitsGap(&c, max(t.from, c.gapFrom)) }) {
		return 0, false
	}
	chosen, start := t.first(func(c *card) time.Duration {
		if t.fitsGap(c, max(t.from, c.gapFrom)) {
			return c.gapFrom
		}
		return c.free
	})
	if slices.ContainsFunc(chosen, func(i int) bool { return t.cards[i].free > start && !t.fitsGap(&t.cards[i], start) }) {
		return 0, false
	}
	for _, i := range chosen {
		if c := &t.cards[i]; c.free > start {
			c.gapFrom = sum(start, t.length)
		} else {
			c.free, c.freeByLimits = sum(start, t.length), sum(start, t.limit)
		}
	}
	return start, true
}

// wait starts the request on the cards that are free first.
func (t *turn) wait() time.Duration {
	chosen, start := t.first(func(c *card) time.Duration { return c.free })
	var startByLimits time.Duration
	holds := start > t.from // one that waits for a quota, an outsider or a booking keeps nobody off its cards
	for _, i := range chosen {
		c := &t.cards[i]
		ready := max(c.free, t.from)
		startByLimits, holds = max(startByLimits, c.freeByLimits), holds && c.outsider < start && t.opening(i, ready) == ready
	}
	gapLimit := startByLimits
	if !holds {
		gapLimit = never
	} else if startByLimits == never {
		gapLimit = 0
	}
	for _, i := range chosen {
		c := &t.cards[i]
		if c.free < start && c.gapFrom >= c.gapTo {
			c.gapFrom, c.gapTo, c.gapLimit = c.free, start, gapLimit
		}
		c.free, c.freeByLimits = sum(start, t.length), sum(start, t.limit)
	}
	return start
}
