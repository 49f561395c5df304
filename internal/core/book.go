package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/bookings"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// maxBookedTimes is how many each user may have ahead. A weekly booking has several.
const maxBookedTimes = 500

// Book adds a booking, or a drain for a later time. The reply's IDs has its id, and its
// Lines say what was booked and what may be in the way. The request has passed its own Check.
type Book struct {
	From
	Request model.BookRequest
}

func (in Book) apply(s *State) {
	r, c := &in.Request, in.Caller
	if !s.allow(in.From) || r.Drain && !s.allow(in.From, model.ToAdminister("drain and undrain")) {
		return
	}
	b, err := s.newBooking(c, r)
	if s.refuse(in.From, err) {
		return
	}
	h, times := s.bookingHost(), bookings.TimesOf(&b)
	first, err := placement.Admit(h, times)
	if s.refuse(in.From, cmp.Or(refused(err), s.checkAllowance(c, times))) {
		return
	}
	s.counters.LastBooking = b.ID
	s.saveCounters()
	s.bookings.Add(b)
	lines := []string{b.String() + " has " + b.Describe(h.Now)}
	if staying := slices.DeleteFunc(first.Obstacles, func(o placement.Obstacle) bool { return o.Leaving() }); len(staying) > 0 {
		lines = append(lines, "nothing is stopped for it, and this may still be in its way: "+placement.Describe(staying, h.Now))
	}
	if b.Drain {
		lines = append(lines, s.displaceBookings(h, &b)...)
	}
	s.out.Reply(effect.Reply{Call: in.Call, IDs: []int64{b.ID}, Lines: lines})
}

// newBooking refuses what this host could not give the caller even if it were empty.
func (s *State) newBooking(c model.Caller, r *model.BookRequest) (model.Booking, error) {
	b := model.Booking{
		ID: max(s.counters.LastBooking, s.bookings.LastID()) + 1, User: c.User, Drain: r.Drain, Note: r.Note, Times: r.Times,
		Users: slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(r.Users))), func(user string) bool { return user == c.Name }),
	}
	now, first, gpus := s.out.Now(), r.Times[0], s.sampling.GPUs()
	need := model.Need{GPUs: r.GPUs, GPUIDs: r.GPUIDs}
	var err error
	switch {
	case first.Start.Before(now.Add(-time.Minute)) || s.out.Due(first.End): // "14:00" counts the present minute
		err = model.Invalid.Errorf("--at: %s is in the past", units.FormatTime(first.Start, now))
	case len(gpus) == 0:
		err = model.Unavailable.Errorf("the watcher has seen no GPU yet; `gpuwatch status` says why")
	case s.out.Failure() != nil:
		err = model.Unavailable.Errorf("nothing is booked until the state can be saved: %v", s.out.Failure())
	case r.Drain:
		need.GPUIDs, err = s.cards.Indices(r.GPUIDs)
		need.GPUs = len(need.GPUIDs)
	default:
		for _, span := range r.Times {
			need.Time = max(need.Time, span.End.Sub(span.Start))
		}
		err = s.CheckHere(c, need)
	}
	b.Count, b.Named = need.GPUs, model.CardsOf(gpus, need.GPUIDs)
	return b, err
}

// bookingHost is placementHost with the last sample, however old: a booking is for later.
func (s *State) bookingHost() placement.Host {
	h := s.placementHost()
	if h.Snapshot == nil {
		h.Snapshot = s.withDrafts(s.sampling.Latest())
	}
	return h
}

