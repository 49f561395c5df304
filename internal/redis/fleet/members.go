package fleet

import (
	"context"
	"fmt"
	"sync"
	"time"
)

type status string

const (
	present status = "present"
	left    status = "left" // it was closed
	lost    status = "lost" // another watcher found it silent
)

// A registration says that a watcher is a member, and how to call it.
type registration struct {
	Host  string `json:"host"`
	Boot  string `json:"boot"`
	Epoch string `json:"epoch"`
	// Number counts the registrations of the epoch. A lost registration repeats the last one's.
	Number    uint64 `json:"number"`
	FilterID  string `json:"gate"`
	Status    status `json:"status"`
	LastAlive stamp  `json:"heard"`
}

func registrationLabel(id string) label { return label{purpose: "card", from: id} }

// newerThan reports whether c is known to be later than other. Epochs have no
// order, so a watcher that finds an old one on the stream writes its registration again.
func (c registration) newerThan(other registration) bool {
	return c.Epoch == other.Epoch &&
		(c.Number > other.Number || c.Number == other.Number && c.Status == lost && other.Status != lost)
}

// lossID identifies a loss of the watcher after this registration, the same on all
// watchers.
func (c registration) lossID() string { return fmt.Sprintf("%s %d ", c.Epoch, c.Number) }

// A member is what this node remembers of a watcher, whatever Redis forgets.
type member struct {
	id           string
	registration registration
	// stored says that the stream has shown this registration since the last rewind.
	stored bool
	// lastAlive is when it was last known to be alive.
	lastAlive time.Time
	// pendingLoss is the id of a loss whose end is still to be reported.
	pendingLoss string
	latest      seenState
}

func (m *member) markAlive(t time.Time) {
	if t.After(m.lastAlive) {
		m.lastAlive = t
	}
}

// A memberList is this node's copy of the stream of registrations.
type memberList struct {
	mu      sync.Mutex
	byID    map[string]*member
	cursor  string
	rewinds int
}

func (r *memberList) position() (cursor string, rewinds int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cursor, r.rewinds
}

func (r *memberList) get(id string) (member, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.byID[id]; m != nil {
		return *m, true
	}
	return member{}, false
}

// where returns copies of the members that match.
func (r *memberList) where(match func(*member) bool) []member {
	r.mu.Lock()
	defer r.mu.Unlock()
	var found []member
	for _, m := range r.byID {
		if match(m) {
			found = append(found, *m)
		}
	}
	return found
}

func (r *memberList) update(id string, change func(*member)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.byID[id]; m != nil {
		change(m)
	}
}

func (r *memberList) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, id)
}

// rewind starts reading the stream again. Those who are present were alive at aliveAt, or
// they would have been found lost.
func (r *memberList) rewind(aliveAt time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cursor = streamStart
	r.rewinds++
	for _, m := range r.byID {
		m.stored = false
		if m.registration.Status == present {
			m.markAlive(aliveAt)
		}
	}
}

// put stores a registration, unless a later one is known. The caller holds the lock.
func (r *memberList) put(id string, c registration, lastAlive time.Time) {
	m := r.byID[id]
	if m == nil {
		m = &member{id: id}
		r.byID[id] = m
	}
	if m.registration.newerThan(c) {
		return
	}
	m.registration, m.stored = c, true
	m.markAlive(lastAlive)
	if c.Status == lost {
		m.pendingLoss = c.lossID()
	}
}

// refresh brings the member list up to date. Several may run at once.
func (n *Node) refresh(ctx context.Context) error {
	if err := n.needClock(ctx); err != nil {
		return err
	}
	for {
		cursor, rewinds := n.members.position()
		entries, err := n.read(ctx, n.keys.registrations, cursor, false)
		if err != nil {
			return err
		}
		invalid, outdated := n.applyRegistrations(entries, rewinds)
		n.discard(ctx, n.keys.registrations, invalid)
		if !outdated && len(entries) < pageSize {
			return nil
		}
	}
}

// applyRegistrations applies a page of the stream, which is invalid after another rewind.
func (n *Node) applyRegistrations(entries []entry, rewinds int) (invalid []string, outdated bool) {
	r := &n.members
	r.mu.Lock()
	defer r.mu.Unlock()
	if rewinds != r.rewinds {
		return nil, true
	}
	for _, e := range entries {
		if compareEntries(e.id, r.cursor) <= 0 {
			continue
		}
		r.cursor = e.id
		if c, _, ok := unseal[registration](n.opts.Key, registrationLabel(e.author), e.record); ok {
			r.put(e.author, c, n.localTime(c.LastAlive))
			n.listener.wake.signal()
		} else {
			invalid = append(invalid, e.id)
		}
	}
	return invalid, false
}
