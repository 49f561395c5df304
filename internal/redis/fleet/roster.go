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
	left    status = "left" // it said goodbye
	lost    status = "lost" // another watcher found it silent
)

// A card says that a watcher is a member, and how to call it.
type card struct {
	Host  string `json:"host"`
	Boot  string `json:"boot"`
	Epoch string `json:"epoch"`
	// Number counts the cards of the epoch. A lost card repeats the last one's.
	Number uint64 `json:"number"`
	Gate   string `json:"gate"`
	Status status `json:"status"`
	Heard  stamp  `json:"heard"`
}

func cardLabel(id string) label { return label{purpose: "card", from: id} }

// outdates reports whether c is known to be later than other. Epochs have no
// order, so a watcher that finds an old one on the board pins its card again.
func (c card) outdates(other card) bool {
	return c.Epoch == other.Epoch &&
		(c.Number > other.Number || c.Number == other.Number && c.Status == lost && other.Status != lost)
}

// occasion names the silence that follows this card, alike on all watchers.
func (c card) occasion() string { return fmt.Sprintf("%s %d ", c.Epoch, c.Number) }

// A member is what this node remembers of a watcher, whatever Redis forgets.
type member struct {
	id   string
	card card
	// pinned says that the board has shown this card since the last rewind.
	pinned bool
	// heard is when it was last known to live.
	heard time.Time
	// missed is the occasion of a loss whose end is still to be told.
	missed string
	latest sighting
}

func (m *member) hear(t time.Time) {
	if t.After(m.heard) {
		m.heard = t
	}
}

// A roster is this node's copy of the board of cards.
type roster struct {
	mu      sync.Mutex
	members map[string]*member
	cursor  string
	rewinds int
}

func (r *roster) position() (cursor string, rewinds int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cursor, r.rewinds
}

func (r *roster) get(id string) (member, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.members[id]; m != nil {
		return *m, true
	}
	return member{}, false
}

// where returns copies of the members that match.
func (r *roster) where(match func(*member) bool) []member {
	r.mu.Lock()
	defer r.mu.Unlock()
	var found []member
	for _, m := range r.members {
		if match(m) {
			found = append(found, *m)
		}
	}
	return found
}

func (r *roster) update(id string, change func(*member)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.members[id]; m != nil {
		change(m)
	}
}

func (r *roster) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, id)
}

// rewind starts the board over. Those who are present lived at vouched, or
// they would have been found lost.
func (r *roster) rewind(vouched time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cursor = origin
	r.rewinds++
	for _, m := range r.members {
		m.pinned = false
		if m.card.Status == present {
			m.hear(vouched)
		}
	}
}

// learn takes in a card, unless a later one is known. The caller holds the lock.
func (r *roster) learn(id string, c card, heard time.Time) {
	m := r.members[id]
	if m == nil {
		m = &member{id: id}
		r.members[id] = m
	}
	if m.card.outdates(c) {
		return
	}
	m.card, m.pinned = c, true
	m.hear(heard)
	if c.Status == lost {
		m.missed = c.occasion()
	}
}

// refresh brings the roster up to date. Several may run at once.
func (n *Node) refresh(ctx context.Context) error {
	if err := n.needClock(ctx); err != nil {
		return err
	}
	for {
		cursor, rewinds := n.roster.position()
		entries, err := n.read(ctx, n.keys.cards, cursor, false)
		if err != nil {
			return err
		}
		junk, void := n.takeCards(entries, rewinds)
		n.discard(ctx, n.keys.cards, junk)
		if !void && len(entries) < pageSize {
			return nil
		}
	}
}

// takeCards applies a page of the board, which is void after another rewind.
func (n *Node) takeCards(entries []entry, rewinds int) (junk []string, void bool) {
	r := &n.roster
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
		if c, _, ok := unseal[card](n.opts.Key, cardLabel(e.author), e.record); ok {
			r.learn(e.author, c, n.localTime(c.Heard))
			n.listener.wake.ring()
		} else {
			junk = append(junk, e.id)
		}
	}
	return junk, false
}
