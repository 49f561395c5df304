package watcher

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A DrainRequest names GPUs by index; with none it means all.
type DrainRequest struct {
	GPUs          []int  `json:"gpus"`
	Reason        string `json:"reason"`
	ReleaseDriver bool   `json:"release_driver"`
}

// Drain keeps new work off GPUs, and returns which. If it releases the driver,
// that is done when it returns.
func (w *Watcher) Drain(ctx context.Context, c Caller, r DrainRequest) ([]int, error) {
	return w.editMarks(ctx, c, r.GPUs, func(m *model.Mark) {
		m.Drained = cmp.Or(r.Reason, m.Drained, "by "+c.Name)
		w.emit(event.Event{Type: event.GPUDrained, GPUs: []int{m.Index}, User: c.Name, Message: fmt.Sprintf("GPU %d is drained: %s", m.Index, m.Drained)})
		w.vitals.DriverReleased = w.vitals.DriverReleased || r.ReleaseDriver
	})
}

// Undrain takes GPUs back into service, also ones that an Xid made unhealthy. It
// returns a line for each that was out, with the reason that it has overruled.
func (w *Watcher) Undrain(ctx context.Context, c Caller, r DrainRequest) ([]string, error) {
	var lines []string
	_, err := w.editMarks(ctx, c, r.GPUs, func(m *model.Mark) {
		tell := func(typ event.Type, was string) {
			lines = append(lines, fmt.Sprintf("GPU %d is back in service; it was %s", m.Index, was))
			w.emit(event.Event{Type: typ, GPUs: []int{m.Index}, User: c.Name, Message: lines[len(lines)-1]})
		}
		if m.Drained != "" {
			tell(event.GPUUndrained, "drained: "+m.Drained)
		}
		if m.Fault != "" {
			w.sampling.reopen = true
			tell(event.GPURecovered, "unhealthy: "+m.Fault)
		}
		m.Drained, m.Fault, w.vitals.DriverReleased = "", "", false
	})
	if err != nil {
		return nil, err
	}
	return lines, nil
}

// editMarks edits the marks of these GPUs, and waits for a sample that shows it.
func (w *Watcher) editMarks(ctx context.Context, c Caller, indices []int, edit func(*model.Mark)) ([]int, error) {
	if err := cmp.Or(w.permit(c, administer("drain and undrain")), w.awaitGPUs(ctx)); err != nil {
		return nil, err
	}
	sampled := make(chan struct{})
	edited, err := write(ctx, w, c, func() (edited []int, err error) {
		marks, err := w.findMarks(indices)
		if err != nil {
			return nil, err
		}
		for _, m := range marks {
			edit(m)
			markTable.Put(w.change(), m.UUID, *m)
			edited = append(edited, m.Index)
		}
		w.saveVitals()
		w.sampling.askers = append(w.sampling.askers, func() { close(sampled) })
		w.reconsider()
		return slices.Compact(edited), nil
	})
	if err == nil {
		_, err = receive(ctx, w, sampled)
	}
	return edited, err
}

func (w *Watcher) findMarks(indices []int) ([]*model.Mark, error) {
	var marks []*model.Mark
	var all []int
	gpus := w.sampling.gpus()
	for _, m := range w.marks {
		if gpus != nil && !slices.ContainsFunc(gpus, func(g sampler.GPU) bool { return g.UUID == m.UUID }) {
			continue // a card that has been taken out
		}
		all = append(all, m.Index)
		if len(indices) == 0 || slices.Contains(indices, m.Index) {
			marks = append(marks, m)
		}
	}
	if len(all) == 0 {
		return nil, unavailablef("the watcher has seen no GPU yet; `gpuwatch status` says why")
	}
	slices.Sort(all)
	for _, index := range indices {
		if !slices.Contains(all, index) {
			return nil, refusef("there is no GPU %d; this host has %s", index, text.GPUs(all))
		}
	}
	slices.SortFunc(marks, func(a, b *model.Mark) int { return a.Index - b.Index })
	return marks, nil
}
