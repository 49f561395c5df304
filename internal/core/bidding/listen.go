package bidding

import (
	"hash/fnv"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
)

const (
	// maxCatchUp is the longest that a GPU which has come free waits for the fleet's
	// offers, so that they take their place in this host's order.
	maxCatchUp = 100 * time.Millisecond
	// peekEvery is how often a busy host looks for offers that need no free GPU.
	peekEvery = 10 * time.Second
	// smallFleet is the most watchers among which all with room may listen all the time.
	smallFleet = 20
	// In a larger one they take turns to look, and turnEvery is the time between two
	// turns. So an offer meets as many hosts however many there are.
	turnEvery = 10 * time.Millisecond
	// attendFor is how long a host listens out of turn after it has gained room or been invited.
	attendFor = 10 * time.Second
)

// A listener hears of offers only while its host has room, so a job costs nothing
// for each host that is busy. In a large fleet one that has long had room only looks
// now and then, so a job costs nothing for each that is idle either.
type listener struct {
	listening bool
	// heard is unset from the start of listening until the offers have come.
	heard bool
	// cutOff is set while Redis is away.
	cutOff                 bool
	catchUpUntil, nextPeek time.Time

	watchers               int
	room                   bool
	attendsUntil, nextTurn time.Time
}

// SetWatchers takes how many the fleet has.
func (b *Bidder) SetWatchers(count int) { b.watchers = count }

// SetRoom takes whether this host could give out a GPU.
func (b *Bidder) SetRoom(room bool) {
	if room && !b.room {
		b.Attend()
	}
	b.room = room
}

// Attend makes it Attentive for a while.
func (b *Bidder) Attend() { b.attendsUntil = b.out.Now().Add(attendFor) }

// Attentive reports whether it should listen while there is room, and not wait for its turn.
func (b *Bidder) Attentive() bool { return b.Round() == 0 || b.out.Now().Before(b.attendsUntil) }

// Round is the time in which every host with room has had a turn, or zero if all listen.
func (b *Bidder) Round() time.Duration {
	if b.watchers <= smallFleet {
		return 0
	}
	return min(max(time.Duration(b.watchers)*turnEvery, time.Second), peekEvery)
}

// takeTurn looks at the offers once in a round. The moment follows from the host's
// name, so that hosts which started together do not look together.
func (b *Bidder) takeTurn() {
	if b.out.Due(b.nextTurn) {
		if b.nextTurn = (time.Time{}); !b.listening && !b.cutOff {
			b.listen()
		}
	}
	if now, round := b.out.Now(), b.Round(); b.room && !b.Attentive() && b.nextTurn.IsZero() {
		name := fnv.New64a()
		name.Write([]byte(b.host))
		b.nextTurn = now.Add(round - time.Duration((name.Sum64()+uint64(now.UnixNano()))%uint64(round)))
	}
}

func (b *Bidder) listen() {
	b.listening, b.heard, b.nextPeek = true, false, b.out.Now().Add(peekEvery)
	b.out.Do(effect.Listen{On: true})
}

// Listening reports whether it hears of offers.
func (b *Bidder) Listening() bool { return b.listening }

// CatchUp starts to listen, and has plans wait a moment for what that brings.
func (b *Bidder) CatchUp() {
	if !b.listening && !b.cutOff {
		b.listen()
		b.catchUpUntil = b.out.Now().Add(maxCatchUp)
	}
}

// StopListening does so once nothing is under way.
func (b *Bidder) StopListening() {
	if b.listening && b.heard && len(b.open) == 0 {
		b.listening = false
		b.out.Do(effect.Listen{On: false})
	}
}

// CatchingUp reports whether a plan should wait.
func (b *Bidder) CatchingUp() bool {
	if b.catchUpUntil.IsZero() || b.cutOff {
		return false
	}
	for _, o := range b.offers {
		if o.vetted.IsZero() {
			return true
		}
	}
	return !b.heard
}

// Next returns when Tick is due, or zero for never.
func (b *Bidder) Next() time.Time { return effect.Earliest(b.catchUpUntil, b.nextTurn) }

// Tick reports whether plans have waited long enough.
func (b *Bidder) Tick() (ended bool) {
	b.takeTurn()
	if b.out.Due(b.catchUpUntil) {
		b.catchUpUntil, ended = time.Time{}, true
	}
	return ended
}

func (b *Bidder) peek() {
	if !b.listening && b.out.Now().After(b.nextPeek) {
		b.listen()
	}
}

// CutOff reports whether Redis is away.
func (b *Bidder) CutOff() bool { return b.cutOff }

// SetCutOff keeps offers that cannot be won from holding up this host's own jobs.
func (b *Bidder) SetCutOff(cutOff bool) {
	b.cutOff = cutOff
	if cutOff {
		b.Consider(nil)
		return
	}
	b.out.Do(effect.Listen{On: false}) // to be told the offers again, changed or not
	b.listen()
}
