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

// checkMembers reports the watchers that are back or lost, and removes old records.
func (h *heartbeat) checkMembers(ctx context.Context, overdue []string) error {
	steps := []func(context.Context) error{h.reportRecovered}
	// After a break the fault may be Redis's, so all get time to beat again.
	if time.Since(h.unbrokenSince) >= h.staleAfter() {
		for _, id := range overdue {
			steps = append(steps, func(ctx context.Context) error { return h.checkOverdue(ctx, id) })
		}
		steps = append(steps, h.restoreMembers, h.forgetOldMembers, h.findDuplicateName)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (h *heartbeat) reportRecovered(ctx context.Context) error {
	for _, m := range h.members.where(func(m *member) bool { return m.pendingLoss != "" && m.registration.Status == present }) {
		if err := h.notifyOnce(ctx, event.HostRecovered, m, m.pendingLoss, "the host is back in the fleet"); err != nil {
			return err
		}
		h.members.update(m.id, func(now *member) {
			if now.pendingLoss == m.pendingLoss {
				now.pendingLoss = ""
			}
		})
	}
	return nil
}

// checkOverdue marks an overdue watcher as lost, if its sealed state confirms that.
func (h *heartbeat) checkOverdue(ctx context.Context, id string) error {
	m, err := h.readState(ctx, id)
	switch {
	case err != nil || h.isFresh(m):
		return err
	case m.id == "":
		return h.run(ctx, forgetScript, id, h.cutoff()).Err()
	case m.registration.Status != present:
		_, err := h.markAbsent(ctx, m)
		return err
	}
	message := fmt.Sprintf("the host has been silent for %s; its watcher is down, frozen or cut off from Redis",
		units.FormatDuration(time.Since(m.lastAlive)))
	if err := h.notifyOnce(ctx, event.HostLost, m, m.registration.lossID(), message); err != nil {
		return err
	}
	m.registration.Status = lost
	back, err := h.markAbsent(ctx, m)
	h.members.update(id, func(now *member) {
		now.pendingLoss = m.registration.lossID()
		if !back && now.registration.lossID() == now.pendingLoss {
			now.registration.Status = lost
		}
	})
	h.listener.wake.signal()
	return err
}

func (h *heartbeat) readState(ctx context.Context, id string) (member, error) {
	switch record, err := h.client.HGet(ctx, h.keys.states, id).Result(); {
	case err == nil:
		h.applyState(ctx, id, record)
	case !errors.Is(err, redis.Nil):
		return member{}, err
	}
	m, _ := h.members.get(id)
	return m, nil
}

// markAbsent writes another watcher's registration, unless that one is back by now.
func (h *heartbeat) markAbsent(ctx context.Context, m member) (back bool, err error) {
	m.registration.LastAlive = h.clock.stamp(m.lastAlive)
	return h.run(ctx, absentScript, m.id, seal(h.opts.Key, registrationLabel(m.id), m.registration, nil), h.cutoff()).Bool()
}

// cutoff is the time before which a last beat makes a watcher stale.
func (h *heartbeat) cutoff() stamp { return h.clock.stamp(time.Now().Add(-h.staleAfter())) }

// notifyOnce sends a notice about m, unless another watcher has sent it for this loss.
func (h *heartbeat) notifyOnce(ctx context.Context, typ event.Type, m member, lossID, message string) error {
	first, err := h.run(ctx, notifyOnceScript, string(typ)+":"+m.id, lossID, h.epoch).Bool()
	if first {
		h.notify(typ, m.registration.Host, message)
	}
	return err
}

// restoreMembers puts back, once after each break, what Redis has forgotten of those
// who cannot put it back themselves.
func (h *heartbeat) restoreMembers(ctx context.Context) error {
	if h.restored {
		return nil
	}
	var expected []any
	for _, m := range h.members.where(func(m *member) bool { return m.registration.Status == present || !m.stored }) {
		if m.registration.Status == present {
			expected = append(expected, m.id)
		} else if _, err := h.markAbsent(ctx, m); err != nil {
			return err
		}
	}
	err := h.run(ctx, expectBeatsScript, expected...).Err()
	h.restored = err == nil
	return err
}

func (h *heartbeat) forgetOldMembers(ctx context.Context) error {
	for _, m := range h.members.where(func(m *member) bool { return m.registration.Status != present && time.Since(m.lastAlive) > ForgetAfter }) {
		if err := h.run(ctx, forgetScript, m.id, h.cutoff()).Err(); err != nil {
			return err
		}
		h.members.forget(m.id)
	}
	return nil
}

// findDuplicateName looks for this host's name on another running kernel. A watcher
// from before a reboot is stale by now, as this one has run without a break that long.
func (h *heartbeat) findDuplicateName(ctx context.Context) error {
	if h.hasDuplicateName {
		return nil
	}
	for _, m := range h.members.where(func(m *member) bool {
		return m.registration.Status == present && m.registration.Host == h.opts.Host && m.registration.Boot != h.boot
	}) {
		m, err := h.readState(ctx, m.id)
		if err != nil {
			return err
		}
		if h.isFresh(m) && m.registration.Boot != h.boot {
			h.hasDuplicateName = true
			h.report("two machines of the fleet are named " + h.opts.Host + "; set host to another name in the config of one")
		}
	}
	return nil
}
