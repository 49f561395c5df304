package model

import (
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
