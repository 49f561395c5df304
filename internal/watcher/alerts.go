package watcher

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
)

// mostAlerts is the limit for each user.
const mostAlerts = 100

func alertRule(a *model.Alert) config.Rule {
	rule := config.Rule{Rule: rules.Rule{Name: a.Rule(), When: a.When, Each: rules.GPU, For: a.For, MinGPUs: a.GPUs}}
	if a.Reserve > 0 && !a.Keep {
		// Or its one firing would be spent on GPUs that cannot be reserved.
		rule.When = "(" + a.When + ") and healthy and not leased"
	}
	if a.Reserve > 0 {
		rule.Do = append(rule.Do, config.Action{Allocate: &config.Allocate{User: a.User.Name, GPUs: a.GPUs, TTL: a.Reserve}})
	}
	for _, r := range a.Routes {
		rule.Do = append(rule.Do, config.Action{Notify: &config.Notify{Via: []string{r.Via}, To: r.To}})
	}
	return rule
}

// An AlertRequest is an alert, with the notifier and address that were asked for.
type AlertRequest struct {
	model.Alert
	Via string `json:"via"`
	To  string `json:"to"`
}

// AddAlert adds a rule of the caller's own.
func (w *Watcher) AddAlert(ctx context.Context, c Caller, r AlertRequest) (model.Alert, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return model.Alert{}, err
	}
	return write(ctx, w, c, func() (_ model.Alert, err error) {
		a := r.Alert
		if err := w.checkAlert(c, a); err != nil {
			return a, err
		}
		if a.Routes, err = w.routes(c, r.Via, r.To); err != nil {
			return a, err
		}
		for a.ID = w.vitals.LastAlert + 1; w.rules[a.Rule()] != nil; {
			a.ID++ // the config has a rule of that name
		}
		a.User, a.Created, w.vitals.LastAlert, w.alerts[a.ID] = c.User, time.Now(), a.ID, &a
		if err := w.useRules(w.cfg); err != nil {
			delete(w.alerts, a.ID)
			return a, invalidf("%v", err)
		}
		w.saveVitals()
		alertTable.Put(w.change(), number(a.ID), a)
		w.wantSample()
		return a, nil
	})
}

func (w *Watcher) checkAlert(c Caller, a model.Alert) error {
	need := model.Need{GPUs: a.GPUs, When: a.When}
	mine := 0
	for _, other := range w.alerts {
		mine += rank(other.User == c.User)
	}
	switch err := w.checkNeed(c, need); {
	case err != nil:
		return err
	case a.GPUs < 1 || a.When == "":
		return invalidf("an alert needs --when, and --gpus of at least 1")
	case mine >= mostAlerts:
		return refusef("you have %d alerts, which is the limit; see `gpuwatch alert --list`", mine)
	case a.Fleet && w.fleet == nil:
		return errNoFleet
	case a.Fleet && a.Reserve > 0:
		return invalidf("--reserve works on one host; for GPUs anywhere, use `gpuwatch submit --host any`")
	case a.Fleet:
		return nil
	case a.Reserve > 0:
		return w.feasible(need)
	case w.sampling.latest != nil && a.GPUs > len(w.sampling.gpus()):
		return refusef("this host has only %s", text.Count(len(w.sampling.gpus()), "GPU"))
	}
	return nil
}

// routes works out how an alert reaches the caller: by each notifier for which
// they have an address, or else by the only one that there is. To the watcher's own
// user, all of them lead.
func (w *Watcher) routes(c Caller, via, to string) (routes []model.Route, err error) {
	names := slices.Sorted(maps.Keys(w.cfg.Notifiers))
	if via != "" {
		if _, err := w.cfg.Notifier(via); err != nil {
			return nil, invalidf("--via: %v", err)
		}
		names = []string{via}
	}
	for _, name := range names {
		if address, ok := w.cfg.Address(name, c.Name); ok && (to == "" || to == address) {
			routes = append(routes, model.Route{Via: name, To: []string{address}})
		}
	}
	switch {
	case len(routes) > 0, len(names) == 0 && to == "":
		return routes, nil
	case len(names) != 1 && (to != "" || c.UID != w.user.UID):
		return nil, invalidf("say which notifier to use, with --via; %s", text.Suggest("", names))
	case to != "":
		routes = []model.Route{{Via: names[0], To: []string{to}}}
		if err := w.permit(c, administer("send an alert to another address than the one that the config has for them")); err != nil {
			return nil, err
		}
	default:
		for _, name := range names {
			routes = append(routes, model.Route{Via: name})
		}
	}
	for _, route := range routes {
		if err := w.cfg.Reaches(route.Via, route.To...); err != nil {
			return nil, invalidf("%v", err)
		}
	}
	return routes, nil
}

// Alerts lists the caller's, or for root all.
func (w *Watcher) Alerts(ctx context.Context, c Caller, _ None) ([]model.Alert, error) {
	return read(ctx, w, c, func() ([]model.Alert, error) {
		alerts := []model.Alert{}
		for _, id := range slices.Sorted(maps.Keys(w.alerts)) {
			if a := w.alerts[id]; w.permit(c, own(a.User, "")) == nil {
				alerts = append(alerts, *a)
			}
		}
		return alerts, nil
	})
}

// CancelAlert removes one.
func (w *Watcher) CancelAlert(ctx context.Context, c Caller, id int64) (None, error) {
	return write(ctx, w, c, func() (None, error) {
		a := w.alerts[id]
		if a == nil {
			return None{}, refusef("there is no alert %d; see `gpuwatch alert --list`", id)
		}
		err := w.permit(c, own(a.User, fmt.Sprintf("cancel alert %d", id)))
		if err == nil {
			w.removeAlert(a)
		}
		return None{}, err
	})
}

// alertFired ends an alert that was for one time.
func (w *Watcher) alertFired(rule string) {
	for _, a := range w.alerts {
		if !a.Keep && a.Rule() == rule {
			w.removeAlert(a)
		}
	}
}

func (w *Watcher) removeAlert(a *model.Alert) {
	delete(w.alerts, a.ID)
	alertTable.Delete(w.change(), number(a.ID))
	engineTable.Delete(w.change(), a.Rule())
	_ = w.useRules(w.cfg) // the rest were accepted before
}
