package daemon

import (
	"cmp"
	"context"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
)

// This file has what an owner asks, for a user, of the host that runs or ran an attempt.

func askHost[Request, Reply any](ctx context.Context, m *member, name method[Request, Reply], away model.Assignment, request Request) (none Reply, _ error) {
	if m == nil {
		return none, model.ErrNoFleet
	}
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout/2)
	defer cancel()
	return name.call(ctx, m, away.Watcher, away.Host, request)
}

// guests leaves out those that have yet to arrive, or have been pruned.
func (m *member) guests(ctx context.Context, owner fleet.Peer, tokens ...string) ([]jobs.Job, error) {
	return read(ctx, m.w, model.Visitor(), func(s *core.State) (found []jobs.Job, _ error) {
		for _, token := range tokens {
			if j, here := s.Guest(owner.ID, token); here {
				found = append(found, j)
			}
		}
		return found, nil
	})
}

// A logInquiry asks for an attempt's output from an offset on.
type logInquiry struct {
	Token  string `json:"token"`
	Offset int64  `json:"offset"`
}

func (m *member) readGuestLog(ctx context.Context, from fleet.Peer, q logInquiry) ([]byte, error) {
	found, err := m.guests(ctx, from, q.Token)
	if len(found) == 0 {
		return nil, err
	}
	return m.w.readLog(&found[0], q.Offset)
}

// A tailInquiry asks at which offset an attempt's last lines begin.
type tailInquiry struct {
	Token string `json:"token"`
	Lines int    `json:"lines"`
}

func (m *member) findGuestTail(ctx context.Context, from fleet.Peer, q tailInquiry) (int64, error) {
	found, err := m.guests(ctx, from, q.Token)
	if len(found) == 0 {
		return 0, err
	}
	return m.w.findTail(&found[0], q.Lines)
}

func (m *member) inspectGuests(ctx context.Context, from fleet.Peer, tokens []string) (map[string]model.Findings, error) {
	found, err := m.guests(ctx, from, tokens...)
	attempts, byToken := latestAttempts(found), map[string]model.Findings{}
	for i, findings := range m.w.inspectAll(ctx, attempts) {
		byToken[attempts[i].job.Of.Origin.Token] = findings
	}
	return byToken, err
}

// A newLimit asks for another --time for an attempt that runs.
type newLimit struct {
	Token string        `json:"token"`
	Limit time.Duration `json:"limit_ns"`
}

func (m *member) limitGuest(ctx context.Context, from fleet.Peer, q newLimit) (none api.None, _ error) {
	found, err := m.guests(ctx, from, q.Token)
	if len(found) == 0 {
		return none, cmp.Or(err, model.Refused.Errorf("it has not arrived yet; try again in a moment"))
	}
	j := &found[0]
	if err := m.w.passLimit(ctx, j, q.Limit); err != nil {
		return none, err
	}
	r := model.EditRequest{Fields: []string{model.TimeField}, Terms: model.Terms{Need: model.Need{Time: q.Limit}}}
	reply, err := m.w.requestEdit(ctx, model.Caller{User: j.Of.User}, core.Edit{Request: &r, IDs: []int64{j.ID}, FromOwner: true})
	if err == nil && len(reply.Lines) > 0 {
		err = model.Refused.Errorf("%s", reply.Lines[0])
	}
	return none, err
}
