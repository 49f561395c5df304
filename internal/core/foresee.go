package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/forecast"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	learnedTable = effect.Table[forecast.Model]("forecast")
	// saveLearnedEvery is how much of what has been learned a crash may lose.
	saveLearnedEvery = 5 * time.Minute
	// maxForeseen is how many waiting requests get an expected start.
	maxForeseen = 1000
)

// learned is what the samples have taught of how long runs last. It decides nothing.
type learned struct {
	forecast.Model
	// partial is set until the history has been read, if no model was stored.
	partial bool
	saved   time.Time
}

// loadLearned starts afresh from a record that it cannot read, for the history has it all.
func loadLearned(stored effect.Stored, now time.Time) learned {
	m, err := learnedTable.Get(stored, effect.Only)
	if err != nil || m.Time.IsZero() {
		return learned{partial: true, saved: now}
	}
	return learned{Model: m, saved: now}
}

func (s *State) learn(snapshot *sampler.Snapshot) {
	if s.learned.Observe(snapshot); s.out.Now().Sub(s.learned.saved) >= saveLearnedEvery {
		s.saveLearned()
	}
}

func (s *State) saveLearned() {
	if s.learned.saved = s.out.Now(); !s.learned.partial {
		learnedTable.PutLazily(s.out, effect.Only, s.learned.Model)
	}
}

// Learning reports whether forecasts still wait for HistoryLearned.
func (s *State) Learning() bool { return s.learned.partial }

// HistoryLearned has what the whole history teaches.
type HistoryLearned struct{ Model forecast.Model }

func (in HistoryLearned) apply(s *State) {
	if s.learned.partial = false; !in.Model.Time.IsZero() {
		s.learned.Model = in.Model
	}
	s.saveLearned()
}

// A sceneMaker turns what waits into the requests of a forecast.
type sceneMaker struct {
	*State
	host    placement.Host
	vacant  *sampler.Snapshot
	offered placement.Verdicts
	when    func(string) placement.Verdicts
	quotas  map[quotaKey]*forecast.Quota
	// parents is by submission.
	parents map[int64][]int64
	// stalled is set for the requests behind one whose grants fail.
	stalled bool
}

// A quotaKey has the config key and the holder of a quota, or a sweep.
type quotaKey struct {
	key, holder string
	sweep       int64
}

// Scene returns what a forecast goes by, or nil without a fresh sample. It also
// returns the request that a user would make for so many GPUs.
func (s *State) Scene(user string, gpus int) (*forecast.Scene, forecast.Request) {
	m := sceneMaker{State: s, host: s.placementHost(), quotas: map[quotaKey]*forecast.Quota{}, parents: map[int64][]int64{}}
	if m.host.Snapshot == nil {
		return nil, forecast.Request{}
	}
	m.vacant, m.stalled = forecast.Vacant(m.host.Snapshot), s.line.Retrying()
	m.offered, m.when = s.rules.Offered(m.host.Snapshot, m.vacant), s.line.Verdicts(s.sampling.Latest(), m.host.Snapshot, m.vacant)
	scene := &forecast.Scene{
		Model: s.learned.Clone(), Snapshot: m.host.Snapshot, Now: s.out.Now(), Withheld: map[int]time.Duration{}, Bookings: m.booked(),
		Margin: s.cfg.Queue.BookingMargin,
	}
	for i := range m.vacant.GPUs {
		if index := m.vacant.GPUs[i].Index; !m.host.Offered[index].Now {
			_, scene.Withheld[index] = s.rules.WhyNotOffered(m.host.Snapshot, index)
		}
	}
	for _, r := range s.line.First(m.host, maxForeseen) {
		scene.Queue = append(scene.Queue, m.request(r))
	}
	for _, j := range s.jobs.NotReady(maxForeseen - len(scene.Queue)) {
		if j.Of.Need.GPUs > 0 && (j.Of.Offer == nil || j.Of.Offer.NotHere == "") {
			scene.Queue = append(scene.Queue, m.request(placement.Request{ID: j.ID, User: j.Of.User.Name, Need: j.Of.Need, Group: j.Of.ID, GroupLimit: j.Of.MaxRunning}))
		}
	}
	return scene, m.request(placement.Request{User: user, Need: model.Need{GPUs: gpus}})
}

