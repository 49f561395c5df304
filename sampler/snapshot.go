// Package sampler defines the Snapshot, one look at a host's GPUs, and the
// Source that takes it. Memory is in MiB, power in W, temperature in °C and
// utilization in percent.
package sampler

import (
	"context"
	"slices"
	"time"
)

// A Source takes snapshots. It is not safe for concurrent use.
type Source interface {
	// Sample reads every GPU. A GPU that cannot be read is in the snapshot
	// with its Error set; an error means that nothing could be read. The
	// caller owns the snapshot.
	Sample(ctx context.Context) (*Snapshot, error)
	// Close lets go of the driver. A later Sample opens it again.
	Close() error
}

// A Snapshot is a host at one moment. Rules, the history, reports and the
// status command all read this one shape.
type Snapshot struct {
	// Time is when the reading began.
	Time   time.Time `json:"time"`
	Host   string    `json:"host"`
	Driver Text      `json:"driver"`
	CPU    Reading   `json:"cpu"`
	RAM    Reading   `json:"ram"`
	GPUs   []GPU     `json:"gpus"`

	// Took is how long the driver took over it, from Time on; zero if unknown.
	Took time.Duration `json:"took_ns,omitempty"`
	// Simulated marks GPUs that do not exist.
	Simulated bool `json:"simulated,omitempty"`
	// ReserveInUsed marks readings, such as those of other programs' logs,
	// that count the driver's own reserve as used memory.
	ReserveInUsed bool `json:"reserve_in_used,omitempty"`

	// The fields below are a watcher's to fill in. A Source leaves them empty.

	// IdleMemory is the memory in use, beyond that of its processes, under which
	// a GPU is idle. Zero stands for 200 MiB.
	IdleMemory float64 `json:"idle_memory,omitempty"`
	// Spacing is the expected time to the next snapshot. A gap of more than
	// three times as much is time about which nothing is known.
	Spacing time.Duration `json:"spacing_ns"`
	Leases  []Lease       `json:"leases"`
	Queued  Reading       `json:"queued"`
	Running Reading       `json:"running"`
}

// Leased reports whether a lease holds the GPU with this index.
func (s *Snapshot) Leased(index int) bool {
	for i := range s.Leases {
		if slices.Contains(s.Leases[i].GPUs, index) {
			return true
		}
	}
	return false
}

// A Lease is a hold on GPUs, as anyone may see it.
type Lease struct {
	ID   string `json:"id"`
	User Text   `json:"user"`
	Host string `json:"host"`
	GPUs []int  `json:"gpus"`
	// Devices has their UUIDs, if those are known, or that of one MIG instance. GPUs
	// then has the index of its card.
	Devices []string `json:"devices,omitempty"`
	// PID is the holder, if that is a process. It is for display: it may have
	// come from another watcher, and must never be signalled.
	PID     *int       `json:"pid"`
	Job     *int64     `json:"job"`
	Since   time.Time  `json:"since"`
	Expires *time.Time `json:"expires"`
	Note    string     `json:"note"`
	// Shared leases may sit beside one another on a GPU.
	Shared bool `json:"shared,omitempty"`
	// Memory is what a shared lease declared that it needs on each GPU.
	Memory float64 `json:"memory,omitempty"`
	// Preemptible marks a job that gives way to its watcher's other requests.
	Preemptible bool `json:"preemptible,omitempty"`
	// Booking is set if it is no lease, but shows the unused GPUs of the booking with this id.
	Booking int64 `json:"booking,omitempty"`
	// Foreign marks the lease of another watcher or another program.
	Foreign bool `json:"foreign,omitempty"`
}
