package bidding

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
)

const (
	// maxCatchUp is the longest that a GPU which has come free waits for the fleet's
	// offers, so that they take their place in this host's order.
	maxCatchUp = 100 * time.Millisecond
	// peekEvery is how often a busy host looks for offers that need no free GPU.
	peekEvery = 10 * time.Second
)

// A listener hears of offers only while its host has room, so a job costs nothing
// for each host that is busy.
type listener struct {
	listening bool
	// heard is unset from the start of listening until the offers have come.
	heard bool
	// cutOff is set while Redis is away.
	cutOff                 bool
	catchUpUntil, nextPeek time.Time
}

func (b *Bidder) listen() {
	b.listening, b.heard, b.nextPeek = true, false, b.out.Now().Add(peekEvery)
	b.out.Do(effect.Listen{On: true})
}

// Listening reports whether it hears of offers.
func (b *Bidder) Listening() bool { return b.listening }

// HasRoom starts to listen, and has plans wait a moment for what that brings.
func (b *Bidder) HasRoom() {
	if !b.listening && !b.cutOff {
		b.listen()
		b.catchUpUntil = b.out.Now().Add(maxCatchUp)
	}
}

// Busy stops listening, once nothing is under way.
func (b *Bidder) Busy() {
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
func (b *Bidder) Next() time.Time { return b.catchUpUntil }

// Tick reports whether plans have waited long enough.
func (b *Bidder) Tick() (ended bool) {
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