// checkAllowance refuses times that would exceed what the caller may have booked.
func (s *State) checkAllowance(c model.Caller, added []placement.Booking) error {
	now := s.out.Now()
	of := func(users ...string) []placement.Booking {
		return slices.DeleteFunc(slices.Concat(s.bookings.Times(), added), func(k placement.Booking) bool {
			return len(k.Users) == 0 || !slices.Contains(users, k.Users[0])
		})
	}
	if len(added[0].Users) == 0 {
		return nil
	}
	own := of(c.Name)
	if len(own) > maxBookedTimes {
		return model.Refused.Errorf("you would have %d times booked, and the limit is %d; see `gpuwatch book --list`", len(own), maxBookedTimes)
	}
	if hours, limit := bookings.GPUHours(own, now), s.cfg.Queue.MaxBooking; c.UID != 0 && hours > float64(limit) {
		return model.Refused.Errorf("you would have %.1f GPU-hours booked, but queue.max_booking is %d; book less, cancel a booking, or ask root", hours, limit)
	}
	for _, q := range s.limitsOf(c.Name).Quotas {
		shared := of(q.Users...)
		for _, k := range added {
			if count, at := bookings.Peak(shared, k.Span); count > q.Max {
				return model.Refused.Errorf("%s would have %d GPUs booked at %s, but %s is %d; see `gpuwatch book --list`",
					text.Line(q.Holder), count, units.FormatTime(at, now), text.Line(q.Key), q.Max)
			}
		}
	}
	return nil
}

// displaceBookings tells the owners of those from which a drain takes GPUs, once each.
// h is the host without the drain.
func (s *State) displaceBookings(h placement.Host, drain *model.Booking) (lines []string) {
	var ids []string
	for _, k := range placement.Displaced(h, bookings.TimesOf(drain)[0]) {
		if id := k.Name(); !slices.Contains(ids, id) {
			ids = append(ids, id)
			s.bookings.Displace(k, drain)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return []string{"it takes GPUs from " + strings.Join(ids, ", ")}
}

// CancelBooking removes one, with all its times.
type CancelBooking struct {
	From
	ID int64
}

func (in CancelBooking) apply(s *State) {
	switch owner, ok := s.bookings.Owner(in.ID); {
	case !s.allow(in.From):
	case !ok:
		s.refuse(in.From, model.Refused.Errorf("there is no booking %d; see `gpuwatch book --list`", in.ID))
	case s.allow(in.From, model.ToOwn(owner, fmt.Sprintf("cancel booking %d", in.ID))):
		s.bookings.Cancel(in.ID, in.Caller.Name)
		s.out.Reply(effect.Reply{Call: in.Call})
	}
}

// Bookings returns those that are not over, the earliest first.
func (s *State) Bookings() []model.BookingView { return s.bookings.Views(s.self.Host) }

// followBookings gives those under way their GPUs, and adds them to a snapshot that has just come in.
func (s *State) followBookings(snapshot *sampler.Snapshot) {
	s.bookings.Reindex(snapshot.GPUs)
	s.bookings.Tick()
	if !s.bookings.Begun() || s.sampling.Trusted() == nil {
		return
	}
	for _, a := range placement.Allot(s.placementHost()) {
		s.bookings.Follow(a, snapshot.GPUs)
		for _, o := range a.Obstacles {
			if o.Lease != nil {
				s.giveWay(o.Lease.ID, a.Booking.Name())
			}
		}
	}
	for i := range snapshot.GPUs {
		gpu := &snapshot.GPUs[i]
		gpu.Drained = cmp.Or(gpu.Drained, s.bookings.Drained(gpu.Index))
	}
	snapshot.Leases = s.withUnusedBookings(snapshot).Leases
}

// withUnusedBookings returns a snapshot as people and rules are to see it.
func (s *State) withUnusedBookings(snapshot *sampler.Snapshot) *sampler.Snapshot {
	shown := *snapshot
	shown.Leases = append(slices.Clip(shown.Leases), s.bookings.Unused(snapshot)...)
	return &shown
}

// notifyUser sends an event to its user, as an alert of theirs would be sent. If no
// notifier leads to them, it is only in the history.
func (s *State) notifyUser(e event.Event) {
	to := model.Caller{User: model.User{Name: e.User, UID: model.NoAccount}}
	if e.User == s.self.User.Name {
		to.User = s.self.User
	}
	routes, _ := s.routes(to, "", "")
	for _, route := range routes {
		s.sender.Send(model.Delivery{Notifier: route.Via, Message: messages.Compose(s.sender.Draft(e, e.User)), Requested: true}, route.To)
	}
}
