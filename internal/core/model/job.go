package model

import (
	"fmt"
	"strings"
	"time"
)

// A Submission is what the jobs of one submit command have in common. With
// more than one job it is a sweep.
type Submission struct {
	// ID is that of its first job. The others follow without a gap.
	ID        int64     `json:"id"`
	User      User      `json:"user"`
	Submitted time.Time `json:"submitted"`
	Terms
	// FailureSent is set once a sweep's first failure has been sent.
	FailureSent bool `json:"failure_told,omitempty"`
	// EnvironmentLost is set if a repair could not save its JobEnvironment.
	EnvironmentLost bool `json:"environment_lost,omitempty"`
	// Offer is set if other hosts may run the jobs.
	Offer *Offer `json:"offer,omitempty"`
	// Origin is set if its one job is a guest: an attempt of another watcher's.
	Origin *Origin `json:"origin,omitempty"`
}

// Terms are what a submitter asks for each job.
type Terms struct {
	Need Need `json:"need"`
	// After lists the jobs that must succeed first.
	After []int64 `json:"after,omitempty"`
	// AfterAny lists, in order, jobs that must end first, in whatever way. For one in both lists, After counts.
	AfterAny   []int64  `json:"after_any,omitempty"`
	Retries    int      `json:"retries,omitempty"`
	MaxRunning int      `json:"max_running,omitempty"`
	Notify     []string `json:"notify,omitempty"`
	// Begin is the earliest time at which it may start.
	Begin time.Time `json:"begin,omitzero"`

	Warning Warning `json:"warning,omitzero"`
	// Grace is its time to save its work when it must stop. Zero is the host's queue.grace.
	Grace time.Duration `json:"grace_ns,omitempty"`
	// Requeue queues an attempt again that was warned, or reached its time limit.
	Requeue bool `json:"requeue,omitempty"`
	// Container is nil for jobs that run on the host itself.
	Container *Container `json:"container,omitempty"`
}

// ForGuest leaves out what a job's owner sees to, and not the host that runs it.
func (t Terms) ForGuest() Terms {
	t.After, t.Retries, t.MaxRunning, t.Notify = nil, 0, 0, nil
	t.AfterAny, t.Requeue, t.Begin = nil, false, time.Time{}
	return t
}

// A JobEnvironment is what a submission's jobs run in. It may hold
// secrets, and is read from the store only to start a job.
type JobEnvironment struct {
	Dir    Raw   `json:"dir"`
	Env    []Raw `json:"env"`
	Umask  int   `json:"umask"`
	GID    int   `json:"gid"`
	Groups []int `json:"groups"`
	// OpenFiles is the soft limit on open files that the submitter asked for, and
	// MaxOpenFiles their hard limit, as the kernel gave it. Zero is unknown.
	OpenFiles    uint64 `json:"open_files,omitempty"`
	MaxOpenFiles uint64 `json:"max_open_files,omitempty"`
	// Checkout is what git said of Dir to the submitter.
	Checkout Checkout `json:"checkout,omitzero"`
}

// A Checkout is the state of a git work tree. It is zero outside of one.
type Checkout struct {
	Commit string `json:"commit,omitempty"`
	// Modified is set if tracked files differed from the commit.
	Modified bool `json:"modified,omitempty"`
}

