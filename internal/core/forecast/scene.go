package forecast

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Scene is all that a forecast of one host goes by. It shares nothing that changes
// with the watcher, so the futures can be played without holding that up.
type Scene struct {
	Model    Model
	Snapshot *sampler.Snapshot
	Now      time.Time
	// Queue holds the waiting requests, in the order in which they are served.
	Queue []Request
	// Withheld says, by index, how long it takes until a free GPU is offered.
	Withheld map[int]time.Duration
	Bookings []Booking
	// Margin is how long before a booking a request without a limit stays off its GPUs.
	Margin time.Duration
}

// A Booking keeps GPUs, by index, from all but some users for a time.
type Booking struct {
	model.Span
	GPUs  []int
	Users []string
}

// Outlook looks ahead from the scene.
func (s *Scene) Outlook() *Outlook {
	o := s.Model.Outlook(s.Snapshot, s.Now)
	o.withheld, o.margin = s.Withheld, s.Margin
	o.bookings = slices.SortedFunc(slices.Values(s.Bookings), func(a, b Booking) int { return a.Start.Compare(b.Start) })
	return o
}

// Expect sets the expected start of those jobs that wait in the scene's queue.
func (s *Scene) Expect(jobs []model.JobView) {
	if s == nil || len(s.Queue) == 0 {
		return
	}
	starts := map[int64]*model.Estimate{}
	for i, start := range s.Outlook().Starts(s.Queue) {
		if r := &s.Queue[i]; start.Likely != nil && !r.MayLeave {
			starts[r.ID] = &start
		}
	}
	for i := range jobs {
		if jobs[i].State == model.Queued {
			jobs[i].ExpectedStart = starts[jobs[i].ID]
		}
	}
}

// Clone returns a model that later snapshots do not change.
func (m *Model) Clone() Model {
	clone := *m
	clone.Runs, clone.Users = slices.Clone(m.Runs), make(map[string]*table, len(m.Users))
	for user, t := range m.Users {
		clone.Users[user] = &table{Steps: slices.Clone(t.Steps), Last: t.Last}
	}
	return clone
}

// A span is a time in which a card is not to be had, counted from now.
type span struct{ from, to time.Duration }

// closedTo returns, by position, the spans that bookings keep a user off each card.
func (o *Outlook) closedTo(user string) [][]span {
	closed := make([][]span, len(o.snapshot.GPUs))
	for _, b := range o.bookings {
		s := span{b.Start.Sub(o.now), never}
		if !b.End.IsZero() {
			s.to = b.End.Sub(o.now)
		}
		for i := range o.snapshot.GPUs {
			if slices.Contains(b.GPUs, o.snapshot.GPUs[i].Index) && !slices.Contains(b.Users, user) {
				closed[i] = append(closed[i], s)
			}
		}
	}
	return closed
}

// firstOpening returns the first time from start on at which a run of this length meets no span.
func firstOpening(closed []span, start, length time.Duration) time.Duration {
	for _, s := range closed {
		if sum(start, length) <= s.from {
			break // the rest begin later still
		}
		start = max(start, s.to)
	}
	return start
}
