package placement

import (
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Host is all that a plan goes by, besides the queue. Planning changes none
// of it, and any of its maps may be nil.
type Host struct {
	Now time.Time
	// Snapshot is a fresh one with every lease, other watchers' too. A lease's
	// Expires is also a job's time limit. Without a snapshot, only requests for
	// no GPU start.
	Snapshot *sampler.Snapshot
	// Offered tells where a launch rule fires.
	Offered Verdicts
	// WhyNotOffered says why none fires on a GPU, and how soon one will if only
	// time is lacking. Explain calls it before it returns, and Plan never does.
	WhyNotOffered func(gpu int) (why string, wait time.Duration)
	// When tells where each of the queue's Conditions holds.
	When map[string]Verdicts
	// Settling marks, by index, GPUs not sampled since a holder left them.
	Settling map[int]bool
	// Reserved marks, by id, the leases that are reservations: their user's
	// next request takes their GPUs.
	Reserved map[string]bool
	// Usage is each user's recent GPU-seconds.
	Usage map[string]float64
	// GroupRunning is how many members of each group run, on any host.
	GroupRunning map[int64]int
	// Elsewhere is how many GPUs each user holds on other hosts.
	Elsewhere map[string]int
	Limits    Limits
}

// Limits bound what a host gives out. Zero is no bound.
type Limits struct {
	MaxGPUsPerUser int
	// KeepFree is how many fit GPUs stay unleased.
	KeepFree int
}

// Verdicts tells, by GPU index, whether a condition holds.
type Verdicts map[int]Verdict

// A Verdict is a condition's truth on one GPU. Unknown counts as false.
type Verdict struct {
	Now bool
	// OnceFree is whether it would hold once the GPU's leases are gone, and its
	// memory and the rule's hold time have caught up.
	OnceFree bool
}

func (v Verdict) inProspect() bool { return v.Now || v.OnceFree }

// A Grant gives GPUs, by ascending index, to a request.
type Grant struct {
	ID   int64
	GPUs []int
}
