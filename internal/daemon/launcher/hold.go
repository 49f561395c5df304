package launcher

import (
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

func (k *Launcher) hold(e effect.Hold) {
	l := k.leases[e.Lease.ID]
	if l == nil || l.ready == nil || l.ready.ID != proc.ID(e.Lease.Supervisor) {
		return // it has ended or changed while it was committed
	}
	supervisor := l.ready
	l.Lease, l.ready, l.ordered = e.Lease, nil, true
	k.postNotice(l)
	// If this fails the supervisor is dead, and tend finds it so.
	_ = supervisor.Hold(runner.Hold{Holder: proc.ID(l.Holder), Until: l.Expires, StopHolder: l.StopsHolder, Grace: e.Grace}, l.locks.Files())
}

func (k *Launcher) postNotice(l *lease) {
	notice := guard.Notice{UID: l.User.UID, UUIDs: l.UUIDs, Shared: l.Shared, Holder: proc.ID(l.Holder), Until: l.Expires}
	if err := k.Locks.Post(l.ID, notice); err != nil {
		k.Log(fmt.Sprintf("other watchers see only the locks on %s, and no details of %s: %v", text.GPUs(l.GPUs), &l.Lease, err))
	}
}

func (k *Launcher) replace(e effect.Replace) {
	l := k.leases[e.Lease.ID]
	old := proc.ID(l.Supervisor)
	l.Lease, l.account = e.Lease, k.holdAccount(l)
	if l.ordered {
		k.postNotice(l)
		runner.Drop(old)
	}
	for uuid, file := range l.locks {
		if !slices.Contains(l.UUIDs, uuid) {
			_ = file.Close()
			delete(l.locks, uuid)
		}
	}
	k.own.set(l.ID, l.UUIDs)
	supervisor, err := k.readySupervisor(l)
	if err != nil {
		l.ordered = true // so that tend tries again
	}
	k.Post(core.Prepared{Lease: l.ID, Supervisor: supervisor, Failed: err})
}

func (k *Launcher) watch(e effect.Watch) {
	ctx := k.leases[e.Lease].ctx
	go func() {
		if proc.ID(e.Process).Wait(ctx) == nil {
			k.Post(core.Exited{Lease: e.Lease, Process: e.Process})
		}
	}()
}
