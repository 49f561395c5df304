package model

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// MaxGrace bounds --grace, which is time that others may have to wait.
const MaxGrace = 10 * time.Minute

// warningSignals are those that a program can handle, and that mean no fault of its own.
var warningSignals = []string{"HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "TERM", "CONT", "URG", "XCPU", "WINCH"}

// A Warning is a signal for a job's main process alone, so that it can save its work.
type Warning struct {
	// Signal is a name without SIG.
	Signal string `json:"signal"`
	// Before is how long before the time limit it comes. Zero stands for the job's grace.
	Before time.Duration `json:"before_ns,omitempty"`
}

// String returns it as --signal takes it.
func (w Warning) String() string {
	if w.Before == 0 {
		return w.Signal
	}
	return w.Signal + "@" + units.FormatDuration(w.Before)
}

// Check refuses a warning that no job could be given.
func (w Warning) Check() error {
	switch {
	case !slices.Contains(warningSignals, w.Signal):
		return Invalid.Errorf("%q is not a signal that can warn a job; use one of %s", w.Signal, strings.Join(warningSignals, ", "))
	case w.Before < 0:
		return Invalid.Errorf("the time after @ cannot be negative")
	}
	return nil
}

// Requeues reports whether an attempt that is cut short is followed by another.
func (t *Terms) Requeues() bool { return t.Requeue || t.Need.Preemptible }

// CheckWarning refuses a --signal or a --grace that could not do what it says. limit is
// the time that the job will have, or zero.
func (t *Terms) CheckWarning(limit time.Duration) error {
	switch w := t.Warning; {
	case t.Grace < 0 || t.Grace > MaxGrace:
		return Invalid.Errorf("--grace can be %s at most, because others may wait for the GPUs; for an earlier warning of --time, use --signal SIG@D", units.FormatDuration(MaxGrace))
	case w == Warning{}:
		return nil
	case w.Check() != nil:
		return Invalid.Errorf("--signal: %v", w.Check())
	case w.Before > 0 && limit == 0 && !t.Need.Preemptible:
		return Invalid.Errorf("--signal %s counts back from a time limit, and the job has none; add --time", w)
	case limit > 0 && w.Before >= limit:
		return Invalid.Errorf("--signal %s would come before the job has begun, because its time limit is %s; give less time after the @", w, units.FormatDuration(limit))
	}
	return nil
}

// For returns the warning for one attempt. One that does not say when it comes, or does
// not fit the limit, leaves the job at least half of its time.
func (w Warning) For(limit, grace time.Duration) Warning {
	if w.Before == 0 || w.Before >= limit {
		w.Before = min(cmp.Or(w.Before, grace), limit/2)
	}
	return w
}