// A Command is what sets one job of a submission apart.
type Command struct {
	Name string `json:"name"`
	Args []Raw  `json:"args"`
	// Output is an absolute path, or empty for the log in the job's folder.
	Output Raw  `json:"output,omitempty"`
	Index  *int `json:"index,omitempty"`
	// Line is the number of its line in a sweep's --from file.
	Line int `json:"line,omitempty"`
	// Params are its values of a sweep's --param flags.
	Params []Param `json:"params,omitempty"`
	// Script is the file that it runs, from the job's folder, and Digest a hash of that
	// file when it was queued. Both are empty if there is no such file.
	Script Raw    `json:"script,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// A Param is a placeholder's name, and the text that one job has in its place.
type Param struct {
	Name string `json:"name"`
	Text Raw    `json:"text"`
}

// A Job is one queued command.
type Job struct {
	ID         int64 `json:"id"`
	Submission int64 `json:"submission"`
	Command
	Progress
	// Retried counts the automatic retries since the job was submitted, or
	// last retried by hand.
	Retried int `json:"retried,omitempty"`
	// Requeued counts, since then, the attempts that were cut short and followed by another.
	Requeued int `json:"requeued,omitempty"`
	// NotBefore keeps a queued job from starting until then.
	NotBefore time.Time `json:"not_before,omitzero"`
	// Cancelling is set from a cancel until the last process has gone.
	Cancelling bool `json:"cancelling,omitempty"`
	// Orphaned marks a job cancelled only because one that it waited for failed.
	Orphaned bool `json:"orphaned,omitempty"`
	// CommandLost is set if a repair could not save its Command.
	CommandLost bool `json:"command_lost,omitempty"`
	// LastCause explains its latest failure, if its user asked for messages. It is for their eyes alone.
	LastCause string `json:"last_cause,omitempty"`
	// Away is set if the latest attempt was assigned to another watcher.
	Away *Assignment `json:"away,omitempty"`
	// Own takes the place of its submission's, once a job of a sweep has been edited.
	Own *OwnTerms `json:"own,omitempty"`
	// Earlier holds the last few attempts before the one in Progress.
	Earlier []Attempt `json:"earlier,omitempty"`
}

// OwnTerms are those of one job.
type OwnTerms struct {
	Terms
	Offer *Offer `json:"offer,omitempty"`
}

// An Attempt is one start of a job.
type Attempt struct {
	Progress
	// Away is set if it was assigned to another watcher.
	Away *Assignment `json:"away,omitempty"`
}

func (j *Job) String() string { return fmt.Sprintf("job %d (%s)", j.ID, j.Name) }

// A Result is how an attempt ended, on the word of its user.
type Result struct {
	ExitCode int
	// Reason is empty for a success that needs no comment.
	Reason   string
	TimedOut bool
	// Warned is set if it was sent its warning, and Preempted if that was to give way.
	Warned, Preempted bool
	// KilledByWarning is set if the command did not handle that signal.
	KilledByWarning bool
	Ended           time.Time
	// Tail is the end of the log, if that was asked for.
	Tail string
}

// Progress is how far a job has come.
type Progress struct {
	State State `json:"state"`
	// Reason says why it is paused, or how it ended.
	Reason string `json:"reason,omitempty"`
	// Attempt counts starts. The fields below describe the latest.
	Attempt  int       `json:"attempt,omitempty"`
	GPUs     []int     `json:"gpus,omitempty"`
	Devices  []string  `json:"devices,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	ExitCode *int      `json:"exit_code,omitempty"`
	// CancelledBy is who asked to cancel it, if a person did.
	CancelledBy string `json:"cancelled_by,omitempty"`
	// PeakMemory is the most MiB that it was seen to hold on all its GPUs.
	PeakMemory float64 `json:"peak_memory,omitempty"`
	// GivesWayTo names what it must make room for, or did.
	GivesWayTo string `json:"gives_way_to,omitempty"`
	// Warned is set if it ended after a warning, and KilledByWarning if the command did not
	// handle that signal.
	Warned          bool `json:"warned,omitempty"`
	KilledByWarning bool `json:"killed_by_warning,omitempty"`
}

// A State is a stage in a job's life.
type State string

// The states of a job.
const (
	Queued    State = "queued"
	Paused    State = "paused"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	TimedOut  State = "timed_out"
	// Lost means that the attempt started, and nobody saw how it ended.
	Lost State = "lost"
)

// Waiting reports whether the job has yet to start.
func (s State) Waiting() bool { return s == Queued || s == Paused }

// Ended reports whether the job neither waits nor runs.
func (s State) Ended() bool { return !s.Waiting() && s != Running }

// States returns them all, in the order of a job's life.
func States() []State {
	return []State{Queued, Paused, Running, Succeeded, Failed, Cancelled, TimedOut, Lost}
}

// Tally words counts of jobs: "9 succeeded, 1 failed".
func Tally(counts map[State]int) string {
	var parts []string
	for _, state := range States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], strings.ReplaceAll(string(state), "_", " ")))
		}
	}
	return strings.Join(parts, ", ")
}
