package model

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// A Lease is a hold on GPUs. Its holder is a job, a process, or with neither
// the clock.
type Lease struct {
	ID   string `json:"id"`
	User User   `json:"user"`
	// UUIDs names the GPUs, and GPUs holds their indices in the same order.
	UUIDs []string `json:"uuids"`
	GPUs  []int    `json:"gpus"`

	Job    int64   `json:"job,omitempty"`
	Holder proc.ID `json:"holder,omitzero"`
	// Supervisor keeps the GPU locks, also while no watcher runs.
	Supervisor proc.ID `json:"supervisor"`

	Since   time.Time `json:"since"`
	Renewed time.Time `json:"renewed,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	Note    string    `json:"note,omitempty"`
	Shared  bool      `json:"shared,omitempty"`
	Memory  float64   `json:"memory,omitempty"`
	// Reserved marks GPUs that are set aside for the user's next request.
	Reserved bool `json:"reserved,omitempty"`
	// Run is the number that a run command had in the queue, where it is listed.
	Run int64 `json:"run,omitempty"`
	// StopsHolder marks the lease of a run with a time limit, at which the
	// holder is ended. Any other lease just ends.
	StopsHolder bool `json:"stops_holder,omitempty"`
	// Warned is set once lease.expiring has been told.
	Warned bool `json:"warned,omitempty"`
	// Beside lists the PIDs on its GPUs that are known not to be its own: those
	// that were there first, and intruders that have been reported.
	Beside []int `json:"beside,omitempty"`
}

// A Mark is what a watcher remembers of one GPU.
type Mark struct {
	UUID    string `json:"uuid"`
	Index   int    `json:"index"`
	Drained string `json:"drained,omitempty"`
	// Fault stays until an undrain, or until FaultBoot is no longer this boot.
	Fault     string `json:"fault,omitempty"`
	FaultBoot string `json:"fault_boot,omitempty"`
	// ClearingFault is one that stays for as long as the driver reports it.
	ClearingFault string `json:"clearing_fault,omitempty"`
	Lost          bool   `json:"lost,omitempty"`
	// Occupied is set while an outsider is there, so that LastOutsider need be
	// written only when the last one leaves.
	Occupied     bool      `json:"occupied,omitempty"`
	LastOutsider time.Time `json:"last_outsider,omitzero"`
}
