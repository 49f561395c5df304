package daemon

import (
	"cmp"
	"context"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// acquire waits its turn for GPUs.
func (w *Watcher) acquire(ctx context.Context, c model.Caller, r model.AcquireRequest) (model.Grant, error) {
	holder := proc.ID(r.Holder)
	if err := cmp.Or(r.Check(), checkHolder(c, holder), w.awaitGPUs(ctx)); err != nil {
		return model.Grant{}, err
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if holder.PID != 0 {
		go func() {
			if holder.Wait(waiting) == nil {
				giveUp(model.Refused.Errorf("PID %d has already exited, so it cannot have a lease", holder.PID))
			}
		}()
	}
	input := core.Acquire{Request: r, Locked: w.launcher.Locked(r.Lease)}
	reply, err := w.request(waiting, c, func(from core.From) core.Input { input.From = from; return input })
	if err == nil {
		w.launcher.Flush()
		err = ctx.Err()
	}
	// After a restart of the watcher, the command asks again.
	if err != nil && waiting.Err() != nil && w.ctx.Err() == nil {
		w.inputs.Put(core.Withdraw{From: input.From, Lease: r.Lease})
	}
	return reply.Grant, err
}

func (w *Watcher) reserve(ctx context.Context, c model.Caller, r model.ReserveRequest) (model.Grant, error) {
	if r.GPUs < 1 {
		return model.Grant{}, model.Invalid.Errorf("a reservation needs at least 1 GPU")
	}
	return w.acquire(ctx, c, r.Acquire())
}

// answerWarning goes by a fresh sample, so that a program that is back at work is not stopped.
func (w *Watcher) answerWarning(ctx context.Context, c model.Caller, a model.WarningAnswer) (api.None, error) {
	if err := w.awaitSample(ctx); err != nil && a.Release {
		return api.None{}, err
	}
	_, err := w.request(ctx, c, func(from core.From) core.Input { return core.AnswerWarning{From: from, Answer: a} })
	w.awaitLeases(ctx)
	return api.None{}, err
}

func checkHolder(c model.Caller, holder proc.ID) error {
	if holder.PID == 0 {
		return nil
	}
	if !holder.Visible() {
		return model.Refused.Errorf("the watcher is in another PID namespace, and could not tell when PID %d exits; use --ttl", holder.PID)
	}
	switch uid, err := proc.UID(holder.PID); {
	case err != nil || !holder.Alive():
		return model.Refused.Errorf("there is no process with PID %d", holder.PID)
	case uid != c.UID && c.UID != 0:
		return model.Refused.Errorf("PID %d is %s's, and a lease can belong only to a process of your own; use --pid or --ttl", holder.PID, proc.UserName(uid))
	}
	return nil
}

func (w *Watcher) release(ctx context.Context, c model.Caller, r model.LeaseRequest) ([]int, error) {
	reply, err := w.request(ctx, c, func(from core.From) core.Input { return core.Release{From: from, Request: r} })
	w.awaitLeases(ctx)
	return reply.GPUs, err
}

func (w *Watcher) renew(ctx context.Context, c model.Caller, r model.LeaseRequest) ([]sampler.Lease, error) {
	reply, err := w.request(ctx, c, func(from core.From) core.Input { return core.Renew{From: from, Request: r} })
	w.awaitLeases(ctx)
	return reply.Leases, err
}

// leases returns all that are on this host, other watchers' too.
func (w *Watcher) leases(ctx context.Context, c model.Caller, _ api.None) ([]sampler.Lease, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return nil, err
	}
	s, err := read(ctx, w, c, func(s *core.State) (*sampler.Snapshot, error) {
		latest, _ := s.Snapshot()
		return cmp.Or(latest, &sampler.Snapshot{Leases: s.Leases()}), nil
	})
	if err != nil {
		return nil, err
	}
	w.launcher.Reveal(s)
	return s.Leases, nil
}
