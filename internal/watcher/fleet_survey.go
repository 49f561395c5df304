package watcher

import (
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/perhost"
)

// survey reads the other hosts once a beat, if a quota or an alert needs them.
func (m *member) survey(now time.Time) {
	w := m.w
	needed := w.cfg.Queue.MaxGPUsPerUser > 0
	for _, a := range w.alerts {
		needed = needed || a.Fleet
	}
	if !needed || m.surveying || now.Sub(m.surveyed) < beat-choresEvery/2 {
		return
	}
	m.surveying, m.surveyed = true, now
	go func() {
		hosts, _ := w.Hosts(w.ctx, Visitor(), None{}) // it fails only when the watcher stops
		w.post(func() {
			m.surveying, m.peers, m.owner.changed = false, hosts, true
			m.runAlerts()
		})
	}()
}

// elsewhere counts the GPUs that each user holds on other hosts: exactly for this
// watcher's own jobs, and as of the last beat for the rest.
func (m *member) elsewhere() map[string]int {
	if m == nil || m.w.cfg.Queue.MaxGPUsPerUser == 0 {
		return nil
	}
	// Leases of this host's other watchers are in the snapshot already.
	held, self := map[string]int{}, m.w.db.ID()
	for _, j := range m.w.jobs.active {
		if j.Away != nil && j.Away.Host != m.w.host {
			held[j.batch.User.Name] += len(j.GPUs)
		}
	}
	for _, h := range m.peers {
		for owner, users := range h.state.Held {
			for user, gpus := range users {
				if owner != self && h.Name != m.w.host && !h.Silent {
					held[user] += gpus
				}
			}
		}
	}
	return held
}

func (m *member) runAlerts() {
	w := m.w
	for id := range m.lookouts {
		if w.alerts[id] == nil {
			delete(m.lookouts, id)
		}
	}
	for _, a := range w.alerts {
		if a.Fleet {
			m.runAlert(a)
		}
	}
}

// lookoutFor returns what follows a fleet alert, as it was last saved.
func (m *member) lookoutFor(a *model.Alert) (*perhost.Rule, error) {
	if l := m.lookouts[a.ID]; l != nil {
		return l, nil
	}
	saved, err := engineTable.Get(m.w.db, a.Rule())
	if err != nil {
		return nil, err
	}
	l, err := perhost.New(alertRule(a).Rule, saved)
	if err == nil {
		m.lookouts[a.ID] = l
	}
	return l, err
}

func (m *member) runAlert(a *model.Alert) {
	w, rule := m.w, alertRule(a)
	l, err := m.lookoutFor(a)
	if err != nil {
		w.remark("alert %d is dropped: %v", a.ID, err)
		w.removeAlert(a)
		return
	}
	for _, h := range Machines(m.peers) {
		for _, c := range l.Step(h.Name, h.Fresh()) {
			c.Event = w.emit(c.Event)
			engineTable.Put(w.change(), a.Rule(), l.Save())
			if c.Event.Type != event.RuleFired {
				continue
			}
			w.perform(rule.Do, c)
			if !a.Keep {
				w.removeAlert(a)
				return
			}
		}
	}
}
