package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/bidding"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A hostList is the fleet's watchers by host, at one time. It is never changed.
type hostList struct {
	hosts []model.Host
	taken time.Time
	// cutOff is set if Redis could not be read, and the hosts are those remembered.
	cutOff bool
}

// hosts lists the fleet's watchers by host. While Redis is away it lists those that
// it remembers, as stale.
func (w *Watcher) hosts(ctx context.Context, c model.Caller, _ api.None) ([]model.Host, error) {
	if w.fleet == nil {
		return nil, model.ErrNoFleet
	}
	if err := w.awaitGPUs(ctx); err != nil {
		return nil, err
	}
	// The loop publishes this host's own state before it answers.
	if _, err := read(ctx, w, c, func(*core.State) (api.None, error) { return api.None{}, nil }); err != nil {
		return nil, err
	}
	return slices.Clone(w.fleet.list(ctx).hosts), nil
}

func (m *member) list(ctx context.Context) *hostList {
	ctx, cancel := context.WithTimeout(ctx, bidding.CallTimeout)
	defer cancel()
	peers, err := m.node.Peers(ctx)
	list := &hostList{taken: time.Now(), cutOff: err != nil}
	for _, p := range peers {
		silence := "silent for " + units.FormatDuration(p.Silent)
		switch {
		case p.ID == m.w.self.ID:
		case list.cutOff:
			p.Stale, silence = true, "out of reach while Redis does not answer"
		case p.Stale && slices.ContainsFunc(peers, func(live fleet.Peer) bool { return !live.Stale && live.Host == p.Host }):
			continue // a watcher whose state folder was replaced has left a silent twin behind
		}
		list.hosts = append(list.hosts, hostOf(p, silence))
	}
	m.listed.Store(list)
	return list
}

// hostOf takes why a stale peer is.
func hostOf(p fleet.Peer, silence string) model.Host {
	h := model.Host{Watcher: p.ID, Name: p.Host, Silent: p.Stale}
	if json.Unmarshal(p.State, &h.State) != nil {
		h.State.Problem = "it has not reported its state"
	}
	h.System = h.State.User.Name != "" && h.State.User.UID == 0
	if h.Problem = h.State.Problem; p.Stale {
		h.Problem = silence
	}
	h.Snapshot = cmp.Or(h.State.Snapshot, &sampler.Snapshot{Host: p.Host, GPUs: []sampler.GPU{}})
	h.Snapshot.Spacing = max(h.Snapshot.Spacing, core.Beat)
	if h.Stale = h.Problem != ""; h.Stale {
		h.Snapshot.CPU, h.Snapshot.RAM = sampler.Reading{}, sampler.Reading{}
		for i, gpu := range h.Snapshot.GPUs {
			h.Snapshot.GPUs[i] = sampler.GPU{Index: gpu.Index, UUID: gpu.UUID, Name: gpu.Name, Error: sampler.Text("stale: " + h.Problem)}
		}
	}
	return h
}

// named returns the watchers with this id or on this host, or all for model.AnyHost.
func (m *member) named(ctx context.Context, name string) ([]model.Host, error) {
	// A log that is followed, or a question to every host, need not read them all each time.
	if list := m.listed.Load(); list != nil && name != model.AnyHost && time.Since(list.taken) < core.Beat {
		if hosts := list.named(name); len(hosts) > 0 && !slices.ContainsFunc(hosts, func(h model.Host) bool { return h.Silent }) {
			return hosts, nil
		}
	}
	list := m.list(ctx)
	switch hosts := list.named(name); {
	case len(hosts) > 0:
		return hosts, nil
	case list.cutOff:
		return nil, model.Unavailable.Errorf("cannot look for the host %q while Redis does not answer", name)
	}
	var names []string
	for _, h := range model.Machines(list.hosts) {
		names = append(names, h.Name)
	}
	return nil, model.Refused.Errorf("the fleet has no host %q; %s", name, text.Suggest(name, names))
}

func (l *hostList) named(name string) []model.Host {
	return slices.DeleteFunc(slices.Clone(l.hosts), func(h model.Host) bool { return name != model.AnyHost && name != h.Name && name != h.Watcher })
}
