package config

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/notify"
)

// A State says how much of its config file a running watcher has put to use.
// Every user may see it, so it holds no secret.
type State struct {
	// Read is when the watcher last read the file.
	Read time.Time `json:"read,omitzero"`
	// Rejected says why the file was refused then, with a line for each mistake.
	// Unless it is empty, an older config is in force.
	Rejected string `json:"rejected,omitempty"`
	// MissingVariables lists those that it was refused for.
	MissingVariables []string `json:"missing_variables,omitempty"`
	// NeedRestart lists the keys that have changed, and are read only at start.
	NeedRestart []string `json:"need_restart,omitempty"`
	// Blocked lists the notifiers that cannot send.
	Blocked []BlockedNotifier `json:"blocked,omitempty"`
}

// StateAfter returns the State that reading the file with this outcome leaves.
func StateAfter(err error, now time.Time) State {
	s := State{Read: now, MissingVariables: missingVariables(err)}
	if err != nil {
		s.Rejected = err.Error()
	}
	return s
}

// A BlockedNotifier lacks a variable or a file.
type BlockedNotifier struct {
	Name string `json:"name"`
	// Reason has a line for each value that is missing.
	Reason string `json:"reason"`
	// MissingVariables is empty if it lacks only files.
	MissingVariables []string `json:"missing_variables,omitempty"`
	// Waiting counts its messages.
	Waiting int `json:"waiting"`
}

// Blocked lists the notifiers that cannot send, by name. Waiting is the caller's to fill in.
func (c *Config) Blocked() []BlockedNotifier {
	var list []BlockedNotifier
	for _, name := range slices.Sorted(maps.Keys(c.Notifiers)) {
		if n, ok := c.Notifiers[name].Notifier.(blocked); ok {
			list = append(list, BlockedNotifier{Name: name, Reason: n.reason.Error(), MissingVariables: missingVariables(n.reason)})
		}
	}
	return list
}

// Runnable reports the unresolved values that a watcher cannot do without. Those
// of a notifier are not among them, since its messages can wait.
func (c *Config) Runnable() error {
	ofNotifier := func(u unresolved) bool { return u.under("notifiers") }
	return c.findings.report(slices.DeleteFunc(slices.Clone(c.findings.unresolved), ofNotifier))
}

// blocked stands in for a notifier with an unresolved setting. Each try fails
// and asks for another, so the messages wait.
type blocked struct{ reason error }

func (n blocked) Send(context.Context, notify.Message) error { return n.reason }

// Traits keeps the messages out of digests, which the real notifier may have no use for.
func (blocked) Traits() notify.Traits { return notify.Traits{Program: true} }
