package model

import "time"

// A Process names one process for good, where a PID is soon used again.
type Process struct {
	Boot      string `json:"boot"`
	Namespace string `json:"namespace"`
	PID       int    `json:"pid"`
	// Start is in clock ticks since boot.
	Start uint64 `json:"start"`
}

// ProcessInfo is what the host knows of a process that the driver lists.
type ProcessInfo struct {
	// Lineage is the process and its ancestors, nearest first, as they were when
	// it was first seen. It is empty if the PID could not be resolved.
	Lineage []Process
	// Token is the id of the lease whose job passed its environment on to it.
	Token  string
	Exited bool
}

// A Stop is the ending of processes that no supervisor looks after. It is stored
// until they are gone, so that KILL follows TERM also after a restart.
type Stop struct {
	ID        string    `json:"id"`
	Reason    string    `json:"reason"`
	Processes []Process `json:"processes"`
	// Family extends it to their descendants.
	Family bool      `json:"family,omitempty"`
	KillAt time.Time `json:"kill_at"`
}

// An Account is the user and groups that a supervisor takes on.
type Account struct {
	UID, GID int
	Groups   []int
}
