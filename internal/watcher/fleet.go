package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/perhost"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
)

// A member is the watcher's part in a fleet. The methods that the rest of the
// watcher calls do nothing on a nil member.
//
// As an owner it posts offers of its jobs, and assigns each attempt to one bid.
// As a host with room it bids, and runs what it wins as a guest. An assignment
// is committed before it is sent, and is taken only as the answer to a bid that
// is still open, which is committed in turn. So a host that knows nothing of a
// bid never ran its attempt and never will, and only on that word does the owner
// assign again. Nothing depends on what Redis remembers.
type member struct {
	w      *Watcher
	client redis.UniversalClient
	key    fleet.Key
	node   *fleet.Node
	state  atomic.Pointer[hostState]
	// roll is the latest reading of all hosts.
	roll atomic.Pointer[roll]

	owner  owner
	bidder bidder
	guests guests

	// peers are read while a quota or an alert needs them.
	peers     []Host
	surveying bool
	surveyed  time.Time
	lookouts  map[int64]*perhost.Rule
}

var errNoFleet = refusef("this watcher is in no fleet; set store.redis and store.key_file in its config")

// callDeadline bounds a call to another watcher on the way to a job's start.
const callDeadline = 2 * time.Second

func (w *Watcher) openFleet() error {
	store := w.cfg.Store
	if store.KeyFile == "" || store.Redis == "" || w.options.DryRun {
		return nil
	}
	key, err := fleet.LoadKey(store.KeyFile)
	if err != nil {
		return invalidf("store.key_file: %v", err)
	}
	client, err := redisconn.Open(store.Redis)
	if err != nil {
		return invalidf("%s: %v", sharedStore, err)
	}
	w.fleet = &member{
		w: w, client: client, key: key, owner: newOwner(), bidder: newBidder(), guests: newGuests(), lookouts: map[int64]*perhost.Rule{},
	}
	return each(w.db, cancelTable, func(d *doubt) { w.fleet.owner.doubts[d.Token] = d })
}

func (m *member) start() {
	if m == nil {
		return
	}
	w := m.w
	m.publishState()
	m.resumeGuests()
	for _, j := range w.jobs.active {
		if j.Away != nil {
			m.askAfter(j)
		}
	}
	m.node = fleet.Join(m.client, fleet.Options{
		Key: m.key, ID: w.db.ID(), Host: w.host, State: m.encodeState, Handle: m.handle,
		Offers: func(postings map[string][]byte) {
			decoded := decodePostings(postings)
			w.post(func() { m.consider(decoded) })
		},
		Notice: func(e event.Event) { w.post(func() { w.emit(e) }) },
		// The guard of store.redis is the first, and shares its outages with the fleet.
		Outage: func(err error) {
			w.post(func() {
				w.outage(w.guards.posts[0], &w.guards.posts[0].cutOff, err)
				m.setCutOff(err != nil)
			})
		},
	})
}

func (m *member) close() {
	if m == nil {
		return
	}
	if m.node != nil {
		m.node.Close()
	}
	_ = m.client.Close()
}

func (m *member) settle() {
	if m != nil {
		m.publishState()
		m.postOffers(false)
		m.stopListeningIfBusy()
	}
}

func (m *member) chores(now time.Time) {
	if m != nil {
		m.postOffers(true)
		m.resolveDoubts(now)
		m.reportGuests()
		m.peek(now)
		m.survey(now)
	}
}

// A method is a call between watchers. Each is safe to repeat.
type method[Request, Reply any] string

const (
	bidMethod     = method[bid, assignment]("bid")
	reportMethod  = method[report, None]("report")
	inquireMethod = method[inquiry, report]("inquire")
	logMethod     = method[logInquiry, []byte]("log")
	whyMethod     = method[offer, HostStanding]("why")
	forwardMethod = method[forwarded, []byte]("forward")
)

// handle runs off the loop.
func (m *member) handle(ctx context.Context, from fleet.Peer, name string, body []byte) []byte {
	switch name {
	case string(bidMethod):
		return bidMethod.serve(ctx, from, body, m.assign)
	case string(reportMethod):
		return reportMethod.serve(ctx, from, body, m.takeReport)
	case string(inquireMethod):
		return inquireMethod.serve(ctx, from, body, m.answerInquiry)
	case string(logMethod):
		return logMethod.serve(ctx, from, body, m.readGuestLog)
	case string(whyMethod):
		return whyMethod.serve(ctx, from, body, m.explainOffer)
	case string(forwardMethod):
		return forwardMethod.serve(ctx, from, body, m.serveForwarded)
	}
	return Encode(None{}, refusef("the watcher on %s is too old for this; upgrade it", m.w.host))
}

func (method[Request, Reply]) serve(ctx context.Context, from fleet.Peer, body []byte, f func(context.Context, fleet.Peer, Request) (Reply, error)) []byte {
	var request Request
	if err := json.Unmarshal(body, &request); err != nil {
		return Encode(None{}, invalidf("a call from %s is malformed: %v", from.Host, err))
	}
	return Encode(f(ctx, from, request))
}

// call runs off the loop.
func (name method[Request, Reply]) call(ctx context.Context, m *member, id, host string, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		body, err = m.node.Call(ctx, id, string(name), body)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return reply, unavailablef("%s does not answer", cmp.Or(host, id))
	}
	if err != nil {
		return reply, unavailablef("cannot reach %s: %v", cmp.Or(host, id), err)
	}
	return Decode[Reply](body)
}

// send makes a call from the loop, and gives its outcome to done there.
func (name method[Request, Reply]) send(m *member, id string, request Request, done func(Reply, error)) {
	go func() {
		ctx, cancel := context.WithTimeout(m.w.ctx, callDeadline)
		defer cancel()
		reply, err := name.call(ctx, m, id, "", request)
		m.w.post(func() { done(reply, err) })
	}()
}

// durably is ask for another watcher, whom only a committed answer may reach.
func durably[T any](ctx context.Context, w *Watcher, f func() (T, error)) (T, error) {
	value, err, commitErr := ask(ctx, w, f)
	return value, cmp.Or(err, commitErr)
}
