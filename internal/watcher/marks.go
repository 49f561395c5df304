package watcher

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func (w *Watcher) loadMark(m *model.Mark) {
	if m.FaultBoot != proc.Boot() {
		m.Fault = ""
	}
	w.marks[m.UUID] = m
}

// nameless stands in for the UUID of a GPU that has never told it.
func nameless(index int) string { return fmt.Sprintf("unknown-%d", index) }

// mark tells what is new about a GPU, and adds to it what is remembered.
func (w *Watcher) mark(gpu *sampler.GPU, s, previous *sampler.Snapshot) {
	m := w.marks[gpu.UUID]
	if m == nil {
		// It may be a card that was lost when it was first seen.
		m = cmp.Or(w.marks[nameless(gpu.Index)], &model.Mark{})
		delete(w.marks, nameless(gpu.Index))
		markTable.Delete(w.lazily(), nameless(gpu.Index))
		w.marks[gpu.UUID] = m
	}
	before := *m
	m.UUID, m.Index = gpu.UUID, gpu.Index
	for _, e := range m.CheckHealth(gpu, proc.Boot(), previous, s) {
		w.emit(e)
	}

	if gpu.Processes != nil {
		m.Occupied = slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool { return p.Outsider() })
	}
	// One that has just left was there until now, for all that is known.
	if m.Occupied || before.Occupied {
		m.LastOutsider = s.Time
	}
	gpu.Drained, gpu.LastOutsider = m.Drained, m.LastOutsider

	before.LastOutsider = m.LastOutsider // which alone is no reason to write
	if before != *m {
		markTable.Put(w.lazily(), m.UUID, *m)
	}
}
