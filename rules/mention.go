package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A mention is all that a message says of one subject. It is stored.
type mention struct {
	Match
	Label     string          `json:"label"`
	Detail    string          `json:"detail,omitempty"`
	Gist      gist            `json:"gist,omitzero"`
	Job       int64           `json:"job,omitempty"`
	Cards     []event.Card    `json:"cards,omitempty"`
	Processes []event.Process `json:"processes,omitempty"`
}

func (r *runner) mention(row *row, since time.Time) mention {
	m := mention{Match: row.match(since), Label: row.label(), Gist: r.gist(row)}
	details := row.details()
	for _, o := range r.expr.operands {
		if o.window == nil && o.field.label != "" && row.load(o) != nil {
			details = append(details, o.name+" "+row.value(o).format(o.kind))
		}
	}
	m.Detail = strings.Join(details, ", ")
	if l := row.holder(); l != nil {
		m.Job = jobOf(l)
	}
	for _, index := range m.GPUs {
		g := gpuAt(row.snapshot, index)
		if g == nil {
			continue
		}
		m.Cards = append(m.Cards, event.Card{Index: index, UUID: g.UUID, Name: g.Name,
			Util: pointer(g.Util), MemoryFree: pointer(g.MemoryFree), MemoryTotal: pointer(g.MemoryTotal), Temp: pointer(g.Temp)})
		for i := range g.Processes {
			if p := &g.Processes[i]; row.concerns(p) {
				m.Processes = append(m.Processes, event.Process{PID: p.PID, User: string(p.User), Command: string(p.Command), GPU: index, Memory: pointer(p.Memory)})
			}
		}
	}
	return m
}

// restated returns earlier mentions without their readings, which are stale.
func restated(earlier []mention, detail string) []mention {
	about := slices.Clone(earlier)
	for i := range about {
		about[i].Detail, about[i].Cards = detail, nil
	}
	return about
}

// departed is restated for subjects that are no longer in c.
func departed(earlier []mention, c *census) []mention {
	about := restated(earlier, "gone")
	for i, m := range about {
		about[i].Gist = gist{State: gistGone}
		if slices.ContainsFunc(c.rows[Process], func(r *row) bool { return r.process.PID == m.PID && r.process.StartTicks == m.StartTicks }) {
			about[i].Gist.State = gistMoved
		}
	}
	return about
}

func pointer(r sampler.Reading) *float64 {
	if n, ok := r.Get(); ok {
		return &n
	}
	return nil
}

func (r *row) match(since time.Time) Match {
	m := Match{Key: r.key, Since: since}
	if l := r.holder(); l != nil {
		m.Lease, m.User = l.ID, string(l.User)
	}
	switch {
	case r.lease != nil:
		m.GPUs = slices.Clone(r.lease.GPUs)
	case r.process != nil:
		m.GPUs, m.PID, m.StartTicks = []int{r.gpu.Index}, r.process.PID, r.process.StartTicks
		m.User, m.Lease = string(r.process.User), r.process.Lease
	case r.gpu != nil:
		m.GPUs, m.User = []int{r.gpu.Index}, cmp.Or(m.User, mainUser(r.gpu))
	}
	for _, index := range m.GPUs {
		if g := gpuAt(r.snapshot, index); g != nil {
			m.UUIDs = append(m.UUIDs, g.UUID)
		}
	}
	return m
}

// holder returns the lease that the subject is, belongs to or is held by.
func (s *source) holder() *sampler.Lease {
	if s.gpu == nil {
		return s.lease
	}
	for i := range s.snapshot.Leases {
		l := &s.snapshot.Leases[i]
		if s.process != nil && s.process.Lease == l.ID || s.process == nil && slices.Contains(l.GPUs, s.gpu.Index) {
			return l
		}
	}
	return nil
}

// mainUser returns the owner of the largest process that occupies g.
func mainUser(g *sampler.GPU) (user string) {
	most := -1.0
	for i := range g.Processes {
		p := &g.Processes[i]
		if mib, _ := p.Memory.Get(); p.Occupies() && !p.Server && mib > most {
			user, most = string(p.User), mib
		}
	}
	return user
}

// concerns reports whether a message about the subject names p, which is on
// one of its GPUs.
func (s *source) concerns(p *sampler.Process) bool {
	switch {
	case s.process != nil:
		return p == s.process
	case s.lease != nil:
		return p.Lease == s.lease.ID
	}
	return p.Occupies()
}

func (s *source) label() string {
	switch {
	case s.process != nil:
		who := fmt.Sprintf("PID %d", s.process.PID)
		if s.process.User != "" {
			who += ", " + string(s.process.User)
		}
		return text.Line(fmt.Sprintf("%s (%s) on GPU %d", cmp.Or(s.process.Command, "a process"), who, s.gpu.Index))
	case s.gpu != nil:
		return text.GPUs([]int{s.gpu.Index})
	case s.lease != nil:
		return text.Line(fmt.Sprintf("%s's lease on %s", cmp.Or(s.lease.User, "someone"), text.GPUs(s.lease.GPUs)))
	}
	return "the host"
}

// details returns what is worth saying of the subject, whatever the rule.
func (s *source) details() (details []string) {
	note := func(format string, v value, k kind) {
		if v.lack == "" {
			details = append(details, fmt.Sprintf(format, v.format(k)))
		}
	}
	switch {
	case s.process != nil:
		note("holds %s", reading(s.process.Memory, noProcessMemory), kindSize)
		note("started %s ago", s.since(s.process.Started), kindDuration)
	case s.gpu != nil && s.gpu.Unfit() != "":
		details = append(details, text.Line(s.gpu.Unfit()))
	case s.gpu != nil:
		note("%s free", memory(s.gpu, s.gpu.MemoryFree), kindSize)
	case s.lease != nil:
		note("held for %s", s.since(s.lease.Since), kindDuration)
		note("util %s", s.leaseUtil(), kindPercent)
	}
	return details
}
