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
	// choreBeats is the time between two rounds of chores.
	choreBeats = 15
)

// A heart is the goroutine that beats, and that looks after the roster.
type heart struct {
	*Node
	beats uint64
	card  card   // as last pinned
	entry string // where

	era     string
	jumps   int
	last    time.Time // the last beat that reached Redis
	steady  time.Time // since when it has beaten without a break
	audited bool      // since then
	chores  time.Time // when they are due

	failed, hasNamesake bool
}

// An echo is Redis's answer to a beat.
type echo struct {
	era, top string
	hasCard  bool
	overdue  []string
}

func (h *heart) keepBeating() {
	defer close(h.left)
	for wait := time.Duration(0); h.sleep(wait, h.news); {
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
	h.sayGoodbye()
}

func (h *heart) round() error {
	ctx, cancel := context.WithTimeout(h.ctx, patience)
	defer cancel()
	e, err := h.beat(ctx)
	jumped := h.clock.jumped() != h.jumps
	if err == nil && jumped {
		h.jumps = h.clock.jumped()
		e, err = h.beat(ctx) // that pulse bore the old time
	}
	if err != nil {
		return err
	}
	cursor, _ := h.roster.position()
	if broke := h.failed || time.Since(h.last) > gapBeats*h.opts.Beat; broke || jumped || e.era != h.era {
		h.rewind()
		// The others may have found it lost, and Redis may have forgotten that.
		e.hasCard = e.hasCard && !broke
	} else if compareEntries(e.top, cursor) < 0 {
		h.roster.rewind(h.last.Add(-h.staleAfter()))
	}
	h.era, h.last = e.era, time.Now()

	if cursor, _ := h.roster.position(); cursor != e.top {
		if err := h.refresh(ctx); err != nil {
			return err
		}
	}
	if err := h.keepCard(ctx, e.hasCard); err != nil {
		return err
	}
	return errors.Join(h.judge(ctx, e.overdue), h.doChores(ctx))
}

func (h *heart) beat(ctx context.Context) (echo, error) {
	if err := h.needClock(ctx); err != nil {
		return echo{}, err
	}
	h.beats++
	p := pulse{h.epoch, h.beats, h.clock.stamp(time.Now())}
	record := seal(h.opts.Key, pulseLabel(h.opts.ID), p, h.state())
	post, sent := h.poster.pinnedAt(), time.Now()
	reply, err := h.run(ctx, beatScript, h.opts.ID, record, h.entry, post, h.staleAfter().Milliseconds()).StringSlice()
	if err != nil {
		return echo{}, err
	}
	if len(reply) < 5 {
		return echo{}, errors.New("its answer to a beat was cut short")
	}
	now, err := strconv.ParseInt(reply[0], 10, 64)
	if err != nil {
		return echo{}, err
	}
	h.clock.set(now, sent)
	if reply[4] != post {
		h.poster.lose(post)
	}
	return echo{era: reply[1], top: reply[2], hasCard: reply[3] != "", overdue: reply[5:]}, nil
}

// rewind doubts all that Redis has said so far, as it may have lost some.
func (h *heart) rewind() {
	h.roster.rewind(h.last.Add(-h.staleAfter()))
	h.listener.rewind()
	h.steady, h.audited, h.chores = time.Now(), false, time.Time{}
}

// keepCard pins this watcher's card unless the board shows it as it should be.
func (h *heart) keepCard(ctx context.Context, onBoard bool) error {
	me, _ := h.roster.get(h.opts.ID)
	if onBoard && me.card == h.card && h.card.Gate == h.gate.name() {
		return nil
	}
	if h.entry != "" && me.card.Epoch != h.epoch && me.card.Status == present {
		h.report("a watcher on " + me.card.Host + " has this watcher's id; if a state folder was copied, give each watcher a fresh one")
	}
	entry, err := h.run(ctx, cardScript, h.opts.ID, h.nextCard(present)).Text()
	if err != nil {
		return err
	}
	h.entry = entry
	return h.refresh(ctx)
}

func (h *heart) nextCard(s status) []byte {
	h.card = card{
		Host: h.opts.Host, Boot: h.boot, Epoch: h.epoch, Number: h.card.Number + 1,
		Gate: h.gate.name(), Status: s, Heard: h.clock.stamp(time.Now()),
	}
	return seal(h.opts.Key, cardLabel(h.opts.ID), h.card, nil)
}

// sayGoodbye has one try. If that fails, the watcher is told as lost.
func (h *heart) sayGoodbye() {
	if h.beats == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), goodbyePatience)
	defer cancel()
	h.run(ctx, absentScript, h.opts.ID, h.nextCard(left), math.MaxInt64)
}

func (h *heart) doChores(ctx context.Context) error {
	if time.Now().Before(h.chores) {
		return nil
	}
	h.chores = time.Now().Add(choreBeats * h.opts.Beat)
	return errors.Join(h.run(ctx, renewScript).Err(), h.visitLobby(ctx))
}
