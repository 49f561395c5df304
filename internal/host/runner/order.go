// Package runner starts, supervises and finds again a lease's processes.
//
// A supervisor is this program again, in a session of its own and as the
// lease's user. It keeps the GPU locks until the holder is gone, whatever
// becomes of the watcher. For a job it is also the parent of the command: it
// enforces the time limit, ends what the command left behind, and records the
// result. Then it takes the same user's next job, or exits.
package runner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// An Account is who a supervisor becomes. The nil Account stays as it is.
type Account struct {
	UID, GID int
	Groups   []int
	// MaxOpenFiles is the user's hard limit on open files; zero keeps the watcher's.
	MaxOpenFiles uint64
}

func (a *Account) equal(b *Account) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.UID == b.UID && a.GID == b.GID && slices.Equal(a.Groups, b.Groups) && a.MaxOpenFiles == b.MaxOpenFiles
}

// A Job is one attempt at a command.
type Job struct {
	Attempt int
	// Token goes into the environment, to find the job's processes by if the
	// supervisor dies.
	Token     string
	Args, Env []string
	Dir       string
	Umask     int
	// OpenFiles is its soft limit on open files; zero keeps the supervisor's.
	OpenFiles uint64
	// Output is a path, or empty for the log in the job's folder.
	Output string
	// Heading, unless empty, sets its output apart from what the log holds already.
	Heading string
	// Script, unless empty, is a path whose Digest was ScriptDigest when the job was queued.
	Script, ScriptDigest string
	// Limit is the longest that it may run; zero for no limit.
	Limit time.Duration
	// Grace is the time from TERM to KILL, and the time that it has to give way.
	Grace time.Duration
	// Warning, unless zero, goes to the command alone: WarnBefore its limit, and in
	// place of TERM when it must give way.
	Warning    syscall.Signal
	WarnBefore time.Duration
	// Messenger, unless nil, is a command that sends the warning to where the job really runs.
	Messenger []string
	// Tail asks for the end of the output in the Result.
	Tail    bool
	Cleanup *Cleanup
}

// A Hold keeps locks for a process that the supervisor did not start, or for
// the clock.
type Hold struct {
	// Holder is the process whose exit ends the hold, if there is one.
	Holder proc.ID
	// Until is when it ends at the latest, if ever.
	Until time.Time
	// StopHolder ends the holder at that time, with Grace from TERM to KILL.
	StopHolder bool
	Grace      time.Duration
	Cleanup    *Cleanup
}

// A Result is how an attempt ended. A user can forge their own.
type Result struct {
	Version int `json:"version"`
	// ExitCode follows the shell: 128 and the number for a signal, 127 for a
	// program that is missing, 126 for one that cannot be run.
	ExitCode int `json:"exit_code"`
	// Detail names the signal, or says why the command did not start.
	Detail   string    `json:"detail,omitempty"`
	TimedOut bool      `json:"timed_out,omitempty"`
	Ended    time.Time `json:"ended"`
	Tail     string    `json:"tail,omitempty"`
	// Warned is set if the command was sent a warning, and Preempted if that was to give way.
	Warned    bool `json:"warned,omitempty"`
	Preempted bool `json:"preempted,omitempty"`
	// KilledByWarning is set if the command did not handle that signal.
	KilledByWarning bool `json:"killed_by_warning,omitempty"`
	// Leftovers counts the processes that were ended because the command had
	// exited and left them running.
	Leftovers int `json:"leftovers,omitempty"`
}

// Reason says how the attempt ended, in words that all users may see. It is
// empty for a plain success.
func (r *Result) Reason() string {
	var parts []string
	switch {
	case r.TimedOut:
		parts = append(parts, "it reached its --time")
	case r.ExitCode != 0:
		parts = append(parts, cmp.Or(r.Detail[:min(len(r.Detail), maxDetail)], fmt.Sprintf("exit code %d", r.ExitCode)))
	}
	if r.KilledByWarning {
		parts = append(parts, "the warning killed the command, which does not handle it")
	} else if r.Warned && !r.TimedOut {
		parts = append(parts, "it stopped after its warning, so it may have work left")
	}
	if r.Leftovers > 0 {
		parts = append(parts, "gpuwatch ended "+leftBehind(r.Leftovers))
	}
	return strings.Join(parts, "; ")
}

func leftBehind(count int) string {
	if count == 1 {
		return "1 process that the command left behind"
	}
	return fmt.Sprintf("%d processes that the command left behind", count)
}

// resultVersion is the format of a job's folder.
const resultVersion = 1

// An order is what a supervisor is sent. The descriptors that come with it are
// the locks, after the folder if it is a job.
type order struct {
	Account *Account
	Job     *Job
	Hold    *Hold
	Cleanup *Cleanup
	// Detach has the order carried out by a new supervisor that is nobody's child.
	Detach bool
}

// A report answers an order for a job.
type report struct {
	Result *Result
	// Refusal says why the attempt was not begun.
	Refusal string
}
