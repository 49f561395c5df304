package fleet

import (
	"bytes"
	"context"
	"sync"
)

// A posting is the head of what a watcher offers.
type posting struct {
	Epoch  string `json:"epoch"`
	Number uint64 `json:"number"`
}

func postingLabel(id string) label { return label{purpose: "posting", from: id} }

// A poster holds this watcher's posting.
type poster struct {
	wake bell

	mu     sync.Mutex
	offers []byte
	entry  string // where it was last pinned
}

// Post replaces this watcher's posting; nil withdraws it. It never blocks.
func (n *Node) Post(offers []byte) {
	p := &n.poster
	p.mu.Lock()
	defer p.mu.Unlock()
	if !bytes.Equal(offers, p.offers) {
		p.offers = bytes.Clone(offers)
		p.wake.ring()
	}
}

func (p *poster) pinnedAt() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entry
}

// lose has the posting pinned again, unless it has moved on from that entry.
func (p *poster) lose(entry string) {
	if p.pinnedAt() == entry {
		p.wake.ring()
	}
}

func (n *Node) keepPosted() {
	for number := uint64(1); ; number++ {
		select {
		case <-n.ctx.Done():
			return
		case <-n.poster.wake:
		}
		if err := n.pinPosting(number); err != nil {
			n.repair(err) // the heart tells of other failures
			n.pause()
			n.poster.wake.ring()
		}
	}
}

func (n *Node) pinPosting(number uint64) error {
	p := &n.poster
	p.mu.Lock()
	offers := p.offers
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(n.ctx, patience)
	defer cancel()
	record := seal(n.opts.Key, postingLabel(n.opts.ID), posting{n.epoch, number}, n.within("posting", offers))
	entry, err := n.run(ctx, postScript, n.opts.ID, record).Text()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.entry = entry
	return err
}
