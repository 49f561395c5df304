package watcher

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
)

// A JobStanding says why a job waits.
type JobStanding struct {
	Job JobView `json:"job"`
	// Hosts has an entry for each host that might run it.
	Hosts []HostStanding `json:"hosts"`
}

// A HostStanding is what keeps a job off one host.
type HostStanding struct {
	Host   string `json:"host"`
	Reason string `json:"reason"`
	// Never is set if waiting will not help.
	Never bool `json:"never,omitempty"`
	// Place is its place in that host's line, from 1.
	Place     int                  `json:"place,omitempty"`
	Obstacles []placement.Obstacle `json:"obstacles,omitempty"`
	// When is the job's own condition, clause by clause.
	When *rules.Explanation `json:"when,omitempty"`
}

// WhyJob explains a job or a waiting command.
func (w *Watcher) WhyJob(ctx context.Context, c Caller, id int64) (JobStanding, error) {
	if err := w.awaitSample(ctx, func() bool { return true }); err != nil {
		return JobStanding{}, err
	}
	var offered *offer
	standing, err := read(ctx, w, c, func() (s JobStanding, err error) {
		x := w.explainer()
		switch j, v := w.jobs.byID[id], w.waiters[id]; {
		case v != nil:
			s.Job = w.waiterView(v, x)
		case w.runLease(id) != nil:
			s.Job = w.runView(w.runLease(id))
		case j == nil:
			return s, w.noSuchJob(id)
		case j.State != model.Queued:
			return JobStanding{Job: w.jobView(j, c)}, nil
		default:
			s.Job = w.jobView(j, c)
			s.Job.Reason = x.reason(id)
			if b := j.batch; b.Offer != nil && b.unmet == 0 && w.fleet.withheld(j) == "" {
				offered = new(offerOf(j))
				if b.Offer.Host == model.AnyHost && b.Offer.NotHere != "" {
					s.Hosts = append(s.Hosts, HostStanding{Host: w.host, Reason: b.Offer.NotHere, Never: true})
				}
			}
		}
		if r := w.requests[id]; r != nil {
			s.Hosts = append(s.Hosts, x.standing(r.Request))
		}
		return s, nil
	})
	if j := &standing.Job; err == nil && w.fleet != nil && j.State == model.Running && j.Host != w.host {
		if hosts, _ := w.fleet.named(ctx, j.Host); len(hosts) > 0 && hosts[0].Silent {
			j.Reason = fmt.Sprintf("%s has been %s; the job stays there until it answers, or until cancel --force", j.Host, hosts[0].Problem)
		}
	}
	if err == nil && offered != nil {
		var others []HostStanding
		others, err = w.fleet.poll(ctx, *offered)
		standing.Hosts = append(standing.Hosts, others...)
	}
	return standing, err
}

func (x *explainer) standing(r placement.Request) HostStanding {
	s := HostStanding{Host: x.w.host, Reason: x.Reason(r.ID), Place: x.Place(r.ID), Obstacles: x.Obstacles(r.ID)}
	if conditions := x.w.conditions.engine; conditions != nil {
		if when, ok := conditions.Explain(r.Need.When); ok {
			s.When = &when
		}
	}
	return s
}

// WhyRule explains a rule or an alert.
func (w *Watcher) WhyRule(ctx context.Context, c Caller, name string) (rules.Explanation, error) {
	if err := w.awaitSample(ctx, func() bool { return true }); err != nil {
		return rules.Explanation{}, err
	}
	return read(ctx, w, c, func() (rules.Explanation, error) {
		for _, a := range w.alerts {
			if a.Fleet && a.Rule() == name {
				return w.fleet.explainAlert(a)
			}
		}
		explanation, ok := w.engine.Explain(name)
		if !ok {
			return explanation, refusef("there is no rule %q; %s", name, text.Suggest(name, slices.Sorted(maps.Keys(w.rules))))
		}
		return explanation, nil
	})
}

func (m *member) explainAlert(a *model.Alert) (rules.Explanation, error) {
	if m == nil { // the fleet has left the config since
		return rules.Explanation{}, errNoFleet
	}
	l, err := m.lookoutFor(a)
	if err != nil {
		return rules.Explanation{}, err
	}
	return l.Explain(), nil
}
