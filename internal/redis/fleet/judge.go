package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// judge tells of those who are back or lost, and tidies up after the absent.
func (h *heart) judge(ctx context.Context, overdue []string) error {
	steps := []func(context.Context) error{h.welcomeBack}
	// After a break the fault may be Redis's, so all get time to beat again.
	if time.Since(h.steady) >= h.staleAfter() {
		for _, id := range overdue {
			steps = append(steps, func(ctx context.Context) error { return h.examine(ctx, id) })
		}
		steps = append(steps, h.audit, h.forgetTheLongGone, h.findNamesakes)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *heart) welcomeBack(ctx context.Context) error {
	for _, m := range h.roster.where(func(m *member) bool { return m.missed != "" && m.card.Status == present }) {
		if err := h.tellOnce(ctx, event.HostRecovered, m, m.missed, "the host is back in the fleet"); err != nil {
			return err
		}
		h.roster.update(m.id, func(now *member) {
			if now.missed == m.missed {
				now.missed = ""
			}
		})
	}
	return nil
}

// examine finds an overdue watcher lost, if its sealed pulse bears that out.
func (h *heart) examine(ctx context.Context, id string) error {
	m, err := h.takePulseOf(ctx, id)
	switch {
	case err != nil || h.isFresh(m):
		return err
	case m.id == "":
		return h.run(ctx, forgetScript, id, h.cutoff()).Err()
	case m.card.Status != present:
		_, err := h.pinAbsent(ctx, m)
		return err
	}
	message := fmt.Sprintf("the host has been silent for %s; its watcher is down, frozen or cut off from Redis",
		units.FormatDuration(time.Since(m.heard)))
	if err := h.tellOnce(ctx, event.HostLost, m, m.card.occasion(), message); err != nil {
		return err
	}
	m.card.Status = lost
	back, err := h.pinAbsent(ctx, m)
	h.roster.update(id, func(now *member) {
		now.missed = m.card.occasion()
		if !back && now.card.occasion() == now.missed {
			now.card.Status = lost
		}
	})
	h.listener.wake.ring()
	return err
}

func (h *heart) takePulseOf(ctx context.Context, id string) (member, error) {
	switch record, err := h.client.HGet(ctx, h.keys.pulses, id).Result(); {
	case err == nil:
		h.takePulse(ctx, id, record)
	case !errors.Is(err, redis.Nil):
		return member{}, err
	}
	m, _ := h.roster.get(id)
	return m, nil
}

// pinAbsent pins another watcher's card, unless that one is back by now.
func (h *heart) pinAbsent(ctx context.Context, m member) (back bool, err error) {
	m.card.Heard = h.clock.stamp(m.heard)
	return h.run(ctx, absentScript, m.id, seal(h.opts.Key, cardLabel(m.id), m.card, nil), h.cutoff()).Bool()
}

// cutoff is the time before which a last beat makes a watcher stale.
func (h *heart) cutoff() stamp { return h.clock.stamp(time.Now().Add(-h.staleAfter())) }

// tellOnce tells of m unless another watcher has told of this occasion.
func (h *heart) tellOnce(ctx context.Context, typ event.Type, m member, occasion, message string) error {
	first, err := h.run(ctx, tellScript, string(typ)+":"+m.id, occasion, h.epoch).Bool()
	if first {
		h.tell(typ, m.card.Host, message)
	}
	return err
}

// audit puts back, once after each break, what Redis has forgotten of those
// who cannot put it back themselves.
func (h *heart) audit(ctx context.Context) error {
	if h.audited {
		return nil
	}
	var expected []any
	for _, m := range h.roster.where(func(m *member) bool { return m.card.Status == present || !m.pinned }) {
		if m.card.Status == present {
			expected = append(expected, m.id)
		} else if _, err := h.pinAbsent(ctx, m); err != nil {
			return err
		}
	}
	err := h.run(ctx, enrolScript, expected...).Err()
	h.audited = err == nil
	return err
}

func (h *heart) forgetTheLongGone(ctx context.Context) error {
	for _, m := range h.roster.where(func(m *member) bool { return m.card.Status != present && time.Since(m.heard) > ForgetAfter }) {
		if err := h.run(ctx, forgetScript, m.id, h.cutoff()).Err(); err != nil {
			return err
		}
		h.roster.forget(m.id)
	}
	return nil
}

// findNamesakes looks for this host's name on another running kernel. A watcher
// from before a reboot is stale by now, as this one has been steady that long.
func (h *heart) findNamesakes(ctx context.Context) error {
	if h.hasNamesake {
		return nil
	}
	for _, m := range h.roster.where(func(m *member) bool {
		return m.card.Status == present && m.card.Host == h.opts.Host && m.card.Boot != h.boot
	}) {
		m, err := h.takePulseOf(ctx, m.id)
		if err != nil {
			return err
		}
		if h.isFresh(m) && m.card.Boot != h.boot {
			h.hasNamesake = true
			h.report("two machines of the fleet are named " + h.opts.Host + "; set host to another name in the config of one")
		}
	}
	return nil
}
