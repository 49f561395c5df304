package model

import (
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// An Alert is one user's own rule.
type Alert struct {
	ID      int64         `json:"id"`
	User    User          `json:"user"`
	Created time.Time     `json:"created"`
	When    string        `json:"when"`
	GPUs    int           `json:"gpus"`
	For     time.Duration `json:"for_ns,omitempty"`
	Reserve time.Duration `json:"reserve_ns,omitempty"`
	Routes  []Route       `json:"routes"`
	// Keep makes it last beyond its first firing.
	Keep bool `json:"keep,omitempty"`
	// Fleet makes it look at every host, and not only at this one.
	Fleet bool `json:"fleet,omitempty"`
	// Process is set if it is about one process, and not about GPUs that match When.
	Process *AlertProcess `json:"process,omitempty"`
}

// An AlertProcess is one whose end an alert tells of.
type AlertProcess struct {
	Process
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
	// Idle, unless zero, also tells when it has left its GPUs unused for this long.
	Idle time.Duration `json:"idle_ns,omitempty"`
	// Run is its number in the queue, and GPUs those that it was given, if it is a run command.
	Run  int64 `json:"run,omitempty"`
	GPUs []int `json:"gpus,omitempty"`
}

func (p *AlertProcess) String() string { return fmt.Sprintf("%s (PID %d)", p.Name, p.PID) }

// Condition words what the alert waits for.
func (a *Alert) Condition() string {
	switch p := a.Process; {
	case p == nil:
		return a.When
	case p.Idle > 0:
		return fmt.Sprintf("%s ends, or leaves its GPU unused for %s", p, units.FormatDuration(p.Idle))
	default:
		return p.String() + " ends"
	}
}

// Rule returns the alert's name as a rule.
func (a *Alert) Rule() string { return fmt.Sprintf("alert-%d", a.ID) }

// Origin says at the foot of a message why it was sent.
func (a *Alert) Origin() string {
	if a.Keep {
		return fmt.Sprintf("%s asked for this alert. To end it: gpuwatch alert --cancel %d", a.User.Name, a.ID)
	}
	return a.User.Name + " asked for this alert."
}

// A Route is a notifier, and recipients in place of its own.
type Route struct {
	Via string   `json:"via"`
	To  []string `json:"to,omitempty"`
}

// A Reap is a rule's reap action that waits for its time.
type Reap struct {
	Rule string `json:"rule"`
	// Revision is that of the rule. An edit calls the reap off.
	Revision string `json:"revision"`
	// Subject is the rule engine's key for the process or lease.
	Subject string        `json:"subject"`
	Kill    bool          `json:"kill,omitempty"`
	After   time.Duration `json:"after_ns,omitempty"`
	// Warnings are the ids of the messages that must arrive before After counts.
	Warnings []string  `json:"warnings,omitempty"`
	Due      time.Time `json:"due,omitzero"`
	// Event is the id of the rule's firing, and User the subject's owner. An answer to
	// the warning names them.
	Event string `json:"event,omitempty"`
	User  string `json:"user,omitempty"`
	// Kept is set if the user still needs the subject. At Due they are only warned again.
	Kept bool `json:"kept,omitempty"`
}
