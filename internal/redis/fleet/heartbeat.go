package fleet

import (
	"context"
	"errors"
	"math"
	"strconv"
	"time"
)

const (
	// gapBeats is the longest time between two beats that counts as no break.
	gapBeats = 3
	// maintenanceBeats is the time between two rounds of maintenance.
	maintenanceBeats = 15
)

// A heartbeat is the goroutine that writes the beats, and keeps the member list up to date.
type heartbeat struct {
	*Node
	beats        uint64
	registration registration // as last written
	entry        string       // where

	generation     string
	jumps, size    int
	last           time.Time // the last beat that reached Redis
	unbrokenSince  time.Time // since when no beat was missed
	restored       bool      // since then
	maintenanceDue time.Time

	failed, hasDuplicateName bool
}

// A beatReply is Redis's answer to a beat.
type beatReply struct {
	generation, newestEntry string
	registered              bool
	overdue                 []string
}

func (h *heartbeat) loop() {
	defer close(h.closed)
	for wait := time.Duration(0); h.sleep(wait, h.beatNow); {
		began := time.Now()
		err := h.round()
		if h.repair(err) {
			err = h.round()
		}
		if h.failed != (err != nil) && h.opts.Outage != nil {
			h.opts.Outage(err)
		}
		h.failed = err != nil
		if wait = h.opts.Beat - time.Since(began); h.failed {
			wait = h.opts.Beat / 2
		}
	}
	h.leave()
}

func (h *heartbeat) round() error {
	ctx, cancel := context.WithTimeout(h.ctx, commandTimeout)
	defer cancel()
	e, err := h.beat(ctx)
	jumped := h.clock.jumped() != h.jumps
	if err == nil && jumped {
		h.jumps = h.clock.jumped()
		e, err = h.beat(ctx) // that beat had the old time
	}
	if err != nil {
		return err
	}
	cursor, _ := h.members.position()
	if broke := h.failed || time.Since(h.last) > gapBeats*h.opts.Beat; broke || jumped || e.generation != h.generation {
		h.rewind()
		// The others may have found it lost, and Redis may have forgotten that.
		e.registered = e.registered && !broke
	} else if compareEntries(e.newestEntry, cursor) < 0 {
		h.members.rewind(h.last.Add(-h.staleAfter()))
	}
	h.generation, h.last = e.generation, time.Now()

	if cursor, _ := h.members.position(); cursor != e.newestEntry {
		if err := h.refresh(ctx); err != nil {
			return err
		}
	}
	if err := h.keepRegistered(ctx, e.registered); err != nil {
		return err
	}
	if size := len(h.members.where(func(m *member) bool { return m.registration.Status == present })); size != h.size && h.opts.Size != nil {
		h.size = size
		h.opts.Size(size)
	}
	return errors.Join(h.checkMembers(ctx, e.overdue), h.maintain(ctx))
}

func (h *heartbeat) beat(ctx context.Context) (beatReply, error) {
	if err := h.needClock(ctx); err != nil {
		return beatReply{}, err
	}
	h.beats++
	p := stateHeader{h.epoch, h.beats, h.clock.stamp(time.Now())}
	record := seal(h.opts.Key, stateLabel(h.opts.ID), p, h.state())
	post, sent := h.poster.currentEntry(), time.Now()
	reply, err := h.run(ctx, beatScript, h.opts.ID, record, h.entry, post, h.staleAfter().Milliseconds()).StringSlice()
	if err != nil {
		return beatReply{}, err
	}
	if len(reply) < 5 {
		return beatReply{}, errors.New("its answer to a beat was cut short")
	}
	now, err := strconv.ParseInt(reply[0], 10, 64)
	if err != nil {
		return beatReply{}, err
	}
	h.clock.set(now, sent)
	if reply[4] != post {
		h.poster.repost(post)
	}
	return beatReply{generation: reply[1], newestEntry: reply[2], registered: reply[3] != "", overdue: reply[5:]}, nil
}

// rewind makes the node read everything again, because Redis may have lost some of it.
func (h *heartbeat) rewind() {
	h.members.rewind(h.last.Add(-h.staleAfter()))
	h.listener.rewind()
	h.unbrokenSince, h.restored, h.maintenanceDue = time.Now(), false, time.Time{}
}

// keepRegistered writes this watcher's registration unless the stream shows it as
// it should be.
func (h *heartbeat) keepRegistered(ctx context.Context, stored bool) error {
	me, _ := h.members.get(h.opts.ID)
	if stored && me.registration == h.registration && h.registration.FilterID == h.filter.id() {
		return nil
	}
	if h.entry != "" && me.registration.Epoch != h.epoch && me.registration.Status == present {
		h.report("a watcher on " + me.registration.Host + " has this watcher's id; if a state folder was copied, give each watcher a fresh one")
	}
	entry, err := h.run(ctx, registerScript, h.opts.ID, h.nextRegistration(present)).Text()
	if err != nil {
		return err
	}
	h.entry = entry
	return h.refresh(ctx)
}

func (h *heartbeat) nextRegistration(s status) []byte {
	h.registration = registration{
		Host: h.opts.Host, Boot: h.boot, Epoch: h.epoch, Number: h.registration.Number + 1,
		FilterID: h.filter.id(), Status: s, LastAlive: h.clock.stamp(time.Now()),
	}
	return seal(h.opts.Key, registrationLabel(h.opts.ID), h.registration, nil)
}

// leave has one try. If that fails, the watcher is reported as lost.
func (h *heartbeat) leave() {
	if h.beats == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	h.run(ctx, absentScript, h.opts.ID, h.nextRegistration(left), math.MaxInt64)
}

func (h *heartbeat) maintain(ctx context.Context) error {
	if time.Now().Before(h.maintenanceDue) {
		return nil
	}
	h.maintenanceDue = time.Now().Add(maintenanceBeats * h.opts.Beat)
	return errors.Join(h.run(ctx, renewScript).Err(), h.checkOtherFleets(ctx))
}
