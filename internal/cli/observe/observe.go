// Package observe gives one-shot commands a snapshot: the watcher's where one
// runs, and else the driver's own.
package observe

import (
	"context"
	"errors"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Observer looks at this host or its fleet. It is not safe for concurrent use.
type Observer struct {
	Client api.Client
	// Driver is opened only if no watcher answers.
	Driver sampler.Source
	Locks  guard.Locks
	// Config stands in for the watcher's when there is none.
	Config func() *config.Config
}

// Snapshot returns this host as it is now. An error is the context's or a *model.Error.
func (o *Observer) Snapshot(ctx context.Context) (*sampler.Snapshot, error) {
	s, err := api.Snapshot.Call(ctx, o.Client, api.None{})
	if !model.Gone.Is(err) && !errors.Is(err, api.ErrSuspended) {
		return s, err
	}
	bounded, cancel := context.WithTimeout(ctx, model.OpenTimeout)
	defer cancel()
	if s, err = o.Driver.Sample(bounded); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, &model.Error{Kind: model.Unavailable, Message: err.Error()}
	}
	cfg := o.Config()
	s.Host, s.Leases = cfg.Host, []sampler.Lease{}
	cfg.Sampler.Apply(s)
	o.Locks.Reveal(s)
	return s, nil
}

// Hosts returns the whole fleet, or this host alone. A host with several watchers
// is in it once.
func (o *Observer) Hosts(ctx context.Context, fleet bool) ([]model.Host, error) {
	if !fleet {
		s, err := o.Snapshot(ctx)
		if err != nil {
			return nil, err
		}
		return []model.Host{{Name: s.Host, Snapshot: s}}, nil
	}
	hosts, err := api.Hosts.Call(ctx, o.Client, api.None{})
	return model.Machines(hosts), err
}
