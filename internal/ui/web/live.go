package web

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/rules"
)

// A liveState is the part of the page that shows the present.
type liveState struct {
	Time time.Time `json:"time"`
	// Hosts begins with the watcher's own, which all the rest is about.
	Hosts    []host         `json:"hosts"`
	Problems []string       `json:"problems,omitempty"`
	Running  int            `json:"running"`
	Waiting  int            `json:"waiting"`
	Queue    queue          `json:"queue"`
	Rules    []rules.Status `json:"rules,omitempty"`
	Events   []notice       `json:"events,omitempty"`
}

// A liveReader reads the liveState. It is not safe for concurrent use.
type liveReader struct {
	watcher Watcher
	feed    feed
}

// read fails only if the watcher does not answer at all.
func (p *liveReader) read(ctx context.Context) (liveState, error) {
	o, err := p.watcher.Overview(ctx)
	if err != nil {
		return liveState{}, err
	}
	m := liveState{
		Time: time.Now(), Hosts: []host{newHost(o.Host, o.Snapshot, staleReason(o))}, Rules: o.Rules,
		Running: o.Jobs[model.Running], Waiting: o.Jobs[model.Queued] + o.Jobs[model.Paused],
	}
	if o.StoreError != "" {
		m.Problems = append(m.Problems, "The state cannot be saved: "+o.StoreError)
	}
	if m.Events, err = p.feed.latest(ctx, p.watcher); err != nil {
		return m, err
	}
	if m.Queue, err = readQueue(ctx, p.watcher, m.Running+m.Waiting); err != nil {
		m.Problems = append(m.Problems, "The queue is not known until the driver answers.")
	}
	if !o.InFleet {
		return m, nil
	}
	fleet, err := api.Hosts.Call(ctx, p.watcher.Client, api.None{})
	for _, h := range slices.DeleteFunc(model.Machines(fleet), func(h model.Host) bool { return h.Name == o.Host }) {
		m.Hosts = append(m.Hosts, newHost(h.Name, h.Snapshot, h.Problem))
	}
	return m, err
}

// staleReason says why the snapshot is out of date, or nothing if it is fresh.
func staleReason(o model.Overview) string {
	if o.Fresh {
		return ""
	}
	return cmp.Or(o.SamplerError, "the driver does not answer")
}
