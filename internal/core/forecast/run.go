package forecast

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// twinGap is how far apart the processes of one program on several GPUs may start.
const twinGap = 30 * time.Second

// A run is one stay on GPUs.
type run struct {
	Key  runKey `json:"key"`
	User string `json:"user"`
	GPUs []int  `json:"gpus"`
	// Since is its start, or with SinceUnseen the time when it was found.
	Since       time.Time `json:"since"`
	SinceUnseen bool      `json:"since_unseen,omitempty"`
	// SeenFrom is its age when it was found. An earlier end would have gone unnoticed.
	SeenFrom time.Duration `json:"seen_from_ns,omitempty"`
	// Seen is when it was last there.
	Seen  time.Time `json:"seen"`
	Limit time.Time `json:"limit,omitzero"`
	// Passive marks a lease that no program holds, such as a reservation.
	Passive bool `json:"passive,omitempty"`
}

// A runKey names a lease or a process.
type runKey struct {
	Lease string `json:"lease,omitempty"`
	PID   int    `json:"pid,omitempty"`
	Ticks uint64 `json:"ticks,omitempty"`
	// User tells apart the processes of a log that has no start times.
	User string `json:"user,omitempty"`
}

func find(runs []run, key runKey) *run {
	for i := range runs {
		if runs[i].Key == key {
			return &runs[i]
		}
	}
	return nil
}

// isTwin reports whether two runs look like parts of one program, which end together.
func (r *run) isTwin(other *run) bool {
	return r.Key.Lease == "" && other.Key.Lease == "" && r.User == other.User && r.Since.Sub(other.Since).Abs() <= twinGap
}

// runsIn returns the runs that go on at the time of s.
func (m *Model) runsIn(s *sampler.Snapshot) []run {
	runs := make([]run, 0, len(m.Runs))
	for i := range s.Leases {
		l := &s.Leases[i]
		if len(l.GPUs) == 0 || onlyMirrorsOutsider(s, l) {
			continue
		}
		r := m.resume(runKey{Lease: l.ID}, l.User, l.Since, s.Time)
		r.GPUs, r.Passive = slices.Clone(l.GPUs), l.Job == nil && l.PID == nil
		if l.Expires != nil {
			r.Limit = *l.Expires
		}
		runs = append(runs, r)
	}
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		for j := range gpu.Processes {
			p := &gpu.Processes[j]
			if !p.Outsider() {
				continue
			}
			key := runKey{PID: p.PID, Ticks: p.StartTicks, User: string(p.User)}
			if find(runs, key) == nil {
				runs = append(runs, m.resume(key, p.User, p.Started, s.Time))
			}
			r := find(runs, key)
			r.GPUs = append(r.GPUs, gpu.Index)
		}
	}
	// A list that could not be read does not show that anything has ended.
	for _, r := range m.Runs {
		unread := func(g sampler.GPU) bool { return g.Processes == nil && slices.Contains(r.GPUs, g.Index) }
		if r.Key.Lease == "" && find(runs, r.Key) == nil && slices.ContainsFunc(s.GPUs, unread) {
			runs = append(runs, r)
		}
	}
	return runs
}

// onlyMirrorsOutsider reports whether l is someone else's hold for a process that is a run already.
func onlyMirrorsOutsider(s *sampler.Snapshot, l *sampler.Lease) bool {
	inUse := func(g sampler.GPU) bool {
		return slices.Contains(l.GPUs, g.Index) && slices.ContainsFunc(g.Processes, func(p sampler.Process) bool { return p.Outsider() })
	}
	return l.Foreign && l.Expires == nil && len(l.GPUs) == 1 && slices.ContainsFunc(s.GPUs, inUse)
}

// resume returns a run that is there at now, without its GPUs and its limit.
// started is zero if the snapshot does not say.
func (m *Model) resume(key runKey, user sampler.Text, started, now time.Time) run {
	if known := find(m.Runs, key); known != nil && !known.Since.After(now) {
		r := *known
		r.GPUs, r.Limit, r.Seen = nil, time.Time{}, now
		return r
	}
	r := run{Key: key, User: string(user), Since: started, Seen: now}
	watched := m.follows(m.Time, now)
	switch {
	case started.IsZero() || started.After(now):
		r.Since, r.SinceUnseen = now, !watched
	case !watched || m.Time.Sub(started) > time.Minute: // a program takes a while to reach its GPU
		r.SeenFrom = now.Sub(started)
	}
	return r
}
