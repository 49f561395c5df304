package sim

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/bidding"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// redis holds what watchers have put there, and carries their calls.
type redis struct {
	// down refuses all. lossy drops, delays and repeats calls, if the order is random.
	down, lossy bool
	postings    map[string]model.Posting
	// claims are by watcher.
	claims map[string][]model.Lease
}

// Traffic counts what has passed through Redis, beats and claims aside.
type Traffic struct {
	// Messages are postings, calls and replies.
	Messages int
	// OfferReads counts each time that a watcher read the offers, and StateReads each
	// host's state that one read.
	OfferReads, StateReads int
}

// fleetLife is what a running watcher knows of Redis.
type fleetLife struct {
	posting   model.Posting
	claims    effect.SyncGuards
	listening bool
	// told is the postings that it has heard of, or nil if it has yet to.
	told   map[string]model.Posting
	cutOff bool
}

var errNoAnswer = errors.New("it does not answer")

func newRedis() redis {
	return redis{postings: map[string]model.Posting{}, claims: map[string][]model.Lease{}}
}

func (r *redis) forget() {
	clear(r.postings)
	clear(r.claims)
}

// claim lets work go on while Redis is away, as the real guard does.
func (r *redis) claim(x *watcher, l model.Lease) bool {
	if r.down {
		return true
	}
	for _, other := range r.foreign(x) {
		if (!other.Shared || !l.Shared) && overlap(other.Devices, l.UUIDs) {
			return false
		}
	}
	r.claims[x.id] = append(r.claims[x.id], l)
	return true
}

// foreign returns the claims of the machine's other watchers, as far as something keeps them alive.
func (r *redis) foreign(x *watcher) (leases []sampler.Lease) {
	for _, other := range x.watchers {
		for _, l := range r.claims[other.id] {
			if other != x && other.machine == x.machine && (other.up() || x.machine.find(l.Supervisor).alive) {
				shown := l.Public(x.machine.name)
				shown.Foreign = true
				leases = append(leases, shown)
			}
		}
	}
	return leases
}

// join starts the beat, with which a watcher puts back what Redis has lost.
func (x *watcher) join() {
	watchers := 0
	for _, other := range x.watchers {
		if other.inFleet {
			watchers++
		}
	}
	x.post(core.Counted{Watchers: watchers})
	var beat func()
	beat = func() {
		x.syncRedis()
		x.at(x.process, x.now.Add(time.Second), beat)
	}
	x.soon(x.process, beat)
}

func (x *watcher) syncRedis() {
	r := &x.redis
	var outage error
	if r.down {
		outage = errors.New("connection refused")
	}
	if x.cutOff != r.down {
		x.cutOff = r.down
		x.post(core.CutOff{Err: outage})
	}
	if !r.down {
		changed := !reflect.DeepEqual(r.postings[x.id], x.posting)
		r.postings[x.id], r.claims[x.id] = x.posting, slices.Concat(x.claims.Leases, x.claims.Drafts)
		for _, other := range x.watchers {
			if (changed || other == x) && other.listening && other.up() {
				x.soon(other.process, other.hearOffers)
			}
		}
	}
	x.post(core.GuardSynced{Leases: r.foreign(x), Err: outage})
}

func (x *watcher) hearOffers() {
	postings := map[string]model.Posting{}
	for _, other := range x.watchers {
		if p := x.redis.postings[other.id]; other != x && other.up() && len(p.Offers)+len(p.Featured) > 0 {
			postings[other.id] = p
		}
	}
	if x.listening && !x.redis.down && (!reflect.DeepEqual(postings, x.told) || x.redis.lossy && x.chance(4)) {
		x.told = postings
		x.Traffic.OfferReads++
		x.post(core.Offered{Postings: overTheWire(postings)})
	}
}

// overTheWire returns what the other end would decode.
func overTheWire[T any](value T) (decoded T) {
	data, err := json.Marshal(value)
	if err = errors.Join(err, json.Unmarshal(data, &decoded)); err != nil {
		broken("the wire", "%v", err)
	}
	return decoded
}

