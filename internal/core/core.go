// Package core is the state machine that makes all of a watcher's decisions. It has
// no I/O, clock, goroutine, lock or randomness, so any run can be replayed.
//
//	out := state.Step(now, core.Exited{…})
//	// Carry out out.Effects. The outcome of each returns as an input.
//	// If out.Commit is set, commit out.Writes, and step with Committed before any other input.
//	// Step again by out.Wake.
//
// An effect that must not happen unless some write is durable comes out only after
// Committed has said so. The methods of State other than Step only read.
//
// The records belong to the parts, each in a package of its own. This package checks
// requests, and carries the news from one part to another.
package core

import (
	"cmp"
	"errors"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/actions"
	"github.com/gpuwatch/gpuwatch/internal/core/bookings"
	"github.com/gpuwatch/gpuwatch/internal/core/devices"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/leases"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/core/runs"
	"github.com/gpuwatch/gpuwatch/internal/core/waiting"
)

// Setup is what a State is made from, besides its stored records.
type Setup struct {
	Self   model.Watcher
	Config *config.Config
	// UnixGroups has the members of those that the config names.
	UnixGroups map[string][]string
	// Seed is where ids come from. It must differ for each run.
	Seed string
	// Cores counts the host's CPU cores.
	Cores int
	// LastFolder is the highest job id that has a folder. The folders of a store
	// that was deleted must not be taken for new jobs'.
	LastFolder int64
	// Guards are the shared stores that keep leases. In a fleet, the first is on its Redis.
	Guards  []Guard
	InFleet bool
	// DryRun has rules say what they would do, and refuses all requests for a change.
	DryRun bool
}

// A State is one watcher's. It is not safe for concurrent use.
type State struct {
	setup Setup
	self  *model.Watcher
	cfg   *config.Config
	out   *effect.Buffer
	// groups are the config's, by name.
	groups []group

	jobs     *jobs.Book
	leases   *leases.Table
	bookings *bookings.Calendar
	line     *waiting.Line
	sampling *devices.Sampling
	cards    *devices.Cards
	rules    *actions.Rules
	runs     *runs.Alerts
	sender   *messages.Sender
	fleet    fleet
	guards   guards

	preemption preemption

	counters counters
	learned  learned
	// lastRead is how the last reading of the config file went.
	lastRead config.State
	// byUUID is set if CUDA might number this host's GPUs otherwise than the driver does.
	byUUID bool
	// afterSample holds replies until a sample that began after their requests.
	afterSample []sampleReply
	// cancelled lists the running jobs whose cancel has yet to be committed.
	cancelled []int64
	// replan is set when a request for no GPU may be able to start.
	replan, stopping bool

	nextPeriodic, nextPrune, commitBy time.Time
}

const countersTable = effect.Table[counters]("vitals")

// counters are the watcher's own few values.
type counters struct {
	LastJob     int64 `json:"last_job"`
	LastAlert   int64 `json:"last_alert"`
	LastBooking int64 `json:"last_booking,omitempty"`
	// DriverReleased is set from drain --release-driver until undrain.
	DriverReleased bool `json:"driver_released,omitempty"`
	// CPUDrained is the reason of a drain --cpu-jobs.
	CPUDrained string `json:"cpu_drained,omitempty"`
}

func (s *State) saveCounters() { countersTable.Put(s.out, effect.Only, s.counters) }

// New takes up what earlier watchers have stored. The first Step has the effects
// that this calls for. stored need not hold jobs.Environments.
func New(now time.Time, setup Setup, stored effect.Stored) (*State, error) {
	out, cfg := effect.NewBuffer(setup.Self.Host, setup.Seed), setup.Config
	out.SetTime(now)
	s := &State{
		setup: setup, self: &setup.Self, cfg: cfg, out: out, lastRead: config.State{Read: now},
		line: waiting.New(out), sampling: devices.NewSampling(out, cfg), guards: newGuards(setup.Guards), learned: loadLearned(stored, now),
	}
	s.setGroups()
	s.preemption = preemption{map[string]placement.Request{}, map[submitted]turn{}}
	var errs [8]error
	s.counters, errs[0] = countersTable.Get(stored, effect.Only)
	s.sender, errs[1] = messages.Load(out, cfg, stored)
	s.leases, errs[2] = leases.Load(out, stored, cfg.Queue.Grace)
	s.cards, errs[3] = devices.LoadCards(out, s.sampling, s.leases, s.self.Process.Boot, stored)
	s.jobs, errs[4] = jobs.Load(out, s.sender, stored, s.leasesByJob())
	s.rules, errs[5] = actions.Load(out, s.sender, cfg, setup.DryRun, stored)
	errs[6] = s.loadFleet(stored)
	s.bookings, errs[7] = bookings.Load(out, stored)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	var err error
	if s.runs, err = runs.Load(out, s.sender, stored); err != nil {
		return nil, err
	}
	s.counters.LastJob = cmp.Or(s.counters.LastJob, setup.LastFolder)
	for l := range s.leases.All() {
		j, isJob := s.jobs.Get(l.Job)
		attempt := effect.Attempt{Number: j.Attempt, Submission: j.Submission}
		if isJob {
			attempt.Container = j.Of.Container
		}
		s.leases.Resume(l.ID, attempt, s.self.Process.Boot)
		if j.State == model.Running && !l.Renewed.IsZero() { // the last watcher may have died before it could tell
			out.Do(s.limitOf(&j))
		}
		if j.Cancelling {
			s.cancelled = append(s.cancelled, j.ID)
			out.CommitNow()
		}
	}
	s.spread() // or the first input would meet parts that have not heard of each other's records
	return s, nil
}

func (s *State) leasesByJob() map[int64]string {
	byJob := map[int64]string{}
	for l := range s.leases.All() {
		byJob[l.Job] = l.ID
	}
	return byJob
}

// Check returns an error if a part's own invariants do not hold, or the parts
// disagree. It takes time in proportion to the state.
func (s *State) Check() error {
	errs := []error{s.jobs.Check(), s.leases.Check(), s.bookings.Check()}
	for j := range s.jobs.All() {
		l, leased := s.leases.Get(j.Lease)
		if _, inLine := s.line.Get(j.ID); inLine != runsHere(&j) {
			errs = append(errs, errors.New(j.String()+" and the line disagree"))
		}
		if leased != (j.Lease != "") || leased && l.Job != j.ID || j.State == model.Running && !leased && j.Away == nil {
			errs = append(errs, errors.New(j.String()+" and the leases disagree"))
		}
	}
	return errors.Join(errs...)
}

// Published says that the history has these events.
type Published struct{ IDs []string }

func (in Published) apply(s *State) {
	for _, id := range in.IDs {
		effect.Events.DeleteLazily(s.out, id)
	}
}

// Noticed is an event from outside the core.
type Noticed struct{ Event event.Event }

func (in Noticed) apply(s *State) { s.out.Raise(in.Event) }
