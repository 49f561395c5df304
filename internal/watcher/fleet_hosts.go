package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// beat is how often a watcher publishes its state.
	beat = 2 * time.Second
	// forwardDeadline bounds a call that a user waits for.
	forwardDeadline = 10 * time.Second
)

// A hostState is what a watcher publishes.
type hostState struct {
	User     model.User        `json:"user"`
	Snapshot *sampler.Snapshot `json:"snapshot"`
	// Problem is set if the snapshot is not fresh.
	Problem string `json:"problem,omitempty"`
	// Held counts GPUs by owner and user. The owner of all but guests is "".
	Held map[string]map[string]int `json:"held,omitempty"`

	made time.Time
}

func (m *member) publishState() {
	w := m.w
	s := &hostState{User: w.user, Snapshot: w.withDrafts(w.sampling.latest), Held: map[string]map[string]int{}, made: time.Now()}
	// A GPU between two jobs is not free, so others go on seeing it as it was.
	settling := func(gpu sampler.GPU) bool { return w.settling(gpu.UUID) }
	if before := m.state.Load(); before != nil && (slices.ContainsFunc(w.sampling.gpus(), settling) || time.Now().Before(m.bidder.patience) && !m.bidder.heard) {
		s.Snapshot = cmp.Or(before.Snapshot, s.Snapshot)
	}
	switch {
	case w.sampling.failure != nil:
		s.Problem = w.sampling.failure.Error()
	case s.Snapshot == nil:
		s.Problem = "its watcher is starting"
	case w.fresh() == nil:
		s.Problem = "its driver does not answer"
	}
	for _, l := range w.sortedLeases() {
		owner := ""
		if j := w.jobs.byID[l.Job]; j != nil && j.batch.Origin != nil {
			owner = j.batch.Origin.Watcher
		}
		if s.Held[owner] == nil {
			s.Held[owner] = map[string]int{}
		}
		s.Held[owner][l.User.Name] += len(l.GPUs)
	}
	if before := m.state.Swap(s); before != nil && (before.Problem == "") != (s.Problem == "") {
		m.node.Announce()
	}
}

// encodeState runs off the loop, and so also when that is stuck.
func (m *member) encodeState() []byte {
	s := *m.state.Load()
	if time.Since(s.made) > 5*choresEvery {
		s.Problem = "its watcher is stuck"
	}
	data, _ := json.Marshal(s)
	return data
}

// A Host is one watcher of the fleet.
type Host struct {
	Watcher string `json:"watcher"`
	Name    string `json:"host"`
	// System is set if it serves all users.
	System bool `json:"system"`
	// Stale is set, and Problem says why, unless the snapshot tells of the present.
	Stale   bool   `json:"stale"`
	Problem string `json:"problem,omitempty"`
	// Silent is set if the watcher itself gives no sign of life.
	Silent bool `json:"silent,omitempty"`
	// Snapshot is never nil. In a stale one every reading is unknown.
	Snapshot *sampler.Snapshot `json:"snapshot"`

	state hostState
}

// Fresh returns the snapshot unless it is stale.
func (h Host) Fresh() *sampler.Snapshot {
	if h.Stale {
		return nil
	}
	return h.Snapshot
}

// Machines keeps one watcher of each host: a fresh one, and root's if there is a choice.
func Machines(hosts []Host) []Host {
	hosts = slices.Clone(hosts)
	slices.SortStableFunc(hosts, func(a, b Host) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), rank(a.Stale)-rank(b.Stale), rank(b.System)-rank(a.System))
	})
	return slices.CompactFunc(hosts, func(a, b Host) bool { return a.Name == b.Name })
}

// hostOf takes why a stale peer is.
func hostOf(p fleet.Peer, silence string) Host {
	h := Host{Watcher: p.ID, Name: p.Host, Silent: p.Stale}
	if json.Unmarshal(p.State, &h.state) != nil {
		h.state.Problem = "it has not told its state"
	}
	h.System = h.state.User.Name != "" && h.state.User.UID == 0
	h.Problem = h.state.Problem
	if p.Stale {
		h.Problem = silence
	}
	h.Snapshot = cmp.Or(h.state.Snapshot, &sampler.Snapshot{Host: p.Host, GPUs: []sampler.GPU{}})
	h.Snapshot.Spacing = max(h.Snapshot.Spacing, beat)
	h.Stale = h.Problem != ""
	if h.Stale {
		h.Snapshot.CPU, h.Snapshot.RAM = sampler.Reading{}, sampler.Reading{}
		for i, gpu := range h.Snapshot.GPUs {
			h.Snapshot.GPUs[i] = sampler.GPU{Index: gpu.Index, UUID: gpu.UUID, Name: gpu.Name, Error: sampler.Text("stale: " + h.Problem)}
		}
	}
	return h
}

// A roll is the fleet's watchers by host, at one time. It is never changed.
type roll struct {
	hosts []Host
	taken time.Time
	// cutOff is set if Redis could not be read, and the hosts are those remembered.
	cutOff bool
}

// Hosts lists the fleet's watchers by host. While Redis is away it lists those
// that it remembers, as stale.
func (w *Watcher) Hosts(ctx context.Context, c Caller, _ None) ([]Host, error) {
	if w.fleet == nil {
		return nil, errNoFleet
	}
	if err := cmp.Or(w.permit(c, look), w.awaitGPUs(ctx)); err != nil {
		return nil, err
	}
	r, err := w.fleet.callRoll(ctx)
	return slices.Clone(r.hosts), err
}

// callRoll runs off the loop.
func (m *member) callRoll(ctx context.Context) (roll, error) {
	if _, err := read(ctx, m.w, Visitor(), func() (None, error) { m.publishState(); return None{}, nil }); err != nil {
		return roll{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	peers, err := m.node.Peers(ctx)
	r := roll{taken: time.Now(), cutOff: err != nil}
	for _, p := range peers {
		silence := "silent for " + units.FormatDuration(p.Silent)
		switch {
		case p.ID == m.w.db.ID():
		case r.cutOff:
			p.Stale, silence = true, "out of reach while Redis is away"
		case p.Stale && slices.ContainsFunc(peers, func(live fleet.Peer) bool { return !live.Stale && live.Host == p.Host }):
			continue // a watcher whose state folder was replaced has left a silent twin behind
		}
		r.hosts = append(r.hosts, hostOf(p, silence))
	}
	m.roll.Store(&r)
	return r, nil
}