func (x *watcher) useRedis(e effect.Effect) {
	switch e := e.(type) {
	case effect.SyncGuards:
		if x.claims = e; e.Changed {
			x.soon(x.process, x.syncRedis)
		}
	case effect.Post:
		x.posting = e.Posting
		x.Traffic.Messages++
		x.soon(x.process, x.syncRedis)
	case effect.Listen:
		if x.listening, x.told = e.On, nil; e.On {
			x.soon(x.process, x.hearOffers)
		}
	case effect.Invite:
		for _, other := range x.watchers {
			if other.inFleet && other.machine.name == e.Host {
				x.carry(func() {
					other.post(core.Invited{})
					x.carry(func() {})
				})
			}
		}
	case effect.Vet:
		x.soon(x.process, func() {
			x.post(core.Vetted{Owner: e.Owner, Kind: e.Kind, Account: &model.Account{UID: e.Kind.User.UID}})
		})
	case effect.Survey:
		x.soon(x.process, x.survey)
	case effect.Bid:
		// The transport hands a call over at most once, which only a bid relies on.
		x.callPeer(e.Owner, false, func(p core.Peer) core.Input { return core.BidReceived{Peer: p, Bid: overTheWire(e.Bid)} },
			func(r effect.Reply) {
				x.post(core.BidAnswered{Token: e.Bid.Token, Award: overTheWire(r.Award), Err: r.Err})
			})
	case effect.Report:
		x.callPeer(e.Owner, true, func(p core.Peer) core.Input { return core.ReportReceived{Peer: p, Report: overTheWire(e.Report)} },
			func(r effect.Reply) { x.post(core.ReportAnswered{Token: e.Report.Token, Err: r.Err}) })
	case effect.Inquire:
		x.callPeer(e.Watcher, true, func(p core.Peer) core.Input { return core.InquiryReceived{Peer: p, Inquiry: e.Inquiry} }, func(r effect.Reply) {
			if r.Err == nil {
				x.post(core.InquiryAnswered{Watcher: e.Watcher, Inquiry: e.Inquiry, Report: overTheWire(r.Report)})
			}
		})
	}
}

// callPeer passes done one outcome: the reply, or an error when its time is up.
func (x *watcher) callPeer(id string, repeatable bool, input func(core.Peer) core.Input, done func(effect.Reply)) {
	to, caller, answered := x.watcherNamed(id), x.process, false
	answer := func(r effect.Reply) {
		if !answered && caller.alive {
			answered = true
			done(r)
		}
	}
	x.at(caller, x.now.Add(bidding.CallTimeout), func() { answer(effect.Reply{Err: errNoAnswer}) })
	deliver := func() {
		if to.up() {
			to.call(func(call effect.Call) core.Input { return input(core.Peer{Call: call, ID: x.id, Host: x.machine.name}) },
				func(r effect.Reply) { x.carry(func() { answer(r) }) })
		}
	}
	if x.carry(deliver); repeatable && x.redis.lossy && x.chance(4) {
		x.carry(deliver)
	}
}

// carry takes a message through Redis.
func (w *World) carry(arrive func()) {
	w.Traffic.Messages++
	switch lossy := w.redis.lossy; {
	case w.redis.down, lossy && w.chance(5):
	case lossy && w.chance(4):
		w.at(nil, w.now.Add(time.Duration(w.random.Int64N(int64(3*bidding.CallTimeout)))), arrive)
	default:
		w.soon(nil, arrive)
	}
}

func (x *watcher) survey() {
	hosts := map[string]model.Host{}
	for _, other := range x.watchers {
		h := model.Host{Watcher: other.id, Name: other.machine.name, System: true, Stale: true, Silent: true, Snapshot: &sampler.Snapshot{}}
		if other.up() && !x.redis.down {
			state, _ := other.state.HostState()
			if h.State, h.Silent = state, false; state.Problem == "" {
				h.Stale, h.Snapshot = false, h.State.Snapshot
			}
		}
		hosts[other.id] = h
		x.Traffic.StateReads++
	}
	var surveyed core.Surveyed
	for _, id := range slices.Sorted(maps.Keys(hosts)) {
		surveyed.Hosts = append(surveyed.Hosts, hosts[id])
	}
	x.post(surveyed)
}
