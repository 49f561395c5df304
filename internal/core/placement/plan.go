package placement

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Plan returns the requests that can start now, each with its GPUs. The grants
// hold together, and the queue stays as it is: the caller removes those that it
// carries out.
func (q *Queue) Plan(h Host) []Grant {
	if q.Len() == 0 {
		return nil
	}
	p := newPlanner(&h)
	full := func(*Request) bool { return !slices.ContainsFunc(p.cards, (*card).open) }
	return append(p.serve(q.withGPUs, full), p.serve(q.withoutGPUs, func(*Request) bool { return false })...)
}

// serve decides on the requests in their order, until done says that no later one matters.
func (p *planner) serve(requests linesByUser, done func(next *Request) bool) (grants []Grant) {
	requests.walk(p.use, func(e *entry) step {
		if done(e.Request) {
			return stop
		}
		d := p.decide(e.Request)
		if d.cause != granted {
			return skipLine
		}
		grants = append(grants, Grant{e.ID, d.gpus, d.instance, d.borrowed})
		return served
	})
	return grants
}

// behindAll returns the planner as a request finds it that comes after all that wait,
// except for those that would give way to it.
func (q *Queue) behindAll(h *Host) *planner {
	p := newPlanner(h)
	p.serve(q.withGPUs, func(r *Request) bool { return r.Need.Preemptible })
	return p
}

// Try decides on a request that cannot wait, and so comes after all that do. It is
// for some of the GPUs among, which were picked for it and need no launch rule.
// If the request is in the queue, it does not stand in its own way.
func (q *Queue) Try(h Host, r Request, among []int) (Grant, error) {
	if e := q.entries[r.ID]; e != nil {
		q.Remove(r.ID)
		defer q.Add(e.Request)
	}
	p := q.behindAll(&h)
	for i, c := range p.cards {
		p.cards[i] = c.picked()
	}
	r.Need.GPUIDs = among
	d := p.decide(&r)
	if d.cause != granted {
		return Grant{}, errors.New(d.word(&h))
	}
	return Grant{r.ID, d.gpus, d.instance, d.borrowed}, nil
}

// Extend decides whether a lease may keep its GPUs until a time. It may unless it would
// run into a booking, or has borrowed them and would delay the request for which they are held.
func (q *Queue) Extend(h Host, l *model.Lease, until time.Time) error {
	if err := newPlanner(&h).checkBookings(l, until); err != nil || !l.Borrowed {
		return err
	}
	if h.Snapshot == nil && len(q.withGPUs) > 0 {
		return errors.New("others wait for GPUs, and the GPUs cannot be read now")
	}
	for _, c := range q.behindAll(&h).cards {
		if d := until.Sub(h.Now); slices.Contains(l.UUIDs, c.UUID) && d > c.freeIn && !c.lendsFor(d) {
			return fmt.Errorf("%s is kept for %s, and others may use it only until that can start", c.name(), c.heldFor.Name())
		}
	}
	return nil
}

// A planner is a host with the grants and holds that a plan has made so far.
type planner struct {
	*Host
	cards   []*card
	started map[int64]int  // by group
	onCPU   map[string]int // by user
	// makingRoom is set once a request waits for nothing but preemptible jobs and samples.
	makingRoom bool
}

func newPlanner(h *Host) *planner {
	p := &planner{Host: h, started: map[int64]int{}, onCPU: map[string]int{}}
	if h.Snapshot != nil {
		p.cards = make([]*card, len(h.Snapshot.GPUs))
		for i := range p.cards {
			p.cards[i] = newCard(h, &h.Snapshot.GPUs[i])
		}
	}
	for i := range h.Instances {
		in := &h.Instances[i]
		c := newCard(&in.Host, in.GPU())
		c.instance, p.cards = in, append(p.cards, c)
	}
	return p
}

// A decision is what became of one request, and the grounds for it.
type decision struct {
	request  *Request
	cause    cause
	gpus     []int // if granted
	instance string
	borrowed bool
	fits     []fit // of the GPUs that it asked about
	limits   model.UserLimits
	// quota is one that has no room for it, and owned how many GPUs count against that.
	quota *model.Quota
	owned float64
	// If it only waits for leases to end: how many free GPUs it holds, and
	// when it can expect the rest.
	holds    int
	startsIn time.Duration
}

type cause int

const (
	granted cause = iota
	overLimit
	groupFull
	noSample
	overQuota
	keptFree
	tooFewGPUs
	noInstance
	cpuDrained
	cpuFull
)

// decide grants r its GPUs if it can, and otherwise lets it hold what it may.
func (p *planner) decide(r *Request) decision {
	d := decision{request: r, limits: p.Limits.of(r.User)}
	if limit := d.limits.TimeFor(r.Need.Time); limit != r.Need.Time {
		d.request = new(*r)
		d.request.Need.Time = limit
	}
	switch {
	case d.limits.Check(r.Need) != nil: // the limit has changed since it was accepted
		d.cause = overLimit
	case r.GroupLimit > 0 && p.GroupRunning[r.Group]+p.started[r.Group] >= r.GroupLimit:
		d.cause = groupFull
	case r.Need.GPUs == 0:
		p.placeOnCPU(&d)
	case p.Snapshot == nil:
		d.cause = noSample
	case r.Need.MIG != "":
		p.placeOnInstance(&d)
	default:
		p.place(&d)
	}
	if d.cause == granted && r.GroupLimit > 0 {
		p.started[r.Group]++
	}
	return d
}

