package model

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Lease is a hold on GPUs. Its holder is a job, a process, or with neither
// the clock.
type Lease struct {
	ID   string `json:"id"`
	User User   `json:"user"`
	// UUIDs names the GPUs, and GPUs holds their indices in the same order.
	UUIDs []string `json:"uuids"`
	GPUs  []int    `json:"gpus"`
	// Fraction is set if its one UUID is a MIG instance's, and is that one's share of the card.
	Fraction float64 `json:"fraction,omitempty"`

	Job    int64   `json:"job,omitempty"`
	Holder Process `json:"holder,omitzero"`
	// Supervisor keeps the GPU locks, also while no watcher runs.
	Supervisor Process `json:"supervisor"`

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
	// Borrowed marks GPUs that were held for a waiting request, and were given out
	// only because this lease would end in time.
	Borrowed bool `json:"borrowed,omitempty"`
	// Preemptible marks the lease of a job that gives way to any other request.
	// GivesWayBy is when it must have done so, once it has been asked to.
	Preemptible bool      `json:"preemptible,omitempty"`
	GivesWayBy  time.Time `json:"gives_way_by,omitzero"`
	// CancelledBy is who asked to end its run, if a person did.
	CancelledBy string `json:"cancelled_by,omitempty"`
	// Warned is set once lease.expiring has been raised.
	Warned bool `json:"warned,omitempty"`
	// Beside lists the PIDs on its GPUs that are known not to be its own: those
	// that were there first, and intruders that have been reported.
	Beside []int `json:"beside,omitempty"`
	// Strayed lists the UUIDs of other GPUs on which its job has been reported.
	Strayed []string `json:"strayed,omitempty"`
}

func (l *Lease) String() string {
	switch {
	case l.Job != 0:
		return fmt.Sprintf("%s's job %d", l.User.Name, l.Job)
	case l.Reserved:
		return l.User.Name + "'s reservation"
	case l.Holder.PID != 0:
		return fmt.Sprintf("%s's lease for PID %d", l.User.Name, l.Holder.PID)
	}
	return l.User.Name + "'s lease"
}

// Size is how many GPUs the lease counts as.
func (l *Lease) Size() float64 { return cmp.Or(l.Fraction, float64(len(l.GPUs))) }

// Event returns an event about the lease.
func (l *Lease) Event(typ event.Type, message string) event.Event {
	return event.Event{Type: typ, Message: message, GPUs: l.GPUs, Job: cmp.Or(l.Job, l.Run), User: l.User.Name, Lease: l.ID}
}

// Public returns the lease as anyone may see it.
func (l *Lease) Public(host string) sampler.Lease {
	s := sampler.Lease{
		ID: l.ID, User: sampler.Text(l.User.Name), Host: host, GPUs: l.GPUs, Devices: l.UUIDs, Since: l.Since, Note: l.Note,
		PID: UnlessZero(l.Holder.PID), Job: UnlessZero(l.Job), Expires: UnlessZero(l.Expires), Shared: l.Shared,
	}
	s.Preemptible = l.Preemptible
	if l.Shared {
		s.Memory = l.Memory
	}
	return s
}

// A Grant is the GPUs that a command is to use.
type Grant struct {
	Job   int64    `json:"job,omitempty"`
	GPUs  []int    `json:"gpus"`
	UUIDs []string `json:"uuids"`
	// ByUUID names the GPUs to CUDA by UUID. Indices are the default, because
	// UUIDs have broken vLLM, DeepSpeed and Ray.
	ByUUID bool `json:"by_uuid,omitempty"`
	Index  *int `json:"-"`
}
