package sampler

import (
	"strings"
	"time"
)

// A GPU is one card. Its UUID names it for good; its index can change at a reboot.
type GPU struct {
	Index int     `json:"index"`
	UUID  string  `json:"uuid"`
	Name  string  `json:"name"`
	Util  Reading `json:"util"`
	// MemoryUsed leaves out the driver's reserve, and MemoryTotal includes it.
	MemoryUsed  Reading `json:"memory_used"`
	MemoryFree  Reading `json:"memory_free"`
	MemoryTotal Reading `json:"memory_total"`
	Temp        Reading `json:"temp"`
	Power       Reading `json:"power"`
	PowerLimit  Reading `json:"power_limit"`
	Fan         Reading `json:"fan"`
	Encoder     Reading `json:"encoder,omitzero"`
	Decoder     Reading `json:"decoder,omitzero"`
	// Error says why the GPU could not be read. Its readings are then unknown.
	Error Text `json:"error"`
	// Processes is nil if the list is unknown, and empty if there are none.
	Processes []Process `json:"processes"`

	// Throttled is whether heat or the hardware slows the GPU down; nil if unknown.
	Throttled *bool `json:"throttled,omitempty"`
	// Fault says why a GPU that still answers is unhealthy, and what to do.
	Fault string `json:"fault,omitempty"`
	// FaultClears marks a Fault that ends when the driver no longer reports it,
	// as opposed to that of an [Xid], which the driver reports only once.
	FaultClears bool `json:"fault_clears,omitempty"`
	// Xids are the driver's error reports since the previous snapshot.
	Xids []int `json:"xids,omitempty"`
	// MIG marks a card that is split into instances.
	MIG       bool       `json:"mig,omitempty"`
	Instances []Instance `json:"instances,omitempty"`
	// NoMemory marks a card that has no memory figures by design, as opposed
	// to one whose figures failed to be read.
	NoMemory bool        `json:"no_memory,omitempty"`
	Mode     ComputeMode `json:"compute_mode,omitempty"`
	// NoProcesses marks a card that never gives a process list, as opposed to
	// one whose list failed to be read.
	NoProcesses bool `json:"no_processes,omitempty"`
	// BusID is the PCI address, in a form that sorts in bus order.
	BusID string `json:"-"`
	// Distances holds, by index, how far each GPU is from this one. Only the
	// order means something: NVLink is nearest, another CPU socket farthest.
	Distances []int `json:"-"`

	// The fields below are a watcher's to fill in. A Source leaves them empty.

	// Drained is the reason why the GPU takes no new work.
	Drained string `json:"drained,omitempty"`
	// LastOutsider is when an outsider was last seen here; zero if never.
	LastOutsider time.Time `json:"last_outsider,omitzero"`
}

// Unfit says why the GPU cannot be given out, whoever is on it. It is empty
// for a GPU that can.
func (g *GPU) Unfit() string {
	switch {
	case g.Error != "":
		return "cannot be read: " + string(g.Error)
	case g.Fault != "":
		return "unhealthy: " + g.Fault
	case g.Drained != "":
		return "drained: " + g.Drained
	case g.MIG:
		return "split into MIG instances"
	case g.Mode == Prohibited:
		return "compute mode is prohibited"
	}
	return ""
}

// A ComputeMode limits who may compute on a GPU. The empty mode allows all.
type ComputeMode string

// The modes that limit.
const (
	Exclusive  ComputeMode = "exclusive" // one process at a time
	Prohibited ComputeMode = "prohibited"
)

// A Process is one program's use of one GPU.
type Process struct {
	PID  int  `json:"pid"`
	User Text `json:"user"`
	// Command is the program's name, without its arguments. It is a stranger's
	// text, and may hold any character.
	Command Text      `json:"command"`
	Kind    Kind      `json:"kind"`
	Memory  Reading   `json:"memory"`
	Util    Reading   `json:"util"`
	Started time.Time `json:"started,omitzero"`
	// StartTicks is the start time in the kernel's clock ticks, which tells
	// this process from a later one with its PID. It is zero if the PID could
	// not be resolved; such a process has no known owner.
	StartTicks uint64 `json:"start_ticks,omitempty"`
	// Container is the short id of the container that the process is in.
	Container string `json:"container,omitempty"`
	// Instance is the UUID of the MIG instance that it is on.
	Instance string `json:"instance,omitempty"`
	// Server marks a display or MPS server, on which other programs depend.
	Server bool `json:"server,omitempty"`
	// Ignored marks a program that occupies nothing: one of a desktop's, or one
	// that the host's owner has named. Like a server, it is never signalled.
	Ignored bool `json:"ignored,omitempty"`
	// Lease is the id of the lease that it belongs to, filled in by a watcher.
	Lease string `json:"lease,omitempty"`
}

// Occupies reports whether the process keeps its GPU from being idle. One that
// computes does. One that only draws does with gigabytes or load, and so does
// an MPS server, to which some drivers charge the work of its clients.
func (p *Process) Occupies() bool {
	const gigabytes, load = 2048, 10
	switch {
	case p.Ignored:
		return false
	case p.Kind != Graphics && !p.Server:
		return true
	}
	memory, _ := p.Memory.Get()
	util, _ := p.Util.Get()
	return memory >= gigabytes || util > load
}

// Outsider reports whether the process occupies its GPU without a lease.
func (p *Process) Outsider() bool { return p.Lease == "" && p.Occupies() }

// UsesMPS reports whether the process is an MPS server or one of its clients.
func (p *Process) UsesMPS() bool {
	return p.Kind == MPS || strings.HasPrefix(string(p.Command), "nvidia-cuda-mps")
}

// A Kind is the way in which a process uses a GPU. One that both draws and
// computes is Compute.
type Kind string

// The kinds of process.
const (
	Compute  Kind = "compute"
	Graphics Kind = "graphics"
	MPS      Kind = "mps"
)
