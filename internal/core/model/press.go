package model

import (
	"encoding/json"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/notify"
)

// A Press is what a message's button asks for. It comes back from a chat service,
// and gives no right: the request that it leads to is checked like any other.
type Press struct {
	Action PressAction `json:"action"`
	// Host, Event and Time are those of the message's event.
	Host  string    `json:"host"`
	Event string    `json:"event"`
	Time  time.Time `json:"time"`
	// Count is how many of GPUs to reserve.
	GPUs  []int   `json:"gpus,omitempty"`
	Count int     `json:"count,omitempty"`
	Jobs  []int64 `json:"jobs,omitempty"`
	// User is who was warned.
	User string `json:"user,omitempty"`
}

// A PressAction is the kind of a button.
type PressAction string

// The kinds of button.
const (
	PressReserve PressAction = "reserve"
	PressKeep    PressAction = "keep"
	PressRelease PressAction = "release"
	PressRetry   PressAction = "retry"
)

func (p Press) button(e event.Event, label, confirm string) notify.Button {
	p.Host, p.Event, p.Time = e.Host, e.ID, e.Time
	value, _ := json.Marshal(p) // it has no value that JSON refuses
	return notify.Button{Label: label, Value: string(value), Confirm: confirm}
}

// ReserveButtons offers count of the event's GPUs.
func ReserveButtons(e event.Event, count int) []notify.Button {
	return []notify.Button{Press{Action: PressReserve, GPUs: e.GPUs, Count: count}.button(e, "Reserve", "")}
}

// WarningButtons lets the event's user answer the warning of a reap. What a release
// would stop, they are asked to confirm.
func WarningButtons(e event.Event, confirm string) []notify.Button {
	return []notify.Button{
		Press{Action: PressKeep, User: e.User}.button(e, "I am still using it", ""),
		Press{Action: PressRelease, User: e.User}.button(e, "Release", confirm),
	}
}

// RetryButtons offers to run jobs again, unless they are more than a button can name.
func RetryButtons(e event.Event, jobs []int64) []notify.Button {
	const maxJobs = 100
	if len(jobs) == 0 || len(jobs) > maxJobs {
		return nil
	}
	return []notify.Button{Press{Action: PressRetry, Jobs: jobs}.button(e, "Retry", "")}
}

// IsFailure reports whether an event of this type ends a job that may be worth a retry.
func IsFailure(t event.Type) bool {
	return t == event.JobFailed || t == event.JobTimedOut || t == event.JobLost
}

// IsFailure reports whether a job in this state may be worth a retry.
func (s State) IsFailure() bool { return s == Failed || s == TimedOut || s == Lost }

// A ReserveRequest sets GPUs aside for the caller's next request, now or not at all.
// It names no process and no command, so it may come from another host.
type ReserveRequest struct {
	// Lease is as in an AcquireRequest.
	Lease  string        `json:"lease"`
	GPUs   int           `json:"gpus"`
	GPUIDs []int         `json:"gpu_ids,omitempty"`
	Time   time.Duration `json:"time_ns"`
	Note   string        `json:"note"`
}

// Acquire returns the request that waits in line for it.
func (r ReserveRequest) Acquire() AcquireRequest {
	return AcquireRequest{Lease: r.Lease, Need: Need{GPUs: r.GPUs, GPUIDs: r.GPUIDs, Time: r.Time}, Note: r.Note, NoWait: true, Reserved: true}
}

// A WarningAnswer is what a user says to the warning of a reap.
type WarningAnswer struct {
	// Event is the id of the rule's firing, and User whose processes or leases are meant.
	Event string `json:"event"`
	User  string `json:"user"`
	// Release gives them up now. Without it they are left alone for KeepFor.
	Release bool `json:"release"`
}

// KeepFor is how long a rule waits to warn again of what its user still needs.
const KeepFor = 2 * time.Hour
