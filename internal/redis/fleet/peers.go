package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// A Peer is a watcher of the fleet.
type Peer struct {
	ID, Host string
	// Stale says that State tells nothing about the present.
	Stale bool
	// Silent is the time since its last sign of life.
	Silent time.Duration
	// State is the last that it published, or nil if this node never saw one.
	// It must not be changed.
	State []byte
}

// A stateHeader is the header of a watcher's state.
type stateHeader struct {
	Epoch  string `json:"epoch"`
	Number uint64 `json:"number"`
	Made   stamp  `json:"made"`
}

func stateLabel(id string) label { return label{purpose: "pulse", from: id} }

// A seenState is a state as this node saw it.
type seenState struct {
	stateHeader
	state []byte
	at    time.Time // when it was made, on this host's clock
}

// updateState keeps the later state. One that it has seen before gets no younger,
// whatever Redis's clock says by now.
func (m *member) updateState(s seenState) {
	switch {
	case s.Epoch != m.latest.Epoch && s.at.After(m.latest.at):
		m.latest = s
	case s.Epoch == m.latest.Epoch && s.Number > m.latest.Number:
		if s.at.Before(m.latest.at) {
			s.at = m.latest.at
		}
		m.latest = s
	}
	m.markAlive(m.latest.at)
}

func (n *Node) isFresh(m member) bool {
	return m.registration.Status == present && time.Since(m.latest.at) < n.staleAfter()
}

// Peers returns all watchers, this one too, by host and id. One that is silent
// is Stale until it is forgotten. If Redis cannot be read, the error comes with
// what this node remembers.
func (n *Node) Peers(ctx context.Context) ([]Peer, error) {
	err := n.readStates(ctx)
	if n.repair(err) {
		err = n.readStates(ctx)
	}
	if err != nil {
		err = fmt.Errorf("reading the fleet from Redis: %w", err)
	}
	peers := []Peer{{ID: n.opts.ID, Host: n.opts.Host, State: n.state()}}
	for _, m := range n.members.where(func(m *member) bool { return m.id != n.opts.ID }) {
		peers = append(peers, Peer{ID: m.id, Host: m.registration.Host, Stale: !n.isFresh(m), Silent: time.Since(m.lastAlive), State: m.latest.state})
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID)) })
	return peers, err
}

// WatchersOn returns the ids of those that are present on a host. It does not ask Redis.
func (n *Node) WatchersOn(host string) (ids []string) {
	for _, m := range n.members.where(func(m *member) bool { return m.registration.Status == present && m.registration.Host == host }) {
		ids = append(ids, m.id)
	}
	return ids
}

func (n *Node) state() []byte {
	if n.opts.State == nil {
		return nil
	}
	return n.limitSize("state", n.opts.State())
}

// limitSize returns data, or nothing if it is too large to publish.
func (n *Node) limitSize(what string, data []byte) []byte {
	if len(data) <= MaxBody {
		return data
	}
	n.report(fmt.Sprintf("the fleet cannot see this watcher's %s, which is %v", what, ErrTooLarge))
	return nil
}

func (n *Node) readStates(ctx context.Context) error {
	if err := n.readClock(ctx); err != nil {
		return err
	}
	if err := n.refresh(ctx); err != nil {
		return err
	}
	records, err := n.client.HGetAll(ctx, n.keys.states).Result()
	for id, record := range records {
		n.applyState(ctx, id, record)
	}
	return err
}

func (n *Node) applyState(ctx context.Context, id, record string) {
	p, state, ok := unseal[stateHeader](n.opts.Key, stateLabel(id), record)
	if !ok {
		n.client.HDel(ctx, n.keys.states, id) // if this fails, the next reader does it
		n.reportInvalidData()
		return
	}
	n.members.update(id, func(m *member) { m.updateState(seenState{p, state, n.localTime(p.Made)}) })
}
