// Package forecast learns from snapshots how long runs last, and says when GPUs
// will be free and waiting requests will start. It does no I/O and reads no clock.
//
// A run is a lease, or the process of an outsider. docs/internals.md has the method.
package forecast

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// keepUsers is how long a user is remembered after their last run.
const keepUsers = 365 * units.Day

// A Model is what has been learned of one host. The zero Model knows nothing.
// Its JSON is the stored format.
type Model struct {
	// Users holds the runs that are over.
	Users map[string]*table `json:"users,omitempty"`
	// Runs are those that have not been seen to end.
	Runs []run `json:"runs,omitempty"`
	// Time and Spacing are those of the latest snapshot.
	Time    time.Time     `json:"time,omitzero"`
	Spacing time.Duration `json:"spacing_ns,omitempty"`
}

// Observe takes in the next snapshot, and keeps no reference to it.
func (m *Model) Observe(s *sampler.Snapshot) {
	present := m.runsIn(s)
	var gone []*run
	for i := range m.Runs {
		r := &m.Runs[i]
		if find(present, r.Key) != nil {
			continue
		}
		if !slices.ContainsFunc(gone, r.isTwin) {
			m.learn(r, s.Time)
		}
		gone = append(gone, r)
	}
	m.Runs, m.Time, m.Spacing = present, s.Time, s.Spacing
}

// follows reports whether nothing was missed between two snapshots.
func (m *Model) follows(before, after time.Time) bool {
	return !before.IsZero() && !after.Before(before) && after.Sub(before) <= 3*m.Spacing
}

// learn takes in a run that was found gone at now.
func (m *Model) learn(r *run, now time.Time) {
	// One that is seen late and only once is most often the process of a lease that just ended.
	if r.Passive || r.SeenFrom > 0 && r.Seen.Sub(r.Since) <= r.SeenFrom {
		return
	}
	if m.Users[r.User] == nil {
		m.addUser(r.User, now)
	}
	age, gap := r.Seen.Sub(r.Since), now.Sub(r.Seen)
	// Where the length is unknown, or a limit cut it short, the run still shows that runs last this long.
	measured := !r.SinceUnseen && (m.follows(r.Seen, now) || gap > 0 && gap < age/4)
	ended := measured && (r.Limit.IsZero() || now.Before(r.Limit))
	if ended {
		age += gap / 2
	}
	var limit time.Duration
	if !r.Limit.IsZero() {
		limit = r.Limit.Sub(r.Since)
	}
	m.Users[r.User].record(r.SeenFrom, age, limit, ended)
	m.Users[r.User].Last = now
}

func (m *Model) addUser(name string, now time.Time) {
	if m.Users == nil {
		m.Users = map[string]*table{}
	}
	maps.DeleteFunc(m.Users, func(_ string, t *table) bool { return now.Sub(t.Last) > keepUsers })
	m.Users[name] = new(table)
}
