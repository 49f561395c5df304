package wait

import (
	"errors"
	"os"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// Lock takes n of a find's GPUs, for as long as this process lives and whatever
// program it becomes. It returns nil if too few can be had now. supervisor starts
// a process that calls runner.Supervise.
func (f Find) Lock(n int, locks guard.Locks, supervisor []string) (*model.Grant, error) {
	uuids := map[int]string{}
	for _, gpu := range f.Snapshot.GPUs {
		if gpu.Unfit() == "" && !f.Snapshot.Leased(gpu.Index) {
			uuids[gpu.Index] = gpu.UUID
		}
	}
	f.GPUs = slices.DeleteFunc(slices.Clone(f.GPUs), func(index int) bool { return uuids[index] == "" })
	grant := &model.Grant{GPUs: f.Closest(n).GPUs, ByUUID: jobenv.IndicesMislead(f.Snapshot.GPUs)}
	if len(grant.GPUs) < n {
		return nil, nil
	}
	for _, index := range grant.GPUs {
		grant.UUIDs = append(grant.UUIDs, uuids[index])
	}
	held, err := locks.Take(grant.UUIDs, false, os.Geteuid())
	if errors.Is(err, guard.ErrHeld) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer held.Close()
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return nil, err
	}
	return grant, errors.Join(
		locks.Post(event.NewID(), guard.Notice{UID: os.Geteuid(), UUIDs: grant.UUIDs, Holder: self}),
		runner.HoldForSelf(supervisor, held.Files()))
}
