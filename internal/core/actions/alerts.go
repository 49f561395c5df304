package actions

import (
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/perhost"
	"github.com/gpuwatch/gpuwatch/rules"
)

const alertTable = effect.Table[model.Alert]("alerts") // by the Number of its id

type alert struct {
	model.Alert
	// onHosts follows one that looks at the whole fleet.
	onHosts *perhost.Rule
}

func alertRule(a *model.Alert) config.Rule {
	rule := config.Rule{Rule: rules.Rule{Name: a.Rule(), When: a.When, Each: rules.GPU, For: a.For, MinGPUs: a.GPUs}}
	if a.Reserve > 0 && !a.Keep {
		// Or its one firing would be spent on GPUs that cannot be reserved.
		rule.When = "(" + a.When + ") and healthy and not leased"
	}
	if a.Reserve > 0 {
		rule.Do = append(rule.Do, config.Action{Allocate: &config.Allocate{User: a.User.Name, GPUs: a.GPUs, TTL: a.Reserve}})
	}
	for _, route := range a.Routes {
		rule.Do = append(rule.Do, config.Action{Notify: &config.Notify{Via: []string{route.Via}, To: route.To}})
	}
	return rule
}

func newAlert(a model.Alert, saved []byte) (_ *alert, err error) {
	made := &alert{Alert: a}
	if a.Fleet {
		made.onHosts, err = perhost.New(alertRule(&a).Rule, saved)
	}
	return made, err
}

func (r *Rules) loadAlert(stored model.Alert, all effect.Stored) {
	saved, _ := engineTable.Get(all, stored.Rule()) // without it, the alert starts afresh
	a, err := newAlert(stored, saved)
	if err != nil {
		r.out.Logf("alert %d is dropped: %v", stored.ID, err)
		alertTable.Delete(r.out, effect.Number(stored.ID))
		return
	}
	r.alerts[a.ID] = a
}

// NextAlertID returns the first id after last that no rule has in its name.
func (r *Rules) NextAlertID(last int64) int64 {
	next := model.Alert{ID: last + 1}
	for r.byName[next.Rule()] != nil {
		next.ID++
	}
	return next.ID
}

// AddAlert takes one with an id from NextAlertID.
func (r *Rules) AddAlert(asked model.Alert) error {
	a, err := newAlert(asked, nil)
	if err == nil {
		r.alerts[a.ID] = a
		err = r.SetConfig(r.cfg)
	}
	if err != nil {
		delete(r.alerts, a.ID)
		return model.Invalid.Errorf("%v", err)
	}
	alertTable.Put(r.out, effect.Number(a.ID), asked)
	return nil
}

// RemoveAlert removes one that exists.
func (r *Rules) RemoveAlert(id int64) {
	engineTable.Delete(r.out, r.alerts[id].Rule())
	alertTable.Delete(r.out, effect.Number(id))
	delete(r.alerts, id)
	_ = r.SetConfig(r.cfg) // the rest were accepted before
}

// Alerts returns them by id.
func (r *Rules) Alerts() (alerts []model.Alert) {
	for _, id := range slices.Sorted(maps.Keys(r.alerts)) {
		alerts = append(alerts, r.alerts[id].Alert)
	}
	return alerts
}

func (r *Rules) alertOf(rule string) *alert {
	for _, a := range r.alerts {
		if a.Rule() == rule {
			return a
		}
	}
	return nil
}

// endAlertOf ends an alert that has fired, if it was for one time.
func (r *Rules) endAlertOf(rule string) {
	if a := r.alertOf(rule); a != nil && !a.Keep {
		r.RemoveAlert(a.ID)
	}
}

// WatchesFleet reports whether an alert looks at other hosts.
func (r *Rules) WatchesFleet() bool {
	return slices.ContainsFunc(r.Alerts(), func(a model.Alert) bool { return a.Fleet })
}

// StepFleet takes those alerts through the latest snapshot of each host.
func (r *Rules) StepFleet(hosts []model.Host) {
	for _, id := range slices.Sorted(maps.Keys(r.alerts)) {
		for _, h := range hosts {
			if a := r.alerts[id]; a != nil && a.Fleet {
				r.stepOnHost(a, h)
			}
		}
	}
}

func (r *Rules) stepOnHost(a *alert, h model.Host) {
	for _, c := range a.onHosts.Step(h.Name, h.Fresh()) {
		c.Event = r.out.Raise(c.Event)
		engineTable.Put(r.out, a.Rule(), a.onHosts.Save())
		if c.Event.Type == event.RuleFired {
			rule := alertRule(&a.Alert)
			r.perform(&firing{Change: c, rule: &rule, actions: rule.Do})
			r.endAlertOf(rule.Name)
			return
		}
	}
}
