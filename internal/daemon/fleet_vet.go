package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/bidding"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// This file tells which hosts can run a kind of job.

// firstAsked is how many hosts are asked whether they can run a job before all are.
const firstAsked = 4

// offerFor returns how a request is to be offered, or nil if it is for this host
// alone. It refuses one that no host can ever run.
func (w *Watcher) offerFor(ctx context.Context, c model.Caller, r *model.SubmitRequest) (*model.Offer, error) {
	if r.Host == "" {
		return nil, nil
	}
	kind := model.JobKind{Offer: model.Offer{Host: r.Host, Dir: r.Dir}, User: c.User, Need: r.Need, Program: r.Program(&r.Commands[0]), Features: r.Terms.Features()}
	for _, entry := range r.Env {
		if path, ok := strings.CutPrefix(string(entry), "PATH="); ok {
			kind.Path = model.Raw(path)
		}
	}
	if r.Host == w.self.Host {
		if _, err := w.vet(kind); err != nil {
			return nil, model.Refused.Errorf("%v", err)
		}
		return nil, nil
	}
	if w.fleet == nil {
		return nil, model.ErrNoFleet
	}
	if _, err := read(ctx, w, c, func(s *core.State) (api.None, error) { return api.None{}, s.CheckAnywhere(c, r.Need) }); err != nil {
		return nil, err
	}
	return w.fleet.findHost(ctx, kind)
}

func (m *member) findHost(ctx context.Context, kind model.JobKind) (*model.Offer, error) {
	notHere := m.unable(ctx, kind)
	if notHere == nil {
		return &kind.Offer, nil
	}
	hosts, err := m.named(ctx, kind.Host)
	if err != nil {
		return nil, err
	}
	// One host that can run it is enough, so a few are asked before the rest.
	offer, few := kind.Offer, min(len(hosts), firstAsked)
	offer.NotHere = notHere.Error()
	var reasons []string
	for _, some := range [][]model.Host{hosts[:few], hosts[few:]} {
		for _, other := range m.poll(ctx, kind, some) {
			if !other.Never {
				return &offer, nil
			}
			reasons = append(reasons, fmt.Sprintf("on %s, %s", other.Host, other.Reason))
		}
	}
	if kind.Host == model.AnyHost {
		reasons = append(reasons, fmt.Sprintf("on %s, %s", m.w.self.Host, offer.NotHere))
	}
	return nil, model.Refused.Errorf("no host can run this: %s", strings.Join(reasons, "; "))
}

// poll asks each of these hosts but this one what stands in the way of a kind.
func (m *member) poll(ctx context.Context, kind model.JobKind, hosts []model.Host) []model.HostStanding {
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h model.Host) bool { return h.Watcher == m.w.self.ID })
	ctx, cancel := context.WithTimeout(ctx, bidding.CallTimeout)
	defer cancel()
	standings := make([]model.HostStanding, len(hosts))
	var calls sync.WaitGroup
	for i, h := range hosts {
		switch had := len(h.Snapshot.GPUs); {
		case h.Silent && had > 0 && had < kind.Need.GPUs:
			standings[i] = model.HostStanding{Host: h.Name, Reason: fmt.Sprintf("%s, and had only %s", h.Problem, text.Count(had, "GPU")), Never: true}
		case h.Silent:
			standings[i] = model.HostStanding{Host: h.Name, Reason: h.Problem}
		case len(kind.Lacking(h.State.Features)) > 0:
			reason := "its watcher is an older gpuwatch that does not know --" + strings.Join(kind.Lacking(h.State.Features), " and --")
			standings[i] = model.HostStanding{Host: h.Name, Reason: reason, Never: true}
		default:
			calls.Go(func() {
				var err error
				if standings[i], err = whyMethod.call(ctx, m, h.Watcher, h.Name, kind); err != nil {
					standings[i] = model.HostStanding{Host: h.Name, Reason: err.Error()}
				}
			})
		}
	}
	calls.Wait()
	return standings
}

// vet returns who would run a kind of job here, if this host has its user, its folder
// and its program. That is nil for a personal watcher.
func (w *Watcher) vet(kind model.JobKind) (found *model.Account, err error) {
	var account *runner.Account
	switch user := kind.User; {
	case !w.self.System() && user != w.self.User:
		return nil, fmt.Errorf("its watcher serves only %s (uid %d)", w.self.User.Name, w.self.User.UID)
	case w.self.System():
		if account, err = runner.Lookup(user.Name); err != nil || account.UID != user.UID || proc.UserName(user.UID) != user.Name {
			return nil, fmt.Errorf("there is no user %s with uid %d", user.Name, user.UID)
		}
		found = &model.Account{UID: account.UID, GID: account.GID, Groups: account.Groups}
	}
	var env []string
	if kind.Path != "" {
		env = []string{"PATH=" + string(kind.Path)}
	}
	return found, account.Do(func() error {
		_, err := runner.LookPath(string(kind.Program), string(kind.Dir), env)
		return err
	})
}

// unable says why this host can never run a kind of job, if it cannot.
func (m *member) unable(ctx context.Context, kind model.JobKind) error {
	if kind.Host != model.AnyHost && kind.Host != m.w.self.Host {
		return fmt.Errorf("it is for %s", kind.Host)
	}
	if _, err := m.w.vet(kind); err != nil {
		return err
	}
	_, err := read(ctx, m.w, model.Visitor(), func(s *core.State) (api.None, error) {
		return api.None{}, s.CheckHere(model.Caller{User: kind.User}, kind.Need)
	})
	return err
}

func (m *member) explainKind(ctx context.Context, from fleet.Peer, kind model.JobKind) (model.HostStanding, error) {
	if err := m.unable(ctx, kind); err != nil {
		return model.HostStanding{Host: m.w.self.Host, Reason: err.Error(), Never: true}, nil
	}
	return read(ctx, m.w, model.Visitor(), func(s *core.State) (model.HostStanding, error) { return s.WhyNotHere(from.ID, kind), nil })
}

// explain adds what other hosts have to say of a job. offered is its kind, if they may take it.
func (m *member) explain(ctx context.Context, standing model.JobStanding, offered *model.JobKind) (model.JobStanding, error) {
	if j := &standing.Job; j.State == model.Running && j.Host != m.w.self.Host {
		if hosts, _ := m.named(ctx, j.Host); len(hosts) > 0 && hosts[0].Silent {
			j.Reason = fmt.Sprintf("%s has been %s; the job stays there until it answers, or until cancel --force", j.Host, hosts[0].Problem)
		}
	}
	if offered == nil {
		return standing, nil
	}
	hosts, err := m.named(ctx, offered.Host)
	standing.Hosts = append(standing.Hosts, m.poll(ctx, *offered, hosts)...)
	return standing, err
}
