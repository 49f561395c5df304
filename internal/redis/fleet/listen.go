package fleet

import (
	"bytes"
	"context"
	"maps"
	"sync/atomic"
	"time"
)

// A listener controls the goroutine that follows the stream of postings.
type listener struct {
	wake        wakeup
	on          atomic.Bool
	justEnabled atomic.Bool // on, since Offers was last called
	rewound     atomic.Bool
}

// Listen turns the calls of Options.Offers on or off. It never blocks. Turned
// on, Offers gets the present postings at once, and again whenever they change.
// Those of stale watchers are left out. A call that is under way may still
// arrive after it is turned off.
func (n *Node) Listen(on bool) {
	l := &n.listener
	if was := l.on.Swap(on); on && !was {
		l.justEnabled.Store(true)
		l.wake.signal()
	}
}

func (l *listener) rewind() {
	l.rewound.Store(true)
	l.wake.signal()
}

// A follower is that goroutine, with its copy of the stream.
type follower struct {
	*Node
	cursor   string
	postings map[author]seenPosting
	// current says that postings is up to date, or that a read is waiting for
	// the first change.
	current bool
	reading chan page // nil unless a read is under way
	offered map[string][]byte
}

// An author is one run of a watcher.
type author struct{ id, epoch string }

type seenPosting struct {
	number uint64
	offers []byte
	at     time.Time
}

type page struct {
	entries []entry
	err     error
}

func (n *Node) followPostings() {
	f := follower{Node: n, cursor: streamStart, postings: map[author]seenPosting{}}
	for n.opts.Offers != nil && n.ctx.Err() == nil {
		if n.listener.rewound.Swap(false) {
			f.rewind()
		}
		if n.listener.on.Load() {
			f.listen()
		} else if f.reading == nil {
			f.current = false
		}
		select {
		case <-n.ctx.Done():
		case <-n.listener.wake:
		case p := <-f.reading:
			f.reading = nil
			f.take(p)
		}
	}
}

// rewind keeps only the numbers, so that no older posting can come back.
func (f *follower) rewind() {
	f.cursor, f.current, f.reading = streamStart, false, nil
	for a, h := range f.postings {
		h.offers = nil
		f.postings[a] = h
	}
}

// listen reads in another goroutine, as nothing can interrupt a read. One that
// outlasts a short time off is still good, and saves the next.
func (f *follower) listen() {
	if f.reading == nil {
		reading, cursor, wait := make(chan page, 1), f.cursor, f.current
		f.reading = reading
		go func() {
			entries, err := f.read(f.ctx, f.keys.posts, cursor, wait)
			reading <- page{entries, err}
		}()
	}
	if !f.current {
		return
	}
	offers := f.offers()
	if f.listener.justEnabled.Swap(false) || !maps.EqualFunc(offers, f.offered, bytes.Equal) {
		f.offered = offers
		f.opts.Offers(maps.Clone(offers))
	}
}

func (f *follower) take(p page) {
	if p.err != nil {
		f.repair(p.err) // the heartbeat reports other failures
		f.rewind()
		f.pause()
		return
	}
	f.current = len(p.entries) < pageSize
	var invalid []string
	unknownAuthor := false
	for _, e := range p.entries {
		f.cursor = e.id
		header, offers, ok := unseal[postingHeader](f.opts.Key, postingLabel(e.author), e.record)
		a := author{e.author, header.Epoch}
		if !ok {
			invalid = append(invalid, e.id)
		} else if a.id != f.opts.ID && header.Number >= f.postings[a].number {
			f.postings[a] = seenPosting{header.Number, offers, time.Now()}
			m, _ := f.members.get(a.id)
			unknownAuthor = unknownAuthor || m.registration.Epoch != a.epoch
		}
	}
	ctx, cancel := context.WithTimeout(f.ctx, commandTimeout)
	defer cancel()
	f.discard(ctx, f.keys.posts, invalid)
	if unknownAuthor {
		_ = f.refresh(ctx) // or else the next beat brings their registrations
	}
}

// offers returns the postings of those who are present, and drops those of past runs.
func (f *follower) offers() map[string][]byte {
	offers := map[string][]byte{}
	for a, h := range f.postings {
		switch m, _ := f.members.get(a.id); {
		case m.registration.Epoch != a.epoch:
			if time.Since(h.at) > time.Minute { // until then its registration may be on the way
				delete(f.postings, a)
			}
		case m.registration.Status == present && h.offers != nil:
			offers[a.id] = h.offers
		}
	}
	return offers
}
