package watcher

import (
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// claim drafts a lease and takes it through every guard: the kernel's locks at
// once, the others off the loop. done gets the draft, or why there is none.
func (w *Watcher) claim(terms model.Lease, group int64, done func(*lease, error)) {
	l := &lease{Lease: terms, draft: true, group: group}
	l.Since = time.Now()
	if l.ID == "" {
		l.ID = event.NewID()
	}
	for _, index := range l.GPUs {
		gpu := w.gpu(index)
		l.UUIDs = append(l.UUIDs, gpu.UUID)
		for _, p := range gpu.Processes {
			l.Beside = append(l.Beside, p.PID)
		}
	}
	if err := w.lock(l); err != nil {
		done(nil, fmt.Errorf("%s: %w", text.GPUs(l.GPUs), err))
		return
	}
	w.leases[l.ID] = l
	w.askGuards(l, func(err error) {
		if err != nil {
			w.discard(l)
			l = nil
		}
		done(l, err)
	})
}

// gpu returns one of the latest snapshot, or nil.
func (w *Watcher) gpu(index int) *sampler.GPU {
	gpus := w.sampling.gpus()
	if i := slices.IndexFunc(gpus, func(g sampler.GPU) bool { return g.Index == index }); i >= 0 {
		return &gpus[i]
	}
	return nil
}

// lock takes a draft's locks. Those of the user's own reservations are copied,
// so that nobody can slip in between.
func (w *Watcher) lock(l *lease) (err error) {
	reserved := guard.Held{}
	for _, r := range w.leases {
		if r.Reserved && !r.draft && r.User.Name == l.User.Name {
			for uuid, file := range r.locks {
				reserved[uuid] = file
			}
		}
	}
	rest := slices.DeleteFunc(slices.Clone(l.UUIDs), func(uuid string) bool { return reserved[uuid] != nil })
	l.Shared = l.Shared && len(rest) == len(l.UUIDs) // a lock is never converted
	if l.locks, err = w.options.Locks.Take(rest, l.Shared, l.User.UID); err != nil {
		return err
	}
	for _, uuid := range l.UUIDs {
		if file := reserved[uuid]; file != nil {
			fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
			if err != nil {
				l.locks.Close()
				return err
			}
			l.locks[uuid] = os.NewFile(uintptr(fd), file.Name())
		}
	}
	return nil
}
