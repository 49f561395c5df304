package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	idleUtil = 5
	// unknownUser is charged with what is held by a process without a known owner, and
	// what is used where a log lists no processes.
	unknownUser = "(unknown)"
)

// A bucket holds the sums of one GPU within one hour of the local clock.
type bucket struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	Host string    `json:"host"`
	GPU  int       `json:"gpu"`
	Totals
	Users []userTotals `json:"users,omitempty"`
	// Instances divides the totals of a split card, by names such as "0 (1g.10gb)".
	Instances map[string]Totals `json:"instances,omitempty"`
	Simulated bool              `json:"simulated,omitempty"`
}

type userTotals struct {
	Name string `json:"name"`
	Totals
}

// hourStart differs from Truncate in zones such as India's.
func hourStart(t time.Time) time.Time {
	_, seconds := t.Local().Zone()
	offset := time.Duration(seconds) * time.Second
	return t.Add(offset).Truncate(time.Hour).Add(-offset)
}

// A meter turns one host's samples into buckets.
type meter struct {
	query Query
	emit  func(*bucket) // may keep a copy

	last       *sampler.Snapshot // waits for the next, which says how long it lasted
	start, end time.Time         // the hour of the buckets
	buckets    []bucket
	holders    []holder
}

func (m *meter) add(s *sampler.Snapshot) {
	m.countLast(s.Time)
	m.last = s
}

// countLast counts the last sample, given the time of the next, if there is one.
func (m *meter) countLast(next time.Time) {
	s := m.last
	if m.last = nil; s == nil {
		return
	}
	from, to := s.Time, next
	if spacing := min(s.Spacing, units.Day); to.Before(from) || to.Sub(from) > 3*spacing {
		to = from.Add(spacing)
	}
	if from.Before(m.query.Since) {
		from = m.query.Since
	}
	if until := m.query.Until; !until.IsZero() && to.After(until) {
		to = until
	}
	for from.Before(to) {
		if from.Before(m.start) || !from.Before(m.end) {
			m.flush()
			m.start = hourStart(from)
			m.end = m.start.Add(time.Hour)
		}
		stop := to
		if stop.After(m.end) {
			stop = m.end
		}
		m.count(s, from, stop)
		from = stop
	}
}

func (m *meter) flush() {
	for i := range m.buckets {
		m.emit(&m.buckets[i])
	}
	m.buckets = m.buckets[:0]
}

func (m *meter) count(s *sampler.Snapshot, from, to time.Time) {
	seconds := to.Sub(from).Seconds()
	for i := range s.GPUs {
		g := &s.GPUs[i]
		b := m.bucket(s.Host, g.Index, i)
		if b.From.IsZero() || from.Before(b.From) {
			b.From = from
		}
		if to.After(b.To) {
			b.To = to
		}
		b.Simulated = b.Simulated || s.Simulated
		if len(g.Instances) == 0 {
			m.charge(b, s, g, seconds)
		} else {
			m.chargeInstances(b, s, g, seconds)
		}
	}
}

// charge adds a time to a card and to the holders of g, and returns the totals of one second.
func (m *meter) charge(b *bucket, s *sampler.Snapshot, g *sampler.GPU, seconds float64) Totals {
	m.holders = holders(m.holders[:0], s, g)
	rate := rates(g, len(m.holders) > 0)
	if len(m.holders) == 0 && rate.Held.Known == 0 && rate.Observed > 0 {
		m.holders = append(m.holders, holder{user: unknownUser, share: 1})
	}
	b.add(&rate, seconds)
	for _, h := range m.holders {
		b.user(h.user).add(&rate, seconds*h.share)
	}
	return rate
}

// chargeInstances counts each as its share of the card. Nobody holds what they leave of it.
func (m *meter) chargeInstances(b *bucket, s *sampler.Snapshot, card *sampler.GPU, seconds float64) {
	rest := 1.0
	for _, view := range mig.ViewsOf(s, card) {
		share := min(max(view.Fraction, 0), rest)
		view.GPU().MemoryUsed = card.MemoryUsed // so that the shares add up to it
		rate := m.charge(b, view.Snapshot, view.GPU(), seconds*share)
		var part Totals
		part.add(&rate, seconds*share)
		addTo(&b.Instances, fmt.Sprintf("%d (%s)", view.Index, view.Profile), &part)
		rest -= share
	}
	rate := rates(card, false)
	b.add(&rate, seconds*rest)
}

// bucket finds a GPU's bucket, which is nearly always at its position.
func (m *meter) bucket(host string, index, position int) *bucket {
	for n := range m.buckets {
		if b := &m.buckets[(position+n)%len(m.buckets)]; b.GPU == index && b.Host == host {
			return b
		}
	}
	m.buckets = append(m.buckets, bucket{Host: host, GPU: index})
	return &m.buckets[len(m.buckets)-1]
}

func (b *bucket) user(name string) *Totals {
	for i := range b.Users {
		if b.Users[i].Name == name {
			return &b.Users[i].Totals
		}
	}
	b.Users = append(b.Users, userTotals{Name: name})
	return &b.Users[len(b.Users)-1].Totals
}

// rates returns the totals of one second.
func rates(g *sampler.GPU, held bool) Totals {
	if g.Error != "" && !held {
		return Totals{}
	}
	util, hasUtil := g.Util.Get()
	heldKnown := held || g.Processes != nil
	return Totals{
		Observed: 1,
		Held:     amount(one(held), heldKnown),
		Used:     amount(util/100, hasUtil),
		Idle:     amount(one(held && util < idleUtil), heldKnown && hasUtil),
		Free:     amount(one(!held && g.Unfit() == ""), heldKnown),
		Energy:   amount(g.Power.Get()),
		Memory:   amount(g.MemoryUsed.Get()),
	}
}

func amount(rate float64, known bool) Amount {
	if !known {
		return Amount{}
	}
	return Amount{Sum: rate, Known: 1}
}

func one(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// A holder is a user with a share of a GPU.
type holder struct {
	user  string
	share float64
}

// holders appends those who have a lease or a compute process on g. They split
// it by memory, or evenly where that is unknown or nothing.
func holders(list []holder, s *sampler.Snapshot, g *sampler.GPU) []holder {
	total, measured := 0.0, true
	charge := func(user sampler.Text, memory float64) {
		name := cmp.Or(string(user), unknownUser)
		i := slices.IndexFunc(list, func(h holder) bool { return h.user == name })
		if i < 0 {
			i, list = len(list), append(list, holder{user: name})
		}
		list[i].share += memory
		total += memory
	}
	for i := range s.Leases {
		if slices.Contains(s.Leases[i].GPUs, g.Index) {
			charge(s.Leases[i].User, 0)
		}
	}
	for i := range g.Processes {
		if p := &g.Processes[i]; p.Occupies() {
			memory, known := p.Memory.Get()
			measured = measured && known
			charge(owner(s, p), max(memory, 0))
		}
	}
	for i := range list {
		if measured && total > 0 {
			list[i].share /= total
		} else {
			list[i].share = 1 / float64(len(list))
		}
	}
	return list
}

// owner prefers the user of a process's lease: in a container it may run as root.
func owner(s *sampler.Snapshot, p *sampler.Process) sampler.Text {
	for i := range s.Leases {
		if l := &s.Leases[i]; p.Lease != "" && l.ID == p.Lease {
			return cmp.Or(l.User, p.User)
		}
	}
	return p.User
}
