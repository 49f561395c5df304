package watcher

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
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
func (w *Watcher) mark(gpu *sampler.GPU, now time.Time) {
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
	w.markHealth(gpu, m)

	if gpu.Processes != nil {
		m.Occupied = slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool { return p.Outsider() })
	}
	// One that has just left was there until now, for all that is known.
	if m.Occupied || before.Occupied {
		m.LastOutsider = now
	}
	gpu.Fault, gpu.Drained, gpu.LastOutsider = m.Fault, m.Drained, m.LastOutsider

	before.LastOutsider = m.LastOutsider // which alone is no reason to write
	if before != *m {
		markTable.Put(w.lazily(), m.UUID, *m)
	}
}

func (w *Watcher) markHealth(gpu *sampler.GPU, m *model.Mark) {
	tell := func(typ event.Type, format string, args ...any) {
		message := fmt.Sprintf("GPU %d (%s) ", gpu.Index, cmp.Or(gpu.Name, gpu.UUID)) + fmt.Sprintf(format, args...)
		w.emit(event.Event{Type: typ, GPUs: []int{gpu.Index}, Message: message})
	}
	// The source forgets a fault when it opens the driver again; the mark does not.
	if gpu.Fault != "" && (len(gpu.Xids) > 0 || !w.sampling.reopen) {
		m.Fault, m.FaultBoot = gpu.Fault, proc.Boot()
	}
	for _, xid := range gpu.Xids {
		if gpu.Fault == "" {
			tell(event.GPUXid, "reported Xid %d, which is a program's fault", xid)
		} else {
			tell(event.GPUXid, "reported Xid %d, and takes no new work until `gpuwatch undrain --gpu-ids %d`", xid, gpu.Index)
		}
	}
	switch lost := gpu.Error != ""; {
	case lost && !m.Lost:
		tell(event.GPULost, "cannot be read: %s", gpu.Error)
	case m.Lost && !lost:
		tell(event.GPURecovered, "can be read again")
	}
	m.Lost = gpu.Error != ""
}
