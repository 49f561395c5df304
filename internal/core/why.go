package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/bidding"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
)

// starting is placement's word for a request that it grants.
const starting = "starting"

// An explainer says why requests wait, as of one moment.
type explainer struct {
	*placement.Explanation
	s *State
	// The rest of a sweep has the reasons of its first job, which can take long to find.
	parents, withheld map[int64]string
}

func (s *State) explainer() *explainer {
	return &explainer{s.line.Explain(s.placementHost()), s, map[int64]string{}, map[int64]string{}}
}

func remember(known map[int64]string, key int64, find func() string) string {
	if _, ok := known[key]; !ok {
		known[key] = find()
	}
	return known[key]
}

// reason is that of a queued job or a waiting command.
func (x *explainer) reason(id int64) string {
	s := x.s
	r, inLine := s.line.Get(id)
	j, isJob := s.jobs.Get(id)
	offer := j.Of.Offer
	var parents, withheld string
	if isJob {
		parents = remember(x.parents, j.Of.ID, func() string { return s.jobs.WaitsFor(id) })
	}
	if j.Ready && offer != nil {
		alike := j.Of.ID
		if j.Own != nil {
			alike = -id // no submission has this
		}
		withheld = remember(x.withheld, alike, func() string { return s.fleet.owner.Withheld(id) })
	}
	var begin string
	if !j.NotBefore.IsZero() && j.NotBefore.Equal(j.Of.Begin) {
		begin = "until " + units.FormatTime(j.NotBefore, s.out.Now()) + ", as --begin asks"
	}
	switch {
	case parents != "" && begin != "":
		return parents + ", and " + begin
	case parents != "":
		return parents
	case s.unsaved() != "":
		return s.unsaved()
	case begin != "":
		return "waits " + begin
	case !j.NotBefore.IsZero():
		return "is tried again in " + units.FormatDuration(max(j.NotBefore.Sub(s.out.Now()), time.Second).Round(time.Second))
	case withheld != "" && r.Draft == "":
		return withheld
	case !inLine && offer == nil:
		return "has just been submitted"
	case !inLine && offer.Host != model.AnyHost:
		return fmt.Sprintf("offered to %s; `gpuwatch why %d` shows that host's answer", offer.Host, id)
	case !inLine:
		return "offered to the fleet"
	case r.Need.GPUs > 0 && s.sampling.Failure() != nil:
		return "cannot read the GPUs: " + s.sampling.Failure().Error()
	}
	switch reason := cmp.Or(x.Reason(id), starting); {
	case reason == starting && s.awaitsSurvey():
		return "counting the GPUs held on other hosts"
	case reason == starting:
		return cmp.Or(r.Failure, starting)
	case s.givingWayTo(id) != "":
		return s.givingWayTo(id)
	case offer != nil:
		return "offered to the fleet; here: " + reason
	default:
		return reason
	}
}

// unsaved is the reason of every job while commits fail.
func (s *State) unsaved() string {
	if s.out.Failure() == nil {
		return ""
	}
	return "the state cannot be saved: " + s.out.Failure().Error()
}

// WhyJob explains a job or a waiting command, as far as this host knows. If other
// hosts should be asked too, it also returns the job's kind.
func (s *State) WhyJob(c model.Caller, id int64) (standing model.JobStanding, offered *model.JobKind, err error) {
	x := s.explainer()
	r, inLine := s.line.Get(id)
	j, isJob := s.jobs.Get(id)
	switch l, runs := s.runLease(id); {
	case isJob:
		standing.Job = x.jobView(c, &j)
	case inLine && r.Command != nil:
		standing.Job = x.commandView(r)
	case runs:
		standing.Job = s.runView(l)
	default:
		return standing, nil, s.noSuchJob(id)
	}
	if offer := j.Of.Offer; offer != nil && j.Ready && s.fleet.owner.Withheld(id) == "" {
		offered = new(bidding.KindOf(&j))
		if offer.Host == model.AnyHost && offer.NotHere != "" {
			standing.Hosts = append(standing.Hosts, model.HostStanding{Host: s.self.Host, Reason: offer.NotHere, Never: true})
		}
	}
	if inLine {
		standing.Hosts = append(standing.Hosts, s.standing(x.Explanation, r.Request))
	}
	return standing, offered, nil
}

func (s *State) standing(x *placement.Explanation, r placement.Request) model.HostStanding {
	shown := s.sampling.Fresh()
	if views := mig.Views(shown); slices.ContainsFunc(views, r.Need.Suits) { // the obstacles tell of the others
		shown = views[slices.IndexFunc(views, r.Need.Suits)].Snapshot
	}
	return model.HostStanding{
		Host: s.self.Host, Reason: x.Reason(r.ID), Place: x.Place(r.ID), Obstacles: x.Obstacles(r.ID),
		When: s.line.ExplainCondition(r.Need.When, shown),
	}
}

// WhyNotHere explains what keeps another watcher's jobs off this host.
func (s *State) WhyNotHere(owner string, kind model.JobKind) (standing model.HostStanding) {
	r := placement.Request{User: kind.User.Name, Submitted: s.out.Now(), Need: kind.Need}
	if place, ok := s.fleet.bidder.Place(owner, kind); ok {
		r.ID = place
		return s.standing(s.line.Explain(s.placementHost()), r)
	}
	// A busy host may not have seen the offer.
	s.line.ExplainWith(s.placementHost(), r, func(x *placement.Explanation) { standing = s.standing(x, r) })
	return standing
}

// WhyRule explains a rule or an alert.
func (s *State) WhyRule(name string) (rules.Explanation, error) {
	if explanation, ok := s.runs.Explain(name); ok {
		return explanation, nil
	}
	return s.rules.Explain(name)
}
