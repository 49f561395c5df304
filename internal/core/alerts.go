package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// maxAlerts is the limit for each user.
const maxAlerts = 100

// AddAlert adds a rule of the caller's own. The reply has the Alert.
type AddAlert struct {
	From
	Request model.AlertRequest
}

func (in AddAlert) apply(s *State) {
	if !s.allow(in.From) || s.refuse(in.From, s.checkAlert(in.Caller, &in.Request.Alert)) {
		return
	}
	a := in.Request.Alert
	a.User, a.Created = in.Caller.User, s.out.Now()
	var err error
	if a.Routes, err = s.routes(in.Caller, in.Request.Via, in.Request.To); err == nil {
		a, err = s.addAlert(a)
	}
	if !s.refuse(in.From, err) {
		s.out.Reply(effect.Reply{Call: in.Call, Alert: a})
	}
}

func (s *State) addAlert(a model.Alert) (model.Alert, error) {
	if a.ID = s.rules.NextAlertID(s.counters.LastAlert); a.Process != nil {
		s.runs.Add(a)
	} else if err := s.rules.AddAlert(a); err != nil {
		return a, err
	}
	s.counters.LastAlert = a.ID
	s.saveCounters()
	s.sampling.RequestSample()
	return a, nil
}

func (s *State) allAlerts() []model.Alert {
	all := append(s.rules.Alerts(), s.runs.All()...)
	slices.SortFunc(all, func(a, b model.Alert) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

func (s *State) checkAlert(c model.Caller, a *model.Alert) error {
	if own := len(slices.DeleteFunc(s.allAlerts(), func(other model.Alert) bool { return other.User != c.User })); own >= maxAlerts {
		return model.Refused.Errorf("you have %d alerts, which is the limit; see `gpuwatch alert --list`", own)
	}
	if a.Process != nil {
		return checkProcessAlert(a)
	}
	need := model.Need{GPUs: a.GPUs, When: a.When}
	switch err := s.checkNeed(c, need); {
	case err != nil:
		return err
	case a.GPUs < 1 || a.When == "":
		return model.Invalid.Errorf("an alert needs --when, and --gpus of at least 1")
	case a.Fleet && !s.setup.InFleet:
		return model.ErrNoFleet
	case a.Fleet && a.Reserve > 0:
		return model.Invalid.Errorf("--reserve works on one host; for GPUs anywhere, use `gpuwatch submit --host any`")
	case a.Fleet:
		return nil
	case a.Reserve > 0:
		need.Time = a.Reserve
		return s.CheckHere(c, need)
	case s.sampling.Latest() != nil && a.GPUs > len(s.sampling.GPUs()):
		return model.Refused.Errorf("this host has only %s", text.Count(len(s.sampling.GPUs()), "GPU"))
	}
	return nil
}

// routes works out how an alert reaches the caller: by each notifier for which
// they have an address, or else by the only one that there is. To the watcher's own
// user, all of them lead.
func (s *State) routes(c model.Caller, via, to string) (routes []model.Route, err error) {
	names := slices.Sorted(maps.Keys(s.cfg.Notifiers))
	if via != "" {
		if _, err := s.cfg.Notifier(via); err != nil {
			return nil, model.Invalid.Errorf("--via: %v", err)
		}
		names = []string{via}
	}
	for _, name := range names {
		if address, ok := s.cfg.Address(name, c.Name); ok && (to == "" || to == address) {
			routes = append(routes, model.Route{Via: name, To: []string{address}})
		}
	}
	switch {
	case len(routes) > 0, len(names) == 0 && to == "":
		return routes, nil
	case len(names) != 1 && (to != "" || c.UID != s.self.User.UID):
		return nil, model.Invalid.Errorf("say which notifier to use, with --via; %s", text.Suggest("", names))
	case to != "":
		routes = []model.Route{{Via: names[0], To: []string{to}}}
		if err := s.self.Permit(c, model.ToAdminister("send an alert to an address that is not their own in the config")); err != nil {
			return nil, err
		}
	default:
		for _, name := range names {
			routes = append(routes, model.Route{Via: name})
		}
	}
	for _, route := range routes {
		if err := s.cfg.Reaches(route.Via, route.To...); err != nil {
			return nil, model.Invalid.Errorf("%v", err)
		}
	}
	return routes, nil
}

// Alerts lists the caller's, or for root all.
func (s *State) Alerts(c model.Caller) []model.Alert {
	hidden := func(a model.Alert) bool { return s.self.Permit(c, model.ToOwn(a.User, "")) != nil }
	return append([]model.Alert{}, slices.DeleteFunc(s.allAlerts(), hidden)...)
}

// CancelAlert removes one.
type CancelAlert struct {
	From
	ID int64
}

func (in CancelAlert) apply(s *State) {
	alerts := s.allAlerts()
	switch i := slices.IndexFunc(alerts, func(a model.Alert) bool { return a.ID == in.ID }); {
	case !s.allow(in.From):
	case i < 0:
		s.refuse(in.From, model.Refused.Errorf("there is no alert %d; see `gpuwatch alert --list`", in.ID))
	case s.allow(in.From, model.ToOwn(alerts[i].User, fmt.Sprintf("cancel alert %d", in.ID))):
		if alerts[i].Process != nil {
			s.runs.Remove(in.ID)
		} else {
			s.rules.RemoveAlert(in.ID)
		}
		s.out.Raise(event.Event{Type: event.AlertCancelled, User: alerts[i].User.Name, Message: fmt.Sprintf("alert %d was cancelled", in.ID)})
		s.out.Reply(effect.Reply{Call: in.Call})
	}
}
