package web

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
	"github.com/gpuwatch/gpuwatch/rules"
)

// A moment is the part of the page that is live.
type moment struct {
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

// present makes moments. It is not safe for concurrent use.
type present struct {
	watcher *watcher.Watcher
	feed    feed
}

// look fails only if the watcher does not answer at all.
func (p *present) look(ctx context.Context) (moment, error) {
	o, err := p.watcher.Overview(ctx)
	if err != nil {
		return moment{}, err
	}
	m := moment{
		Time: time.Now(), Hosts: []host{newHost(o.Host, o.Snapshot, staleness(o))}, Rules: o.Rules,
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
	fleet, err := p.watcher.Hosts(ctx, watcher.Visitor(), watcher.None{})
	for _, h := range slices.DeleteFunc(watcher.Machines(fleet), func(h watcher.Host) bool { return h.Name == o.Host }) {
		m.Hosts = append(m.Hosts, newHost(h.Name, h.Snapshot, h.Problem))
	}
	return m, err
}

// staleness says why the snapshot does not tell of the present, if it does not.
func staleness(o watcher.Overview) string {
	if o.Fresh {
		return ""
	}
	return cmp.Or(o.SamplerError, "the driver does not answer")
}
