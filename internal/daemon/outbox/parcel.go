package outbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/notify"
)

// lateAfter is the age from which a message says how old it is.
const lateAfter = time.Minute

// A parcel is items that go out as one message, oldest first.
type parcel struct {
	items []model.Delivery
	// Parcels with one kind may be folded together. The empty kind never is.
	kind string
}

// kindDigest is summed up in prose. Of any other kind, the latest item
// supersedes the rest.
const kindDigest = "digest"

func wrap(item model.Delivery, program bool) parcel {
	p := parcel{items: []model.Delivery{item}}
	switch e := item.Message.Event; {
	case item.Requested && e.Type == event.RuleRepeated:
		p.kind = "reminder " + subjectOf(e)
	case item.Requested:
	case !program:
		p.kind = kindDigest
	case item.State:
		p.kind = "state " + subjectOf(e)
	}
	return p
}

// subjectOf names a rule together with what it fired for.
func subjectOf(e event.Event) string {
	var pids []int
	for _, p := range e.Processes {
		pids = append(pids, p.PID)
	}
	return fmt.Sprintf("%q %q %v %d %q %v", e.Rule, e.Host, e.GPUs, e.Job, e.Lease, pids)
}

func (p parcel) last() model.Delivery { return p.items[len(p.items)-1] }

func (p parcel) late(now time.Time) bool { return now.Sub(p.last().Created) >= lateAfter }

// end gives every item its final result.
func (p parcel) end(err error) []Result {
	status := Delivered
	if err != nil {
		status = Failed
	}
	results := make([]Result, len(p.items))
	for i, item := range p.items {
		results[i] = Result{Item: item, Status: status, Err: err}
	}
	return results
}

// delay notes a failed try in the items, and returns those that it changed.
func (p parcel) delay(failure notify.SendError) []Result {
	var results []Result
	for i := range p.items {
		if item := &p.items[i]; !item.Tried || len(failure.Reached) > 0 {
			item.Tried, item.Message.Reached = true, slices.Concat(item.Message.Reached, failure.Reached)
			results = append(results, Result{Item: *item, Status: Delayed, Err: failure.Err})
		}
	}
	return results
}

// fold joins the parcels of each kind that has more than a few items. The
// joint parcel takes the place of the last, which keeps states in order.
func fold(parcels []parcel) []parcel {
	type group struct {
		size, last int
		items      []model.Delivery
	}
	groups := map[string]group{}
	for i, p := range parcels {
		if p.kind != "" {
			groups[p.kind] = group{size: groups[p.kind].size + len(p.items), last: i}
		}
	}
	folded := parcels[:0]
	for i, p := range parcels {
		if g := groups[p.kind]; g.size > few {
			g.items = append(g.items, p.items...)
			if groups[p.kind] = g; i < g.last {
				continue
			}
			p.items = g.items
			slices.SortStableFunc(p.items, func(a, b model.Delivery) int { return a.Created.Compare(b.Created) })
		}
		folded = append(folded, p)
	}
	clear(parcels[len(folded):])
	return folded
}

// message words the parcel as it is to be sent now.
func (p parcel) message(now time.Time) notify.Message {
	m := p.last().Message
	if len(p.items) > 1 && p.kind == kindDigest {
		m = digest(p.items)
	}
	m.ID, m.Folded = p.last().ID, len(p.items)-1
	if p.late(now) {
		age := fmt.Sprintf("(late, from %s ago) ", units.FormatDuration(now.Sub(p.last().Created)))
		if m.Text = age + m.Text; m.Brief != "" {
			m.Brief = age + m.Brief
		}
	}
	return m
}
