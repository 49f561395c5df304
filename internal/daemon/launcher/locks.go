package launcher

import (
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/sampler"
	"golang.org/x/sys/unix"
)

// ownGPUs holds the UUIDs of each lease, from before its locks are taken until after
// they are closed. So a lock on any other GPU is someone else's.
type ownGPUs struct {
	mu      sync.Mutex
	byLease map[string][]string
}

func (o *ownGPUs) set(lease string, uuids []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byLease == nil {
		o.byLease = map[string][]string{}
	}
	if o.byLease[lease] = uuids; len(uuids) == 0 {
		delete(o.byLease, lease)
	}
}

// Reveal adds to a snapshot, which may be nil, the leases that show only as others' locks.
func (k *Launcher) Reveal(s *sampler.Snapshot) {
	if s == nil {
		return
	}
	k.own.mu.Lock()
	defer k.own.mu.Unlock()
	own, probed := slices.Concat(slices.Collect(maps.Values(k.own.byLease))...), *s
	probed.GPUs = slices.DeleteFunc(slices.Clone(s.GPUs), func(gpu sampler.GPU) bool { return slices.Contains(own, gpu.UUID) })
	for i := range probed.GPUs {
		gpu := &probed.GPUs[i]
		gpu.Instances = slices.DeleteFunc(slices.Clone(gpu.Instances), func(in sampler.Instance) bool { return slices.Contains(own, in.UUID) })
	}
	if len(probed.GPUs) > 0 {
		k.Locks.Reveal(&probed)
		s.Leases = probed.Leases
	}
}

// lock takes a draft's locks. Those of the reservations that it takes up are copied,
// so that nobody can slip in between.
func (k *Launcher) lock(l *lease, reservations []string) (err error) {
	reserved := guard.Held{}
	for _, id := range reservations {
		if r := k.leases[id]; r != nil {
			maps.Copy(reserved, r.locks)
		}
	}
	rest := slices.DeleteFunc(slices.Clone(l.UUIDs), func(uuid string) bool { return reserved[uuid] != nil })
	if l.locks, err = k.Locks.Take(rest, l.Shared, l.User.UID); err != nil {
		return err
	}
	for _, uuid := range l.UUIDs {
		if file := reserved[uuid]; file != nil {
			fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
			if err != nil {
				return err
			}
			l.locks[uuid] = os.NewFile(uintptr(fd), file.Name())
		}
	}
	return nil
}

func (l *lease) locked() bool { return len(l.locks) == len(l.UUIDs) }

// relock takes locks that have lapsed. That fails for as long as anyone has them,
// the lease's own processes too.
func (k *Launcher) relock(l *lease) {
	if l.locked() {
		k.Locks.Mend(l.locks, l.Shared, l.User.UID)
	} else if locks, err := k.Locks.Retake(l.ID, l.UUIDs, l.Shared, l.User.UID); err == nil {
		l.locks.Close()
		l.locks = locks
	}
}
