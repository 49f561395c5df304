package watcher

import (
	"cmp"
	"errors"
	"fmt"
	"os/user"
	"strconv"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
)

// allocate reserves a change's GPUs, and returns a line for its messages. If a
// guard refuses after they have gone out, the same actions send a correction.
func (w *Watcher) allocate(a *config.Allocate, c rules.Change, actions []config.Action) string {
	failure := func(err error) string { return fmt.Sprintf("Nothing could be reserved for %s: %v.", a.User, err) }
	gpus, err := w.reservable(a, c)
	if err != nil {
		w.remark("rule %s: %s", c.Event.Rule, failure(err))
		return failure(err)
	}
	line := fmt.Sprintf("Reserved for %s for %s: %s. Their next `gpuwatch run`, `submit` or `acquire` gets it. "+
		"This binds only those who use gpuwatch.", a.User, units.FormatDuration(a.TTL), text.GPUs(gpus))
	sent := false
	terms := model.Lease{User: userNamed(a.User), GPUs: gpus, Reserved: true, Note: "reserved by " + c.Event.Rule}
	w.claim(terms, 0, func(l *lease, err error) {
		if err == nil {
			err = w.beginHold(l, a.TTL)
		}
		if err == nil {
			return
		}
		w.discard(l)
		line = failure(err)
		c.Event = w.emit(event.Event{Type: event.LeaseReleased, Rule: c.Event.Rule, User: a.User, GPUs: gpus, Message: line})
		for _, action := range actions {
			if sent && action.Notify != nil {
				w.notify(&config.Notify{Via: action.Notify.Via, To: action.Notify.To}, rules.Change{Event: c.Event}, "", false)
			}
		}
	})
	sent = true
	return line
}

// reservable picks the GPUs to reserve: as many as asked for, or none.
func (w *Watcher) reservable(a *config.Allocate, c rules.Change) ([]int, error) {
	s := w.fresh()
	if s == nil || w.pending.failure != nil {
		return nil, errors.New("the watcher cannot read the GPUs or save its state")
	}
	var free []int
	for _, index := range c.Event.GPUs {
		if gpu := w.gpu(index); gpu != nil && gpu.Unfit() == "" && gpu.Processes != nil && !w.taken(s, gpu) {
			free = append(free, index)
		}
	}
	room := len(free)
	if limit := w.cfg.Queue.MaxGPUsPerUser; limit > 0 {
		room = limit - w.heldBy(a.User)
	}
	count := cmp.Or(a.GPUs, max(1, min(len(free), room)))
	switch {
	case len(free) < count:
		return nil, errors.New("too few of these GPUs are without a lease")
	case room < count:
		return nil, errors.New("that would pass queue.max_gpus_per_user")
	}
	return placement.Closest(s.GPUs, free, count), nil
}

// userNamed returns the account of a name, which for a reservation need not have one.
func userNamed(name string) model.User {
	found := model.User{Name: name, UID: noAccount}
	if account, err := user.Lookup(name); err == nil {
		found.UID, _ = strconv.Atoi(account.Uid)
	}
	return found
}

// noAccount is the uid of a name without an account.
const noAccount = -2
