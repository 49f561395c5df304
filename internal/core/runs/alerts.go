// Package runs owns the alerts about single processes. They tell a user that a run
// which is no job has ended, or has left its GPUs unused.
package runs

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const table = effect.Table[alert]("process_alerts") // by the Number of its id

type alert struct {
	model.Alert
	// SeenOn holds the GPUs that the process was last seen on.
	SeenOn []int `json:"seen_on,omitempty"`
	// IdleSent is set once its user has been told that it is idle.
	IdleSent bool `json:"idle_sent,omitempty"`

	// idleSince is zero unless every sample since then has shown it idle.
	idleSince time.Time
	// unknown says why the last sample could not tell.
	unknown string
}

// Alerts holds them in the order of their ids.
type Alerts struct {
	out    *effect.Buffer
	sender *messages.Sender
	all    []*alert
}

// Load takes up those of an earlier watcher.
func Load(out *effect.Buffer, sender *messages.Sender, stored effect.Stored) (*Alerts, error) {
	k := &Alerts{out: out, sender: sender}
	err := table.Each(stored, func(a alert) { k.all = append(k.all, &a) })
	if len(k.all) > 0 {
		k.watch()
	}
	return k, err
}

func (k *Alerts) watch() {
	var e effect.WatchAlerts
	for _, a := range k.all {
		e.Processes = append(e.Processes, a.Process.Process)
	}
	k.out.Do(e)
}

func (k *Alerts) save(a *alert) { table.Put(k.out, effect.Number(a.ID), *a) }

// Add takes an alert with a Process, and an id above all others.
func (k *Alerts) Add(asked model.Alert) {
	a := &alert{Alert: asked, SeenOn: asked.Process.GPUs}
	k.all = append(k.all, a)
	k.save(a)
	k.watch()
}

// Remove removes one.
func (k *Alerts) Remove(id int64) {
	k.all = slices.DeleteFunc(k.all, func(a *alert) bool { return a.ID == id })
	table.Delete(k.out, effect.Number(id))
	k.watch()
}

// All returns them by id.
func (k *Alerts) All() (alerts []model.Alert) {
	for _, a := range k.all {
		alerts = append(alerts, a.Alert)
	}
	return alerts
}

// Ended fires and removes the alerts about a process. boot is the id of the running boot.
func (k *Alerts) Ended(p model.Process, boot string) {
	for _, a := range slices.Clone(k.all) {
		if a.Process.Process != p {
			continue
		}
		what, advice := " has ended", "gpuwatch does not see its exit code, so look at its output."
		if len(a.SeenOn) > 0 {
			what = " on " + text.GPUs(a.SeenOn) + what
		}
		if p.Boot != boot {
			advice = "The host has rebooted."
		}
		k.fire(a, a.Process.Started, what, advice)
		k.Remove(a.ID)
	}
}

func (k *Alerts) fire(a *alert, since time.Time, what, advice string) {
	e := k.out.Raise(event.Event{
		Type: event.RuleFired, Rule: a.Rule(), User: a.User.Name, Job: a.Process.Run, GPUs: a.SeenOn, Since: since,
		Message: fmt.Sprintf("%s's program %s%s", a.User.Name, a.Process, what),
	})
	d := k.sender.Draft(e, a.User.Name)
	d.News, d.Cards, d.Origin = "your program "+a.Process.Name+what, k.sender.Models(a.SeenOn), a.Origin()
	d.Details = []string{fmt.Sprintf("It was started at %s, as PID %d.", d.Clock(a.Process.Started), a.Process.PID)}
	d.Facts = []string{advice}
	m := messages.Compose(d)
	for _, route := range a.Routes {
		k.sender.Send(model.Delivery{Notifier: route.Via, Message: m, Requested: true}, route.To)
	}
}

// Observe takes a snapshot whose processes have their leases. info is by PID.
func (k *Alerts) Observe(s *sampler.Snapshot, info map[int]model.ProcessInfo) {
	for _, a := range k.all {
		u := useOf(a.Process.Process, s, info)
		if len(u.gpus) > 0 && !slices.Equal(u.gpus, a.SeenOn) {
			a.SeenOn = u.gpus
			k.save(a)
		}
		if a.Process.Idle > 0 {
			k.followIdle(a, u, s.Time)
		}
	}
}

func (k *Alerts) followIdle(a *alert, u use, now time.Time) {
	switch a.unknown = u.unknown; {
	case u.busy && a.IdleSent && a.Keep:
		a.idleSince, a.IdleSent = time.Time{}, false
		k.save(a)
	case u.busy || u.unknown != "":
		a.idleSince = time.Time{}
	case a.idleSince.IsZero():
		a.idleSince = now
	case !a.IdleSent && now.Sub(a.idleSince) >= a.Process.Idle:
		a.IdleSent = true
		k.save(a)
		gpus := "any GPU"
		if len(u.gpus) > 0 {
			gpus = text.GPUs(u.gpus)
		}
		k.fire(a, a.idleSince, fmt.Sprintf(" has not used %s for %s", gpus, units.FormatDuration(a.Process.Idle)),
			"It still runs, and may hang. You will also be told when it ends.")
	}
}

// Suspend says that a sample has failed. Time without readings does not count as idle.
func (k *Alerts) Suspend() {
	for _, a := range k.all {
		a.idleSince, a.unknown = time.Time{}, "the driver does not answer"
	}
}

// Explain says how the alert with this name stands, if it is one of these.
func (k *Alerts) Explain(name string) (rules.Explanation, bool) {
	i := slices.IndexFunc(k.all, func(a *alert) bool { return a.Rule() == name })
	if i < 0 {
		return rules.Explanation{}, false
	}
	a := k.all[i]
	state, note := "inactive", "the process still runs"
	switch {
	case a.IdleSent:
		note += "; the message that it is idle has been sent"
	case a.unknown != "":
		note += "; whether it uses its GPU is unknown, because " + a.unknown
	case !a.idleSince.IsZero():
		state, note = "pending", note+", and has used no GPU for "+units.FormatDuration(k.out.Now().Sub(a.idleSince))
	}
	return rules.Explanation{Rule: name, When: text.Line(a.Condition()), State: state, Notes: []string{note}, Subjects: []rules.Finding{}}, true
}
