package fleet

import (
	"bytes"
	"context"
	"sync"
)

// A postingHeader is the header of what a watcher offers.
type postingHeader struct {
	Epoch  string `json:"epoch"`
	Number uint64 `json:"number"`
}

func postingLabel(id string) label { return label{purpose: "posting", from: id} }

// A poster holds this watcher's posting.
type poster struct {
	wake wakeup

	mu     sync.Mutex
	offers []byte
	entry  string // where it was last written
}

// Post replaces this watcher's posting; nil withdraws it. It never blocks.
func (n *Node) Post(offers []byte) {
	p := &n.poster
	p.mu.Lock()
	defer p.mu.Unlock()
	if !bytes.Equal(offers, p.offers) {
		p.offers = bytes.Clone(offers)
		p.wake.signal()
	}
}

func (p *poster) currentEntry() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.entry
}

// repost writes the posting again, unless it is in another entry by now.
func (p *poster) repost(entry string) {
	if p.currentEntry() == entry {
		p.wake.signal()
	}
}

func (n *Node) keepPosted() {
	for number := uint64(1); ; number++ {
		select {
		case <-n.ctx.Done():
			return
		case <-n.poster.wake:
		}
		if err := n.writePosting(number); err != nil {
			n.repair(err) // the heartbeat reports other failures
			n.pause()
			n.poster.wake.signal()
		}
	}
}

func (n *Node) writePosting(number uint64) error {
	p := &n.poster
	p.mu.Lock()
	offers := p.offers
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(n.ctx, commandTimeout)
	defer cancel()
	record := seal(n.opts.Key, postingLabel(n.opts.ID), postingHeader{n.epoch, number}, n.limitSize("posting", offers))
	entry, err := n.run(ctx, postScript, n.opts.ID, record).Text()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.entry = entry
	return err
}
