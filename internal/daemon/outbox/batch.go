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

// A batch is items that go out as one message, oldest first.
type batch struct {
	items []model.Delivery
	// Parcels with one kind may be folded together. The empty kind never is.
	kind string
}

// kindDigest is summed up in prose. Of any other kind, the latest item
// supersedes the rest.
const kindDigest = "digest"

func newBatch(item model.Delivery, program bool) batch {
	b := batch{items: []model.Delivery{item}}
	switch e := item.Message.Event; {
	case item.Requested && e.Type == event.RuleRepeated:
		b.kind = "reminder " + subjectOf(e)
	case item.Requested:
	case !program:
		b.kind = kindDigest
	case item.State:
		b.kind = "state " + subjectOf(e)
	}
	return b
}

// subjectOf names a rule together with what it fired for.
func subjectOf(e event.Event) string {
	var pids []int
	for _, b := range e.Processes {
		pids = append(pids, b.PID)
	}
	return fmt.Sprintf("%q %q %v %d %q %v", e.Rule, e.Host, e.GPUs, e.Job, e.Lease, pids)
}

func (b batch) last() model.Delivery { return b.items[len(b.items)-1] }

func (b batch) late(now time.Time) bool { return now.Sub(b.last().Created) >= lateAfter }

// end gives every item its final result.
func (b batch) end(err error) []Result {
	status := Delivered
	if err != nil {
		status = Failed
	}
	results := make([]Result, len(b.items))
	for i, item := range b.items {
		results[i] = Result{Item: item, Status: status, Err: err}
	}
	return results
}

// delay notes a failed try in the items, and returns those that it changed.
func (b batch) delay(failure notify.SendError) []Result {
	var results []Result
	for i := range b.items {
		if item := &b.items[i]; !item.Tried || len(failure.Reached) > 0 {
			item.Tried, item.Message.Reached = true, slices.Concat(item.Message.Reached, failure.Reached)
			results = append(results, Result{Item: *item, Status: Delayed, Err: failure.Err})
		}
	}
	return results
}

// fold joins the batches of each kind that has more than a few items. The
// joint batch takes the place of the last, which keeps states in order.
func fold(batches []batch) []batch {
	type group struct {
		size, last int
		items      []model.Delivery
	}
	groups := map[string]group{}
	for i, b := range batches {
		if b.kind != "" {
			groups[b.kind] = group{size: groups[b.kind].size + len(b.items), last: i}
		}
	}
	folded := batches[:0]
	for i, b := range batches {
		if g := groups[b.kind]; g.size > few {
			g.items = append(g.items, b.items...)
			if groups[b.kind] = g; i < g.last {
				continue
			}
			b.items = g.items
			slices.SortStableFunc(b.items, func(x, y model.Delivery) int { return x.Created.Compare(y.Created) })
		}
		folded = append(folded, b)
	}
	clear(batches[len(folded):])
	return folded
}

// message words the batch as it is to be sent now.
func (b batch) message(now time.Time) notify.Message {
	m := b.last().Message
	if len(b.items) > 1 && b.kind == kindDigest {
		m = digest(b.items)
	}
	m.ID, m.Folded = b.last().ID, len(b.items)-1
	if b.late(now) {
		age := fmt.Sprintf("(late, from %s ago) ", units.FormatDuration(now.Sub(b.last().Created)))
		if m.Text = age + m.Text; m.Brief != "" {
			m.Brief = age + m.Brief
		}
	}
	return m
}
