package watcher

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// named returns the watchers with this id or on this host, or all for
// model.AnyHost. It runs off the loop.
func (m *member) named(ctx context.Context, name string) ([]Host, error) {
	// A log that is followed, or a question to every host, need not read them all each time.
	if r := m.roll.Load(); r != nil && name != model.AnyHost && time.Since(r.taken) < beat {
		if hosts := r.named(name); len(hosts) > 0 && !slices.ContainsFunc(hosts, func(h Host) bool { return h.Silent }) {
			return hosts, nil
		}
	}
	r, err := m.callRoll(ctx)
	switch hosts := r.named(name); {
	case err != nil || len(hosts) > 0:
		return hosts, err
	case r.cutOff:
		return nil, unavailablef("cannot look for the host %q while Redis is away", name)
	}
	var names []string
	for _, h := range Machines(r.hosts) {
		names = append(names, h.Name)
	}
	return nil, refusef("the fleet has no host %q; %s", name, text.Suggest(name, names))
}

func (r roll) named(name string) []Host {
	return slices.DeleteFunc(slices.Clone(r.hosts), func(h Host) bool { return name != model.AnyHost && name != h.Name && name != h.Watcher })
}

// A forwarded request is a user's, which their own host's watcher vouches for.
type forwarded struct {
	User  model.User `json:"user"`
	Route string     `json:"route"`
	Body  []byte     `json:"body"`
}

// Serves reports whether a host name or a watcher's id means this watcher.
func (w *Watcher) Serves(name string) bool { return name == "" || name == w.host || name == w.db.ID() }

// Forward passes a request to another watcher, named by its host or its id, and
// returns the encoded answer.
func (w *Watcher) Forward(ctx context.Context, c Caller, name, route string, body []byte) ([]byte, error) {
	if w.fleet == nil {
		return nil, refusef("this host is %s, not %s, and %v", w.host, text.Line(name), errNoFleet)
	}
	if err := w.permit(c, use); err != nil {
		return nil, err
	}
	if name == model.AnyHost {
		return nil, invalidf("a job is named by the host that it was submitted on; see `gpuwatch queue --fleet`")
	}
	hosts, err := w.fleet.named(ctx, name)
	if err != nil {
		return nil, err
	}
	// Of several on one host, the system's serves the caller, and else their own.
	h := slices.MaxFunc(hosts, func(a, b Host) int {
		return cmp.Or(rank(a.System)-rank(b.System), rank(a.state.User == c.User)-rank(b.state.User == c.User))
	})
	if h.Silent {
		return nil, unavailablef("%s is %s", h.Name, h.Problem)
	}
	ctx, cancel := context.WithTimeout(ctx, forwardDeadline)
	defer cancel()
	return forwardMethod.call(ctx, w.fleet, h.Watcher, h.Name, forwarded{c.User, route, body})
}

func (m *member) serveForwarded(ctx context.Context, _ fleet.Peer, f forwarded) ([]byte, error) {
	c := Visitor()
	if f.User.UID >= 0 && proc.UserName(f.User.UID) == f.User.Name && (m.w.system() || f.User == m.w.user) {
		c = Caller{User: f.User}
	}
	return m.w.options.Serve(ctx, m.w, c, f.Route, f.Body), nil
}
