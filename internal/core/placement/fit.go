package placement

import (
	"math"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A fit is how one card stands to one request.
type fit struct {
	*card
	barrier barrier
	// coming is whether the barrier will go once the card's leases have ended.
	coming bool
	// tier is set where there is no barrier.
	tier tier
	// runsInto is set where the barrier is a booking.
	runsInto *Booking
}

// A barrier is what keeps a request off a card.
type barrier int

const (
	none barrier = iota
	heldForOther
	leased
	reservedForOther
	bookedForOther
	sharedFull
	settling
	outsiders
	notOffered
	conditionUnmet
	tooLittleMemory
	memoryUnknown
	processesUnknown
	unfit
	barriers // how many there are
)

// A tier ranks the cards that a request may have; the lowest are taken first.
// No tier costs more of a limit than a later one, so if the first cards in this
// order pass a limit, so would any other choice.
type tier int

const (
	ownReservation tier = iota
	ownShared
	othersShared // from here on a card counts against the user's quota
	ownBooking
	borrowed // from here on it counts against keep_free
	offered  // from here on it competes with held cards for what keep_free leaves
	unoffered
)

// fitOf judges c for r, whose own condition has the verdict when.
func fitOf(c *card, r *Request, when Verdict) fit {
	f := fit{card: c, barrier: barrierOf(c, r, when)}
	switch {
	case f.barrier != none:
		f.coming = isComing(c, &r.Need, when)
	case !c.lendsTo(r):
		f.barrier, f.coming = heldForOther, true
	default:
		f.tier = tierOf(c, r.User)
	}
	return f
}

func barrierOf(c *card, r *Request, when Verdict) barrier {
	need := &r.Need
	mine := c.reserved && c.leasedBy(r.User)
	joins := need.Share && c.joinable()
	// While a card is booked it looks leased to a condition, as a reserved one does.
	booked := c.booking.admits(r.User) && c.outsider == nil
	welcome := mine || booked && c.offered.OnceFree || joins || need.BesideOutsiders || c.offered.Now
	switch {
	case c.Unfit() != "":
		return unfit
	case c.Processes == nil:
		return processesUnknown
	case c.reserved && !mine:
		return reservedForOther
	case c.leased() && !mine && !joins:
		return leased
	case c.settling:
		return settling
	case c.outsider != nil && (!welcome || c.Mode == sampler.Exclusive):
		return outsiders
	case !welcome:
		return notOffered
	// A user's own reservation must not be what fails their `--when idle`.
	case !when.Now && (!mine && !booked || !when.OnceFree || c.outsider != nil):
		return conditionUnmet
	case need.Memory == 0 || c.room >= need.Memory:
		return none
	case math.IsNaN(c.room):
		return memoryUnknown
	case joins:
		return sharedFull
	}
	return tooLittleMemory
}

// isComing reports whether a card that is barred now will suit the need without
// anyone's help. Nobody knows when an outsider will leave, so a card that
// depends on that is not coming.
func isComing(c *card, need *model.Need, when Verdict) bool {
	switch {
	case !c.usable(), need.Memory > 0 && (math.IsNaN(c.room) || c.roomOnceFree < need.Memory):
		return false
	case c.settling:
		return true // the verdicts are from before its holder left
	case !when.inProspect():
		return false
	case c.outsider != nil:
		return c.leased() && need.BesideOutsiders && c.Mode != sampler.Exclusive
	case c.leased():
		return need.BesideOutsiders || c.offered.inProspect()
	}
	// Just vacated: memory and utilization trail, and the rule's hold time runs.
	return !c.offered.Now && c.offered.OnceFree
}

func tierOf(c *card, user string) tier {
	switch {
	case c.reserved:
		return ownReservation
	case c.ownedBy(user):
		return ownShared
	case c.leased():
		return othersShared
	case c.booking != nil:
		return ownBooking
	case c.heldFor != nil:
		return borrowed
	case c.offered.Now:
		return offered
	}
	return unoffered
}

// wait is how long it can take until a free or coming card is r's.
func (f fit) wait(r *Request, now time.Time) time.Duration {
	switch {
	case f.barrier == none:
		return 0
	case f.heldFor != nil:
		return unforeseen
	}
	return f.freeFor(r, now)
}
