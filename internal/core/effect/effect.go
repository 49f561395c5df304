// Package effect lists all that the core asks of the world, as plain data, and
// holds each effect back until the writes that it depends on are durable.
//
// The comment of an effect names the input of package core by which its outcome
// returns, if it has one. Effects on leases must be carried out in order.
package effect

import (
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// An Effect is one of the types of this package that embed effect.
type Effect interface{ isEffect() }

type effect struct{}

func (effect) isEffect() {}

// Sample reads the GPUs. Its outcome is Sampled. There is one at a time.
type Sample struct {
	effect
	// Close lets go of the driver first, and Skip leaves it at that.
	Close, Skip bool
	// Quick may repeat the details: the readings that do not say whether a GPU is free and sound.
	Quick   bool
	Timeout time.Duration
}

// Claim takes a draft's locks, has every guard pass it, and readies a supervisor.
// Its outcome is Prepared. After a failure it holds nothing.
type Claim struct {
	effect
	Lease model.Lease
	// From lists reservations whose locks it copies, so that nobody can slip in between.
	From []string
	// Submission, for a job, names the stored environment that has its groups.
	Submission int64
	// Account is who a job for another host will run as.
	Account *model.Account
}

// Replace kills a hold's supervisor, lets go of the locks that the lease no longer
// has, and readies another supervisor. Its outcome is Prepared.
type Replace struct {
	effect
	Lease model.Lease
}

// Hold has the supervisor that was readied keep a lease's locks.
type Hold struct {
	effect
	Lease model.Lease
	Grace time.Duration
}

// Release lets go of all that a lease or a draft has on this host.
type Release struct {
	effect
	Lease string
}

// Resume takes up the locks of a lease that an earlier watcher granted. The outcome
// for a job's is AttemptEnded.
type Resume struct {
	effect
	Lease   model.Lease
	Attempt Attempt
}

// An Attempt is what it takes to see a job's lease through without its supervisor.
type Attempt struct {
	Number int
	// Submission names the stored environment in which Container, unless nil, is removed.
	Submission int64
	Container  *model.Container
}

// Watch waits for a process of a hold to exit. Its outcome is Exited.
type Watch struct {
	effect
	Lease   string
	Process model.Process
}

// WatchAlerts lists the processes that alerts are about from now on. The outcome for
// each is ProcessEnded.
type WatchAlerts struct {
	effect
	Processes []model.Process
}

// StartJob gives an attempt to the supervisor that was readied. Its outcome is AttemptEnded.
type StartJob struct {
	effect
	Lease model.Lease
	Job   model.Job
	Grant model.Grant
	// Container is nil for a job that runs on the host itself.
	Container *model.Container
	// Heading, unless empty, sets its output apart from that of earlier attempts.
	Heading string
	// Limit is the longest that it may run, and Grace the time from TERM to KILL.
	Limit, Grace time.Duration
	// Warning has its Before filled in.
	Warning model.Warning
	// Tail asks for the end of its log in the result.
	Tail bool
}

// SetLimit gives a job's supervisor another limit, from the attempt's start. It is safe to repeat.
type SetLimit struct {
	effect
	Lease   model.Lease
	Limit   time.Duration
	Warning model.Warning
}

// StopJob has a supervisor end its attempt.
type StopJob struct {
	effect
	Lease   model.Lease
	Attempt int
	// Unsaved is set if the cancel could not be committed. It must then leave no
	// marker, which the next watcher would take for a start.
	Unsaved bool
}

// GiveWay has a supervisor warn its job, and end it after its grace. It may be repeated.
type GiveWay struct {
	effect
	Lease model.Lease
}

// EndStrays ends the processes of a job whose supervisor has died.
type EndStrays struct {
	effect
	Lease model.Lease
	Grace time.Duration
}

// Stop sends TERM to processes, and KILL at its time. Its outcomes are StopGrew,
// which must be committed before any new process gets a signal, and Stopped.
type Stop struct {
	effect
	model.Stop
}

// RemoveFolders deletes those of jobs that have been forgotten.
type RemoveFolders struct {
	effect
	Jobs []int64
}

// SyncGuards says what the guards are to agree with from now on. Their outcome is
// GuardSynced, at once if Changed and else at their own pace.
type SyncGuards struct {
	effect
	Leases, Drafts []model.Lease
	// Snapshot is nil unless it is fresh.
	Snapshot *sampler.Snapshot
	Changed  bool
}

// Send hands a message to its notifier. Its outcomes are Delivered.
type Send struct {
	effect
	model.Delivery
}

// UseConfig has the notifiers of a config that was read again take the place of the old ones.
type UseConfig struct {
	effect
	Config *config.Config
}

// RunHook runs the command of an exec action. Its outcome is HookEnded.
type RunHook struct {
	effect
	Command []string
	Dir     string
	Timeout time.Duration
	Event   event.Event
}

// Summarize adds up the history for a report action. Its outcome is Summarized.
type Summarize struct {
	effect
	Order model.ReportOrder
}

// Publish shows an event, and adds it to the history. Its outcome is Published.
type Publish struct {
	effect
	Event event.Event
}

// RecordSample adds a snapshot to the history.
type RecordSample struct {
	effect
	Snapshot *sampler.Snapshot
}

// Log tells whoever reads the watcher's output of something that is no event.
type Log struct {
	effect
	Text string
}

// A Call numbers a request, so that its Reply finds the one who waits for it.
type Call int64

// Reply answers a request. The request's comment says which field it sets.
type Reply struct {
	effect
	Call Call
	Err  error

	IDs    []int64
	GPUs   []int
	Lines  []string
	Leases []sampler.Lease
	Grant  model.Grant
	Alert  model.Alert
	Award  model.Award
	Report model.Report
	// Submission names the stored environment that an Award still lacks.
	Submission int64
}