func (m *sceneMaker) request(r placement.Request) forecast.Request {
	limits := m.limitsOf(r.User)
	foreseen := forecast.Request{ID: r.ID, User: r.User, GPUs: r.Need.GPUs, Time: limits.TimeFor(r.Need.Time), Sweep: cmp.Or(r.Group, r.ID)}
	last, _ := m.line.Get(r.ID)
	if m.stalled = m.stalled || last.Failure != "" && m.line.Paused(); m.stalled || last.Failure != "" {
		return foreseen // nobody knows when the fault will be over
	}
	if r.Need.Preemptible { // it gets what all others leave, also those that have yet to come
		return foreseen
	}
	if r.Need.MIG != "" { // a forecast knows only whole cards
		return foreseen
	}
	if j, isJob := m.jobs.Get(r.ID); isJob {
		foreseen.NotBefore, foreseen.MayLeave = j.NotBefore, j.Of.Offer != nil
		if _, known := m.parents[j.Submission]; !known {
			m.parents[j.Submission] = m.jobs.OpenParents(j.ID)
		}
		foreseen.After = m.parents[j.Submission]
	}
	fit := 0
	for i := range m.vacant.GPUs {
		gpu := &m.vacant.GPUs[i]
		memory, _ := gpu.MemoryFree.Get()
		if gpu.Unfit() == "" {
			fit++
		}
		if m.suits(gpu, &r.Need) && memory >= r.Need.Memory {
			if foreseen.Among = append(foreseen.Among, gpu.Index); r.Need.Share && memory > 0 {
				foreseen.Share = r.Need.Memory / memory
			}
		}
	}
	add := func(key quotaKey, q forecast.Quota, counts func(*sampler.Lease) bool) {
		if m.quotas[key] == nil {
			for _, l := range m.host.Snapshot.Leases {
				if mig.Among(l.Devices) == "" && counts(&l) {
					q.Leases = append(q.Leases, l.ID)
				}
			}
			m.quotas[key] = &q
		}
		foreseen.Quotas = append(foreseen.Quotas, m.quotas[key])
	}
	for _, q := range limits.Quotas {
		here := q.Room(q.Held(func(user string) float64 { return m.host.Elsewhere[user] }), 1)
		add(quotaKey{key: q.Key, holder: q.Holder}, forecast.Quota{Max: min(here, fit)}, func(l *sampler.Lease) bool { return slices.Contains(q.Users, string(l.User)) })
	}
	if keep := m.cfg.Queue.KeepFree; keep > 0 {
		add(quotaKey{key: "queue.keep_free"}, forecast.Quota{Max: fit - keep}, func(*sampler.Lease) bool { return true })
	}
	if r.GroupLimit > 0 && r.GroupLimit < maxForeseen {
		add(quotaKey{sweep: r.Group}, forecast.Quota{Max: r.GroupLimit, PerRequest: true}, func(shown *sampler.Lease) bool {
			l, _ := m.leases.Get(shown.ID)
			j, _ := m.jobs.Get(l.Job)
			return j.Submission == r.Group
		})
	}
	return foreseen
}

// suits reports whether a need could be given a GPU once everyone has left it.
func (m *sceneMaker) suits(gpu *sampler.GPU, n *model.Need) bool {
	return gpu.Unfit() == "" && n.AllowsGPU(gpu.Index) &&
		(n.BesideOutsiders || m.offered[gpu.Index].OnceFree) && (n.When == "" || m.when(n.When)[gpu.Index].OnceFree)
}

func (m *sceneMaker) booked() (booked []forecast.Booking) {
	for _, a := range placement.AllotAhead(m.host) {
		booked = append(booked, forecast.Booking{Span: a.Booking.Span, GPUs: a.GPUs, Users: a.Booking.Users})
	}
	return booked
}
