package watcher

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// vetEvery is how often the user, folder and program of an offer are looked for.
const vetEvery = 5 * time.Second

// A bidder is a member's side as a host with room. It listens for offers only
// while it has room, so a job costs nothing for each host that is busy.
type bidder struct {
	wants  map[wantKey]*want
	lastID int64
	// open holds the tokens of bids that wait for an answer.
	open map[string]bool

	listening bool
	// heard is unset from the start of listening until the offers have come.
	heard bool
	// cutOff is set while Redis is away.
	cutOff             bool
	patience, nextPeek time.Time
}

type wantKey struct{ owner, offerKey string }

// A want is another watcher's offer, which stands in this host's line as a few requests.
type want struct {
	wantKey
	stock
	requests []*request
	bids     int
	// account is who would run it, if able. vetted is zero until that is known.
	account       *runner.Account
	able, vetting bool
	vetted        time.Time
	// resting is set for a while after its owner failed to answer.
	resting bool
}

func newBidder() bidder { return bidder{wants: map[wantKey]*want{}, open: map[string]bool{}} }

// decodePostings runs off the loop.
func decodePostings(postings map[string][]byte) map[wantKey]stock {
	offers := map[wantKey]stock{}
	for owner, data := range postings {
		var p posting
		if json.Unmarshal(data, &p) == nil {
			for _, s := range p.Offers {
				s.serial = p.Serial
				offers[wantKey{owner, s.key()}] = s
			}
		}
	}
	return offers
}

// consider takes in all that the fleet offers now.
func (m *member) consider(offers map[wantKey]stock) {
	b := &m.bidder
	m.dropWantsBut(offers)
	for key, s := range offers {
		if s.Host != model.AnyHost && s.Host != m.w.host {
			continue
		}
		if b.wants[key] == nil {
			b.wants[key] = &want{wantKey: key}
		}
		t := b.wants[key]
		if s.serial.after(t.serial) {
			t.stock = s
		}
		m.vetWant(t)
		m.line(t)
	}
	if !b.heard {
		b.heard = true
		m.w.wantSample()
	}
}

func (m *member) dropWantsBut(offers map[wantKey]stock) {
	for key, t := range m.bidder.wants {
		if _, offered := offers[key]; !offered {
			t.Ready = nil
			m.line(t)
			delete(m.bidder.wants, key)
		}
	}
}

func (m *member) vetWant(t *want) {
	if t.vetting || time.Since(t.vetted) < vetEvery {
		return
	}
	t.vetting = true
	go func(o offer) {
		account, err := m.w.vet(o)
		m.w.post(func() {
			if t.vetted.IsZero() {
				m.w.wantSample() // a plan may have waited for this
			}
			t.account, t.able, t.vetting, t.vetted = account, err == nil && m.unfit(o) == nil, false, time.Now()
			m.line(t)
		})
	}(t.offer)
}

// line keeps a request in line for each job of a want that this host could use,
// in the place that the job's age gives it.
func (m *member) line(t *want) {
	w := m.w
	var wanted []time.Time
	if t.able && !t.resting {
		unbid, room := t.Ready[min(t.bids, len(t.Ready)):], max(1, len(w.sampling.gpus())/max(1, t.Need.GPUs))
		for _, submitted := range unbid[:min(room, len(unbid))] {
			wanted = append(wanted, submitted.local(m.node.Skew()))
		}
	}
	// Those that have been granted GPUs are the last to go.
	slices.SortStableFunc(t.requests, func(a, b *request) int { return rank(b.granted) - rank(a.granted) })
	t.requests = slices.DeleteFunc(t.requests, func(r *request) bool {
		i := slices.IndexFunc(wanted, r.Submitted.Equal)
		if i < 0 {
			w.dequeue(r.ID)
			return true
		}
		wanted = slices.Delete(wanted, i, i+1)
		return false
	})
	for _, submitted := range wanted {
		m.bidder.lastID-- // jobs have the positive ones
		r := &request{Request: placement.Request{ID: m.bidder.lastID, Submitted: submitted, Need: t.Need}, terms: &model.Lease{User: t.User}}
		r.begin = func(l *lease) error {
			t.requests = slices.DeleteFunc(t.requests, func(other *request) bool { return other == r })
			m.bid(t, l)
			return nil
		}
		t.requests = append(t.requests, r)
		w.enqueue(r)
	}
}

// bid offers a draft's GPUs to a want's owner.
func (m *member) bid(t *want, l *lease) {
	w, b, account := m.w, &m.bidder, t.account
	t.bids++
	b.open[l.ID] = true
	bidMethod.send(m, t.owner, bid{Offer: t.offer, Token: l.ID, GPUs: l.GPUs}, func(a assignment, err error) {
		t.bids--
		delete(b.open, l.ID)
		if err != nil {
			t.resting = true
			w.later(callDeadline, func() { t.resting = false; m.line(t) })
		} else if b.wants[t.wantKey] == t && !t.serial.after(a.Serial) {
			t.Ready, t.serial = a.Left, a.Serial
		}
		if a.Job != 0 && err == nil && w.ctx.Err() == nil {
			m.host(t, l, a, account)
		} else {
			w.discard(l)
			w.wantSample()
		}
		m.line(t)
	})
}
