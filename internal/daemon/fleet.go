package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/bidding"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
	"github.com/redis/go-redis/v9"
)

// A member carries the core's messages to and from the other watchers of a fleet.
// Outside one it is nil, and join, publish and close do nothing.
type member struct {
	w      *Watcher
	client redis.UniversalClient
	key    fleet.Key
	node   *fleet.Node
	joined chan struct{}
	// published is what the next beat tells, and listed the latest reading of all hosts.
	published atomic.Pointer[published]
	listed    atomic.Pointer[hostList]
	// skew is the last that the core was told. It is the loop's own.
	skew time.Duration
}

type published struct {
	model.HostState
	made time.Time
}

func newMember(w *Watcher) (*member, error) {
	store := w.options.Config.Store
	if store.KeyFile == "" || store.Redis == "" {
		return nil, nil
	}
	key, err := fleet.LoadKey(store.KeyFile)
	if err != nil {
		return nil, model.Invalid.Errorf("store.key_file: %v", err)
	}
	client, err := redisconn.Open(store.Redis)
	if err != nil {
		return nil, model.Invalid.Errorf("store.redis: %v", err)
	}
	return &member{w: w, client: client, key: key, joined: make(chan struct{})}, nil
}

func (m *member) join(s *core.State) {
	if m == nil {
		return
	}
	state, _ := s.HostState()
	m.published.Store(&published{state, time.Now()})
	post := m.w.inputs.Put
	m.node = fleet.Join(m.client, fleet.Options{
		Key: m.key, ID: m.w.self.ID, Host: m.w.self.Host, State: m.encodeState, Handle: m.handle,
		Offers: func(postings map[string][]byte) { post(decodePostings(postings)) },
		Notice: func(e event.Event) { post(core.Noticed{Event: e}) },
		Size:   func(watchers int) { post(core.Counted{Watchers: watchers}) },
		Outage: func(err error) { post(core.CutOff{Err: err}) },
	})
	close(m.joined)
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

// publish runs on the loop.
func (m *member) publish(s *core.State) {
	if m == nil {
		return
	}
	before := m.published.Load()
	state, changing := s.HostState()
	if changing {
		state.Snapshot = cmp.Or(before.Snapshot, state.Snapshot)
	}
	m.published.Store(&published{state, time.Now()})
	if (before.Problem == "") != (state.Problem == "") {
		m.node.Announce()
	}
	if skew := m.node.Skew(); skew != m.skew {
		m.skew = skew
		m.w.inputs.Put(core.Skewed{By: skew})
	}
}

// encodeState runs off the loop, and so also when that is stuck.
func (m *member) encodeState() []byte {
	const stuckAfter = 5 * time.Second
	p := *m.published.Load()
	if time.Since(p.made) > stuckAfter {
		p.Problem = "its watcher is stuck"
	}
	p.SlackApps = m.w.slack.Digests()
	data, _ := json.Marshal(p.HostState) // it has no value that JSON refuses
	return data
}

func decodePostings(postings map[string][]byte) core.Offered {
	offered := core.Offered{Postings: map[string]model.Posting{}}
	for owner, data := range postings {
		var p model.Posting
		if json.Unmarshal(data, &p) == nil {
			offered.Postings[owner] = p
		}
	}
	return offered
}

// do carries out an effect on the fleet. It runs on the loop, and never blocks.
func (m *member) do(e effect.Effect) {
	switch e := e.(type) {
	case effect.Listen:
		m.node.Listen(e.On)
	case effect.Post:
		var data []byte
		if len(e.Posting.Offers)+len(e.Posting.Featured) > 0 {
			data, _ = json.Marshal(e.Posting) // its parts have been stored as JSON
		}
		m.node.Post(data)
	default:
		go func() {
			if outcome := m.outcomeOf(e); outcome != nil && m.w.ctx.Err() == nil {
				m.w.inputs.Put(outcome)
			}
		}()
	}
}

func (m *member) outcomeOf(e effect.Effect) core.Input {
	ctx, cancel := context.WithTimeout(m.w.ctx, bidding.CallTimeout)
	defer cancel()
	switch e := e.(type) {
	case effect.Invite:
		for _, id := range m.node.WatchersOn(e.Host) {
			_, _ = inviteMethod.call(ctx, m, id, e.Host, api.None{}) // the first release refuses, and listens anyway
		}
	case effect.Vet:
		account, err := m.w.vet(e.Kind)
		return core.Vetted{Owner: e.Owner, Kind: e.Kind, Account: account, Err: err}
	case effect.Bid:
		award, err := bidMethod.call(ctx, m, e.Owner, "", e.Bid)
		return core.BidAnswered{Token: e.Bid.Token, Award: award, Err: err}
	case effect.Inquire:
		if report, err := inquireMethod.call(ctx, m, e.Watcher, "", e.Inquiry); err == nil {
			return core.InquiryAnswered{Watcher: e.Watcher, Inquiry: e.Inquiry, Report: report}
		}
	case effect.Report:
		_, err := reportMethod.call(ctx, m, e.Owner, "", e.Report)
		return core.ReportAnswered{Token: e.Report.Token, Err: err}
	case effect.Survey:
		return core.Surveyed{Hosts: m.list(m.w.ctx).hosts}
	}
	return nil
}
