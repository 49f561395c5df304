package watcher

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// This file tells which hosts can run an offer. All but checkOffer and unfit runs
// off the loop.

// offerFor returns how a request is to be offered, or nil if it is for this host
// alone. It refuses one that no host can ever run.
func (w *Watcher) offerFor(ctx context.Context, c Caller, r *SubmitRequest) (*model.Offer, error) {
	if r.Host == "" {
		return nil, nil
	}
	o := offer{Offer: model.Offer{Host: r.Host, Dir: r.Dir}, User: c.User, Need: r.Need, Program: r.Commands[0].Args[0]}
	for _, entry := range r.Env {
		if path, ok := strings.CutPrefix(string(entry), "PATH="); ok {
			o.Path = model.Raw(path)
		}
	}
	if r.Host == w.host {
		if _, err := w.vet(o); err != nil {
			return nil, refusef("%v", err)
		}
		return nil, nil
	}
	if w.fleet == nil {
		return nil, errNoFleet
	}
	if _, err := read(ctx, w, c, func() (None, error) { return None{}, w.checkOffer(c, r.Need) }); err != nil {
		return nil, err
	}
	notHere := w.fleet.unable(ctx, o)
	if notHere == nil {
		return &o.Offer, nil
	}
	others, err := w.fleet.poll(ctx, o)
	if err != nil {
		return nil, err
	}
	o.NotHere = notHere.Error()
	if r.Host == model.AnyHost {
		others = append(others, HostStanding{Host: w.host, Reason: o.NotHere, Never: true})
	}
	var reasons []string
	for _, other := range others {
		if !other.Never {
			return &o.Offer, nil
		}
		reasons = append(reasons, fmt.Sprintf("on %s, %s", other.Host, other.Reason))
	}
	return nil, refusef("no host can run this: %s", strings.Join(reasons, "; "))
}

// checkOffer refuses what no host could be given.
func (w *Watcher) checkOffer(c Caller, n model.Need) error {
	if quota := w.cfg.Queue.MaxGPUsPerUser; quota > 0 && n.GPUs > quota {
		return refusef("asked for %d GPUs, but queue.max_gpus_per_user is %d", n.GPUs, quota)
	}
	return w.checkNeed(c, n)
}

// poll asks each other host that an offer is for what stands in its way.
func (m *member) poll(ctx context.Context, o offer) ([]HostStanding, error) {
	if m == nil {
		return nil, nil
	}
	hosts, err := m.named(ctx, o.Host)
	hosts = slices.DeleteFunc(hosts, func(h Host) bool { return h.Watcher == m.w.db.ID() })
	ctx, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	standings := make([]HostStanding, len(hosts))
	var calls sync.WaitGroup
	for i, h := range hosts {
		if h.Silent {
			standings[i] = HostStanding{Host: h.Name, Reason: h.Problem}
			if had := len(h.Snapshot.GPUs); had > 0 && had < o.Need.GPUs {
				standings[i].Reason, standings[i].Never = fmt.Sprintf("%s, and had only %s", h.Problem, text.Count(had, "GPU")), true
			}
			continue
		}
		calls.Go(func() {
			standing, err := whyMethod.call(ctx, m, h.Watcher, h.Name, o)
			standings[i] = standing
			if err != nil {
				standings[i] = HostStanding{Host: h.Name, Reason: err.Error()}
			}
		})
	}
	calls.Wait()
	return standings, err
}

// vet returns who would run an offer here, if this host has its user, its folder
// and its program.
func (w *Watcher) vet(o offer) (account *runner.Account, err error) {
	switch {
	case !w.system() && o.User != w.user:
		return nil, fmt.Errorf("its watcher serves only %s (uid %d)", w.user.Name, w.user.UID)
	case w.system():
		if account, err = runner.Lookup(o.User.Name); err != nil || account.UID != o.User.UID || proc.UserName(o.User.UID) != o.User.Name {
			return nil, fmt.Errorf("there is no user %s with uid %d", o.User.Name, o.User.UID)
		}
	}
	var env []string
	if o.Path != "" {
		env = []string{"PATH=" + string(o.Path)}
	}
	return account, account.Do(func() error {
		_, err := runner.LookPath(string(o.Program), string(o.Dir), env)
		return err
	})
}

// unable says why this host can never run an offer, if it cannot.
func (m *member) unable(ctx context.Context, o offer) error {
	w := m.w
	if o.Host != model.AnyHost && o.Host != w.host {
		return fmt.Errorf("it is for %s", o.Host)
	}
	if _, err := w.vet(o); err != nil {
		return err
	}
	_, err := read(ctx, w, Visitor(), func() (None, error) { return None{}, m.unfit(o) })
	return err
}

// unfit is the part of unable that runs on the loop.
func (m *member) unfit(o offer) error {
	if err := m.w.checkNeed(Caller{User: o.User}, o.Need); err != nil {
		return err
	}
	return m.w.feasible(o.Need)
}

func (m *member) explainOffer(ctx context.Context, from fleet.Peer, o offer) (HostStanding, error) {
	w := m.w
	if err := m.unable(ctx, o); err != nil {
		return HostStanding{Host: w.host, Reason: err.Error(), Never: true}, nil
	}
	return read(ctx, w, Visitor(), func() (HostStanding, error) {
		r := placement.Request{User: o.User.Name, Submitted: time.Now(), Need: o.Need}
		if t := m.bidder.wants[wantKey{from.ID, o.key()}]; t != nil && len(t.requests) > 0 {
			r.ID = t.requests[0].ID
		} else {
			w.queue.Add(r) // a busy host may not have seen the offer
			defer w.queue.Remove(r.ID)
			w.conditions.step(w.queue.Conditions(), w.fresh())
		}
		return w.explainer().standing(r), nil
	})
}