func (p *planner) placeOnCPU(d *decision) {
	user := d.request.User
	switch limit := p.Limits.MaxCPUJobs; {
	case p.CPUDrained != "":
		d.cause = cpuDrained
	case limit > 0 && p.CPUJobs[user]+p.onCPU[user] >= limit:
		d.cause = cpuFull
	default:
		p.onCPU[user]++
	}
}

func (p *planner) place(d *decision) {
	r, n := d.request, d.request.Need.GPUs
	d.fits = p.fits(r)
	free := p.freeByTier(d.fits)
	below := func(t tier) int { return min(n, count(free, func(f fit) bool { return f.tier < t })) }
	// Of the n cards: how many would be new to the user, newly leased, and not borrowed.
	toOwn, toLease, unheld := n-below(othersShared), n-below(borrowed), n-below(offered)
	spare, held := p.spare()
	if d.quota, d.owned = p.fullQuota(d.limits.QuotasFor(r.Need), float64(toOwn)); d.quota == nil && len(p.Bookings) > 0 {
		d.quota, d.owned = fullQuota(d.limits.QuotasFor(r.Need), p.ownedOrBooked, float64(toLease))
	}
	switch {
	case d.quota != nil:
		d.cause = overQuota
		p.holdOwn(d, toOwn)
	case len(free) < n:
		d.cause = tooFewGPUs
		p.hold(d, toLease-spare)
	case toLease > 0 && toLease > spare, unheld > 0 && unheld > spare-held:
		d.cause = keptFree
		p.hold(d, toLease-spare)
	default:
		d.gpus = p.choose(free, n)
		for i, c := range p.cards {
			if c.instance == nil && slices.Contains(d.gpus, c.Index) {
				p.cards[i], d.borrowed = c.granted(r, p.Now), d.borrowed || c.heldFor != nil
			}
		}
	}
}

// fullQuota returns the first quota that has no room for more GPUs, if there is one.
func (p *planner) fullQuota(quotas []model.Quota, more float64) (full *model.Quota, owned float64) {
	return fullQuota(quotas, p.owned, more)
}

func fullQuota(quotas []model.Quota, held func(user string) float64, more float64) (full *model.Quota, owned float64) {
	for i := range quotas {
		if owned := quotas[i].Held(held); more > 0 && quotas[i].Room(owned, more) < 1 {
			return &quotas[i], owned
		}
	}
	return nil, 0
}

func (p *planner) fits(r *Request) []fit {
	fits := make([]fit, 0, len(p.cards))
	for _, c := range p.cards {
		if !c.suits(&r.Need) {
			continue
		}
		when := Verdict{Now: true}
		if r.Need.When != "" {
			when = c.host.When(r.Need.When)[c.Index]
			when.Now = when.Now || c.emptied && when.OnceFree && !when.Windowed
		}
		fits = append(fits, fitOf(c, r, when))
	}
	p.barBooked(r, fits)
	return fits
}

// freeByTier returns the fits without a barrier, best first. Of shared cards
// the fullest is best, which leaves the most room for a large sharer.
func (p *planner) freeByTier(fits []fit) []fit {
	free := slices.DeleteFunc(slices.Clone(fits), func(f fit) bool { return f.barrier != none })
	slices.SortStableFunc(free, func(x, y fit) int {
		if x.tier == y.tier && x.joinable() {
			return cmp.Compare(x.room, y.room)
		}
		return cmp.Or(cmp.Compare(x.tier, y.tier), cmp.Compare(p.Limits.rank(x.Index), p.Limits.rank(y.Index)))
	})
	return free
}

// choose takes the best tiers whole, and from the next the closest cards.
func (p *planner) choose(free []fit, n int) []int {
	var taken, candidates []int
	for _, f := range free {
		switch last := free[n-1].tier; {
		case f.tier < last:
			taken = append(taken, f.Index)
		case f.tier == last:
			candidates = append(candidates, f.Index)
		}
	}
	return topologyOf(p.Snapshot.GPUs).complete(taken, candidates, n)
}

// spare returns how many more cards keep_free allows to be leased, and how many
// unleased ones are held.
func (p *planner) spare() (spare, held int) {
	for _, c := range p.cards {
		if c.instance == nil && !c.leased() && c.Unfit() == "" && c.booking == nil {
			spare++
			if c.heldFor != nil {
				held++
			}
		}
	}
	return spare - p.Limits.KeepFree, held
}

// owned counts a user's GPUs. A shared one counts once, and in full.
func (p *planner) owned(user string) float64 {
	owned := p.Elsewhere[user]
	for _, c := range p.cards {
		if c.ownedBy(user) {
			owned += c.size()
		}
	}
	return owned
}

// use is the standing by which users take turns.
func (p *planner) use(user string) float64 {
	return p.Usage[user] + advance*p.owned(user)
}

func count[T any](items []T, match func(T) bool) int {
	n := 0
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
