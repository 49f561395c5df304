package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// forwardTimeout bounds a call that a user waits for.
const forwardTimeout = 10 * time.Second

// A method is a call between watchers. Each is safe to repeat.
type method[Request, Reply any] string

const (
	inviteMethod  = method[api.None, api.None]("invite")
	bidMethod     = method[model.Bid, model.Award]("bid")
	reportMethod  = method[model.Report, api.None]("report")
	inquireMethod = method[model.Inquiry, model.Report]("inquire")
	logMethod     = method[logInquiry, []byte]("log")
	tailMethod    = method[tailInquiry, int64]("tail")
	inspectMethod = method[[]string, map[string]model.Findings]("inspect")
	limitMethod   = method[newLimit, api.None]("limit")
	whyMethod     = method[model.JobKind, model.HostStanding]("why")
	forwardMethod = method[forwarded, []byte]("forward")
)

func (m *member) handle(ctx context.Context, from fleet.Peer, name string, body []byte) []byte {
	<-m.joined
	switch name {
	case string(inviteMethod):
		return inviteMethod.serve(ctx, from, body, m.takeInvitation)
	case string(bidMethod):
		return bidMethod.serve(ctx, from, body, m.award)
	case string(reportMethod):
		return reportMethod.serve(ctx, from, body, m.takeReport)
	case string(inquireMethod):
		return inquireMethod.serve(ctx, from, body, m.answerInquiry)
	case string(logMethod):
		return logMethod.serve(ctx, from, body, m.readGuestLog)
	case string(tailMethod):
		return tailMethod.serve(ctx, from, body, m.findGuestTail)
	case string(inspectMethod):
		return inspectMethod.serve(ctx, from, body, m.inspectGuests)
	case string(limitMethod):
		return limitMethod.serve(ctx, from, body, m.limitGuest)
	case string(whyMethod):
		return whyMethod.serve(ctx, from, body, m.explainKind)
	case string(forwardMethod):
		return forwardMethod.serve(ctx, from, body, m.serveForwarded)
	}
	return api.EncodeError(model.Refused.Errorf("the watcher on %s is too old for this; upgrade it", m.w.self.Host))
}

func (method[Request, Reply]) serve(ctx context.Context, from fleet.Peer, body []byte, f func(context.Context, fleet.Peer, Request) (Reply, error)) []byte {
	var request Request
	if err := json.Unmarshal(body, &request); err != nil {
		return api.EncodeError(model.Invalid.Errorf("a call from %s is malformed: %v", from.Host, err))
	}
	return api.Encode(f(ctx, from, request))
}

func (name method[Request, Reply]) call(ctx context.Context, m *member, id, host string, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		body, err = m.node.Call(ctx, id, string(name), body)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return reply, model.Unavailable.Errorf("%s does not answer", cmp.Or(host, id))
	case err != nil:
		return reply, model.Unavailable.Errorf("cannot reach %s: %v", cmp.Or(host, id), err)
	}
	return api.Decode[Reply](body)
}

// pass gives another watcher's call to the core, unless the caller has given up.
func (m *member) pass(ctx context.Context, from fleet.Peer, input func(core.Peer) core.Input) (effect.Reply, error) {
	if err := ctx.Err(); err != nil {
		return effect.Reply{}, err
	}
	return m.w.call(ctx, func(call effect.Call) core.Input { return input(core.Peer{Call: call, ID: from.ID, Host: from.Host}) })
}

func (m *member) takeInvitation(context.Context, fleet.Peer, api.None) (api.None, error) {
	m.w.inputs.Put(core.Invited{})
	return api.None{}, nil
}

func (m *member) award(ctx context.Context, from fleet.Peer, bid model.Bid) (model.Award, error) {
	reply, err := m.pass(ctx, from, func(p core.Peer) core.Input { return core.BidReceived{Peer: p, Bid: bid} })
	if err == nil && reply.Award.Job != 0 {
		reply.Award.Environment, err = m.w.environment(reply.Submission)
	}
	return reply.Award, err
}

func (m *member) takeReport(ctx context.Context, from fleet.Peer, r model.Report) (api.None, error) {
	_, err := m.pass(ctx, from, func(p core.Peer) core.Input { return core.ReportReceived{Peer: p, Report: r} })
	return api.None{}, err
}

func (m *member) answerInquiry(ctx context.Context, from fleet.Peer, q model.Inquiry) (model.Report, error) {
	reply, err := m.pass(ctx, from, func(p core.Peer) core.Input { return core.InquiryReceived{Peer: p, Inquiry: q} })
	return reply.Report, err
}

// A forwarded request is a user's, which their own host's watcher vouches for.
type forwarded struct {
	User  model.User `json:"user"`
	Route string     `json:"route"`
	Body  []byte     `json:"body"`
}

// forward passes a request to another watcher, named by its host or its id, and
// returns the encoded answer.
func (w *Watcher) forward(ctx context.Context, c model.Caller, name, route string, body []byte) ([]byte, error) {
	if w.fleet == nil {
		return nil, model.Refused.Errorf("this host is %s, not %s, and %v", w.self.Host, text.Line(name), model.ErrNoFleet)
	}
	if err := w.self.Permit(c, model.ToLook()); err != nil {
		return nil, err
	}
	if name == model.AnyHost {
		return nil, model.Invalid.Errorf("in HOST:JOB, give the host that the job was submitted on; see `gpuwatch queue --fleet`")
	}
	hosts, err := w.fleet.named(ctx, name)
	if err != nil {
		return nil, err
	}
	// Of several on one host, the system's serves the caller, and else their own.
	h := slices.MinFunc(hosts, func(a, b model.Host) int {
		return cmp.Or(model.TrueFirst(a.System, b.System), model.TrueFirst(a.State.User == c.User, b.State.User == c.User))
	})
	if h.Silent {
		return nil, model.Unavailable.Errorf("%s is %s", h.Name, h.Problem)
	}
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	return forwardMethod.call(ctx, w.fleet, h.Watcher, h.Name, forwarded{c.User, route, body})
}

func (m *member) serveForwarded(ctx context.Context, _ fleet.Peer, f forwarded) ([]byte, error) {
	c, self := model.Visitor(), &m.w.self
	if f.User.UID >= 0 && proc.UserName(f.User.UID) == f.User.Name && (self.System() || f.User == self.User) {
		c = model.Caller{User: f.User}
	}
	return m.w.server.AnswerForwarded(ctx, c, f.Route, f.Body), nil
}
