package actions

import (
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/rules"
)

// A Reservation is what an allocate action asks for. Reserved must answer it.
type Reservation struct {
	config.Allocate
	// Lease is the id to give it.
	Lease string
	Rule  string
	// Among are the GPUs that the rule fired for.
	Among []int
}

type reservation struct {
	Reservation
	firing *firing
}

func (r *Rules) reserve(f *firing, a *config.Allocate) {
	asked := Reservation{Allocate: *a, Lease: r.out.NewID(), Rule: f.Event.Rule, Among: f.Event.GPUs}
	f.reserving++
	r.reservations[asked.Lease], r.asked = &reservation{asked, f}, append(r.asked, asked)
}

// storeFallback keeps a crash from losing the messages that wait for a reservation.
// The firing is committed meanwhile, and will not come again.
func (r *Rules) storeFallback(f *firing) {
	amend := func(d *draft.Draft, _ rules.Change) {
		d.Facts = append(d.Facts, "Nothing could be reserved: the watcher was restarted.")
	}
	for _, a := range f.actions {
		if a.Notify != nil {
			r.compose(f, a.Notify, amend, func(d model.Delivery, _ []rules.Match) {
				f.fallback = append(f.fallback, r.sender.SendAfterCrash(d, a.Notify.To))
			})
		}
	}
}

// TakeReservations returns those that rules have asked for since the last call.
func (r *Rules) TakeReservations() []Reservation { return effect.Take(&r.asked) }

// Reservation returns the one that a draft is for, if any.
func (r *Rules) Reservation(lease string) (Reservation, bool) {
	if asked := r.reservations[lease]; asked != nil {
		return asked.Reservation, true
	}
	return Reservation{}, false
}

// Reserved takes the GPUs that were reserved, or why none was, and goes on with the
// rule's other actions.
func (r *Rules) Reserved(lease string, gpus []int, err error) {
	asked := r.reservations[lease]
	delete(r.reservations, lease)
	if err != nil {
		r.RaiseFailure(event.Event{Type: event.AllocateFailed, Rule: asked.Rule, User: asked.User, GPUs: asked.Among,
			Message: fmt.Sprintf("rule %s could reserve nothing for %s: %v", asked.Rule, asked.User, err)})
	}
	f := asked.firing
	f.reserved = append(f.reserved, reserved{asked.User, gpus, r.out.Now().Add(asked.TTL), err})
	if f.reserving--; f.reserving > 0 {
		return
	}
	for _, id := range f.fallback {
		r.sender.Withdraw(id)
	}
	r.do(f, false)
}

// reserved is what came of a reservation.
type reserved struct {
	user  string
	gpus  []int
	until time.Time
	err   error
}

// notifyOfReservations adds them to a draft. free says that its news is of free GPUs.
func (f *firing) notifyOfReservations(d *draft.Draft, free bool) {
	for _, r := range f.reserved {
		whose, who := "reserved for "+r.user, r.user
		if r.user == d.Reader {
			whose, who = "yours", "you"
		}
		if r.err != nil {
			d.Facts = append(d.Facts, fmt.Sprintf("Nothing could be reserved for %s: %v.", who, r.err))
			continue
		}
		them := text.Pick(len(r.gpus), "it", "them")
		if free {
			whose = "free, and " + whose
		}
		line := fmt.Sprintf("%s %s %s until %s", text.GPUsInProse(r.gpus), text.Pick(len(r.gpus), "is", "are"), whose, d.Clock(r.until))
		if d.Outcome != "" {
			d.Facts = append(d.Facts, d.Sentence(line))
			continue
		}
		d.Outcome, d.OutcomeRepeats, d.Next = line, free, nil
		d.Facts = append(d.Facts, "Programs started without gpuwatch can still take "+them+".")
		d.Suggest("To use "+them, "run --gpus %d -- COMMAND", len(r.gpus))
		d.Suggest("To give "+them+" back", "release --gpu-ids %s", text.Indices(r.gpus))
	}
}

// MayReserve reports whether any rule has an allocate action.
func (r *Rules) MayReserve() bool {
	for _, rule := range r.byName {
		if slices.ContainsFunc(rule.Do, func(a config.Action) bool { return a.Allocate != nil }) {
			return true
		}
	}
	return false
}
