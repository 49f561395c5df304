package actions

import (
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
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
	for _, a := range f.actions {
		if a.Notify != nil {
			r.compose(f, a.Notify, "\nNothing could be reserved: the watcher was restarted.", func(d model.Delivery, _ []rules.Match) {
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
	line := fmt.Sprintf("Reserved for %s for %s: %s. Their next `gpuwatch run`, `submit` or `acquire` gets it. "+
		"Programs started without gpuwatch can still take it.", asked.User, units.FormatDuration(asked.TTL), text.GPUs(gpus))
	if err != nil {
		line = fmt.Sprintf("Nothing could be reserved for %s: %v.", asked.User, err)
		r.RaiseFailure(event.Event{Type: event.AllocateFailed, Rule: asked.Rule, User: asked.User, GPUs: asked.Among,
			Message: fmt.Sprintf("rule %s could reserve nothing for %s: %v", asked.Rule, asked.User, err)})
	}
	f := asked.firing
	f.postscript += "\n" + line
	if f.reserving--; f.reserving > 0 {
		return
	}
	for _, id := range f.fallback {
		r.sender.Withdraw(id)
	}
	r.do(f, false)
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
