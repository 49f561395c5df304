package watcher

import (
	"context"
	"maps"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Overview is the watcher at one moment, for the dashboard and the metrics.
// It holds nothing that a Visitor may not see.
type Overview struct {
	Host string
	// Snapshot is the latest, or nil if there has been none. Unless Fresh, its
	// readings tell of the past.
	Snapshot *sampler.Snapshot
	Fresh    bool
	// SamplerError and StoreError say what is wrong, if anything.
	SamplerError, StoreError string
	Samples, SampleFailures  int64
	SampleTook               time.Duration
	// Jobs counts those that are kept.
	Jobs       map[model.State]int
	Rules      []rules.Status
	Deliveries map[string]Deliveries
	// Guards tells, by its key in the config, whether each works.
	Guards  map[string]bool
	InFleet bool
}

// Overview takes no new sample.
func (w *Watcher) Overview(ctx context.Context) (Overview, error) {
	return read(ctx, w, Visitor(), func() (Overview, error) {
		s := &w.sampling
		o := Overview{
			Host: w.host, Snapshot: w.current(s.latest), Fresh: w.fresh() != nil,
			Samples: s.count, SampleFailures: s.fails, SampleTook: s.took,
			Jobs: maps.Clone(w.jobs.counts), Rules: w.engine.Status(), Deliveries: map[string]Deliveries{}, InFleet: w.fleet != nil,
		}
		for name := range w.cfg.Notifiers {
			o.Deliveries[name] = w.deliveries[name]
		}
		o.Guards = map[string]bool{}
		for _, post := range w.guards.posts {
			o.Guards[post.key] = !post.failing && !post.cutOff
		}
		if s.failure != nil {
			o.SamplerError = s.failure.Error()
		}
		if w.pending.failure != nil {
			o.StoreError = w.pending.failure.Error()
		}
		return o, nil
	})
}
