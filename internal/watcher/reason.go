package watcher

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
)

// An explainer says why requests wait, as of one moment.
type explainer struct {
	*placement.Explanation
	w *Watcher
	// parents remembers a batch's reason, which can take a long list to find.
	parents map[*batch]string
}

func (w *Watcher) explainer() *explainer {
	return &explainer{w.queue.Explain(w.placementHost()), w, map[*batch]string{}}
}

func (x *explainer) reason(id int64) string {
	w := x.w
	r, j := w.requests[id], w.jobs.byID[id]
	switch {
	case j != nil && j.batch.unmet > 0:
		return x.waitsFor(j.batch)
	case w.unsaved() != "":
		return w.unsaved()
	case w.fleet.withheld(j) != "" && (r == nil || !r.granted):
		return w.fleet.withheld(j)
	case r == nil && j != nil && j.batch.Offer.Host != model.AnyHost:
		return fmt.Sprintf("offered to %s; `gpuwatch why %d` asks it", j.batch.Offer.Host, id)
	case r == nil:
		return "offered to the fleet"
	case r.Need.GPUs > 0 && w.sampling.failure != nil:
		return "cannot read the GPUs: " + w.sampling.failure.Error()
	}
	reason := cmp.Or(x.Reason(id), starting)
	if reason == starting && r.setback != "" {
		return r.setback
	}
	if j != nil && j.batch.Offer != nil && reason != starting {
		return "offered to the fleet; here: " + reason
	}
	return reason
}

// unsaved is the reason of every job while commits fail.
func (w *Watcher) unsaved() string {
	if w.pending.failure == nil {
		return ""
	}
	return "the state cannot be saved: " + w.pending.failure.Error()
}

// starting is placement's word for a request that it grants.
const starting = "starting"

func (x *explainer) waitsFor(b *batch) string {
	if x.parents[b] == "" {
		first := slices.IndexFunc(b.After, func(id int64) bool {
			parent := x.w.jobs.byID[id]
			return parent != nil && parent.State != model.Succeeded
		})
		x.parents[b] = fmt.Sprintf("waits for job %d", b.After[first])
		if b.unmet > 1 {
			x.parents[b] += fmt.Sprintf(" and %d more", b.unmet-1)
		}
	}
	return x.parents[b]
}
