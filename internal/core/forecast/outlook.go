package forecast

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Outlook is the possible futures of a host, as seen at one moment.
type Outlook struct {
	now       time.Time
	snapshot  *sampler.Snapshot
	tables    []userTable
	histories map[string]*history
	stays     []stay
	idle      *rules.Expr
	withheld  map[int]time.Duration
	bookings  []Booking
	margin    time.Duration
}

type userTable struct {
	user string
	*table
}

// A stay is a run that goes on, and the time that it has left.
type stay struct {
	*run
	seed  uint64
	left  *outcomes
	basis string
	// isGuess is set if there is little history to go by.
	isGuess bool
}

// Outlook looks ahead from now, when the host is as s shows it. It leaves the model
// as it is, and is good until the model or s changes.
func (m *Model) Outlook(s *sampler.Snapshot, now time.Time) *Outlook {
	o := &Outlook{now: now, snapshot: s, histories: map[string]*history{}, withheld: map[int]time.Duration{}}
	o.idle, _ = rules.Compile("idle", rules.GPU) // a test shows that it compiles
	for _, user := range slices.Sorted(maps.Keys(m.Users)) {
		o.tables = append(o.tables, userTable{user, m.Users[user]})
	}
	current := *s
	current.Time = now
	runs := m.runsIn(&current)
	for i := range runs {
		r, seed := &runs[i], uint64(i)
		if twin := slices.IndexFunc(o.stays, func(s stay) bool { return r.isTwin(s.run) }); twin >= 0 {
			seed = o.stays[twin].seed
		} else if !r.Passive {
			// Runs that go on are evidence too. Without them, the long ones would be missing.
			t := new(table)
			t.record(r.SeenFrom, r.Seen.Sub(r.Since), 0, false)
			o.tables = append(o.tables, userTable{r.User, t})
		}
		o.stays = append(o.stays, stay{run: r, seed: seed})
	}
	for i := range o.stays {
		o.foresee(&o.stays[i])
	}
	return o
}

func (o *Outlook) foresee(s *stay) {
	h, age, left := o.historyOf(s.User), o.now.Sub(s.Since), o.untilLimit(s.run)
	if s.Passive && left != never {
		s.left, s.basis = always(left), "its time limit"
		return
	}
	h = h.under(sum(age, left))
	s.left, s.basis = h.remaining(age, left).shuffled(s.seed), h.basis(s.User, age, left != never)
	s.isGuess = h.isThin(age)
}

func (o *Outlook) untilLimit(r *run) time.Duration {
	if r.Limit.IsZero() {
		return never
	}
	return max(r.Limit.Sub(o.now), 0)
}

func (o *Outlook) staysOn(gpu int) []stay {
	return slices.DeleteFunc(slices.Clone(o.stays), func(s stay) bool { return !slices.Contains(s.GPUs, gpu) })
}

// hasHiddenUse reports whether the ith GPU, which has no run, is in use all the same.
func (o *Outlook) hasHiddenUse(i int) bool {
	return o.snapshot.GPUs[i].Unfit() == "" && o.idle.Match(o.snapshot, i) == rules.False
}

// Vacant returns s as it will be once everyone has left.
func Vacant(s *sampler.Snapshot) *sampler.Snapshot {
	vacant := *s
	vacant.Leases, vacant.GPUs = nil, slices.Clone(s.GPUs)
	for i := range vacant.GPUs {
		gpu := &vacant.GPUs[i]
		gpu.Processes, gpu.LastOutsider, gpu.Util = []sampler.Process{}, time.Time{}, sampler.Known(0)
		used, usedKnown := gpu.MemoryUsed.Get()
		if free, ok := gpu.MemoryFree.Get(); ok && usedKnown {
			gpu.MemoryUsed, gpu.MemoryFree = sampler.Known(0), sampler.Known(free+used)
		}
	}
	return &vacant
}

// Busy says of each busy GPU when those who are on it will have left.
func (o *Outlook) Busy() []model.GPUForecast {
	rows := []model.GPUForecast{}
	for i := range o.snapshot.GPUs {
		gpu := &o.snapshot.GPUs[i]
		row := model.GPUForecast{Host: o.snapshot.Host, GPU: gpu.Index, Basis: "it is in use, but shows no process"}
		if stays := o.staysOn(gpu.Index); len(stays) > 0 {
			o.fill(&row, stays)
		} else if !o.hasHiddenUse(i) {
			continue
		}
		rows = append(rows, row)
	}
	return rows
}

func (o *Outlook) fill(row *model.GPUForecast, stays []stay) {
	free, longest, users := always(0), time.Duration(-1), map[string]bool{}
	for _, s := range stays {
		free.delay(s.left)
		users[s.User] = true
		if _, likely, _ := s.left.ranks(); likely > longest {
			longest = likely
			row.User, row.Since, row.SinceUnseen, row.Basis = sampler.Text(s.User), &s.Since, s.SinceUnseen, s.basis
		}
	}
	row.Estimate, row.Others = free.estimate(o.now), len(users)-1
}
