package slack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	reserveFor  = time.Hour
	reserveNote = "reserved in Slack"
)

func (s *session) reserve(ctx context.Context, args []string) (answer, error) {
	count, badCount := countOf(args)
	duration, badTime := durationOf(args)
	me, stranger := s.account()
	if err := cmp.Or(badCount, badTime, stranger); err != nil {
		return nil, err
	}
	hosts, err := s.hosts(ctx)
	if err != nil {
		return nil, err
	}
	r := model.ReserveRequest{Lease: event.NewID(), GPUs: count, Time: duration, Note: reserveNote}
	var refusal error
	for _, h := range bestHosts(hosts, count) {
		grant, err := api.Reserve.Call(ctx, me.On(h.Name), r)
		if err == nil {
			return say("%s on %s %s yours until %s.\nYour next `gpuwatch run` or `gpuwatch submit` there starts on what you reserved. "+
				"Programs started without gpuwatch can still take it.\nTo give it back: /gpu release",
				text.GPUs(grant.GPUs), h.Name, isOrAre(grant.GPUs), s.clock(duration)), nil
		}
		if !model.Refused.Is(err) { // it may have been done, so no other host is asked
			return nil, err
		}
		refusal = cmp.Or(refusal, fmt.Errorf("%s: %w", h.Name, err))
	}
	return say("Nothing was reserved.\n%v\nTo get a message when GPUs are free: /gpu alert %d", refusal, count), nil
}

func durationOf(args []string) (time.Duration, error) {
	if len(args) < 2 {
		return reserveFor, nil
	}
	d, err := units.ParseDuration(args[1])
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a length of time; write one such as 30m or 2h", args[1])
	}
	return d, nil
}

func (s *session) clock(after time.Duration) string { return units.FormatTime(s.now.Add(after), s.now) }

// bestHosts returns a few that have room, the fullest first so that large requests
// still fit elsewhere. If none has, it returns the one that comes nearest, to say why.
func bestHosts(hosts []model.Host, count int) []model.Host {
	const maxAsked = 3
	hosts = model.Machines(hosts)
	free := map[string]int{}
	for _, h := range hosts {
		free[h.Name] = len(freeGPUs(h))
	}
	slices.SortStableFunc(hosts, func(a, b model.Host) int {
		return cmp.Or(model.TrueFirst(a.Stale, b.Stale), cmp.Compare(free[a.Name], free[b.Name]))
	})
	if first := slices.IndexFunc(hosts, func(h model.Host) bool { return free[h.Name] >= count }); first >= 0 {
		return hosts[first:min(first+maxAsked, len(hosts))]
	}
	return hosts[max(len(hosts)-1, 0):]
}

// release gives back the member's leases that only the clock holds, on every host.
func (s *session) release(ctx context.Context, _ []string) (answer, error) {
	me, err := s.account()
	if err != nil {
		return nil, err
	}
	hosts, err := s.hosts(ctx)
	var done, failed part
	api.Leases.CallEach(ctx, s.visitor, hosts, api.None{}, func(h model.Host, leases []sampler.Lease, err error) {
		var r model.LeaseRequest
		for _, l := range leases {
			if string(l.User) == me.name && l.PID == nil && l.Job == nil && !l.Foreign {
				r.IDs = append(r.IDs, l.ID)
			}
		}
		if len(r.IDs) > 0 {
			var gpus []int
			if gpus, err = api.Release.Call(ctx, me.On(h.Watcher), r); err == nil {
				done.lines = append(done.lines, fmt.Sprintf("You have released %s on %s.", text.GPUs(gpus), h.Name))
			}
		}
		if err != nil {
			failed.lines = append(failed.lines, fmt.Sprintf("Nothing was released on %s: %v.", h.Name, err))
		}
	})
	if len(done.lines)+len(failed.lines) == 0 {
		return say("You have no reserved GPU. To stop a job: /gpu cancel JOB"), err
	}
	return answer{done, failed}, err
}
