package placement

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/rules"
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
	// When tells where a request's own condition holds. It is asked only about
	// those that a plan comes to.
	When func(condition string) Verdicts
	// Settling marks, by index, GPUs not sampled since a holder left them.
	Settling map[int]bool
	// Instances has those of the snapshot's split cards.
	Instances []Instance
	// Reserved marks, by id, the leases that are reservations: their user's
	// next request takes their GPUs.
	Reserved map[string]bool
	// Bookings are in the order of SortBookings.
	Bookings []Booking
	// Usage is each user's recent GPU-seconds.
	Usage map[string]float64
	// GroupRunning is how many members of each group run, on any host.
	GroupRunning map[int64]int
	// Elsewhere is how many GPUs each user holds on other hosts.
	Elsewhere map[string]float64
	// CPUJobs is how many requests for no GPU each user has running here, and
	// CPUDrained is why no more may start, if they may not.
	CPUJobs    map[string]int
	CPUDrained string
	Limits     Limits
}

// Limits bound what a host gives out. Zero is no bound.
type Limits struct {
	// Users returns the limits of each. It may be nil.
	Users func(user string) model.UserLimits
	// KeepFree is how many fit GPUs stay unleased.
	KeepFree int
	// MaxCPUJobs is how many requests for no GPU one user may have running.
	MaxCPUJobs int
	// BookingMargin is how long a request with no time limit must keep clear of bookings.
	BookingMargin time.Duration
	// GPUOrder lists the GPUs to give out first, of those that suit equally well.
	GPUOrder []int
}

func (l *Limits) of(user string) model.UserLimits {
	if l.Users == nil {
		return model.UserLimits{}
	}
	return l.Users(user)
}

// rank returns a GPU's place in GPUOrder. Those that it leaves out come last.
func (l *Limits) rank(gpu int) int {
	if i := slices.Index(l.GPUOrder, gpu); i >= 0 {
		return i
	}
	return len(l.GPUOrder)
}

// Verdicts tells, by GPU index, whether a condition holds.
type Verdicts map[int]Verdict

// A Verdict is a condition's truth on one GPU. Unknown counts as false.
type Verdict struct {
	Now bool
	// OnceFree is whether it would hold once the GPU's leases are gone, and its
	// memory and the rule's hold time have caught up.
	OnceFree bool
	// Windowed is set if that cannot be told, because the condition looks back over time.
	Windowed bool
}

// Add takes in one more condition, of which it is enough that any holds. It holds
// on these GPUs now, and emptied is s as it would be with every lease gone.
func (v Verdicts) Add(condition *rules.Expr, holdsOn []int, s, emptied *sampler.Snapshot) {
	for _, index := range holdsOn {
		v[index] = Verdict{Now: true, OnceFree: true}
	}
	for i := range s.GPUs {
		if index := s.GPUs[i].Index; !v[index].OnceFree {
			// A window cannot be foreseen. Behind a lease it is taken to hold.
			value := condition.Match(emptied, i)
			v[index] = Verdict{
				OnceFree: value == rules.True || value == rules.Unknown && s.Leased(index),
				Windowed: value == rules.Unknown && condition.HasWindow() || v[index].Windowed,
			}
		}
	}
}

func (v Verdict) inProspect() bool { return v.Now || v.OnceFree }

// A Grant gives GPUs, by ascending index, to a request.
type Grant struct {
	ID   int64
	GPUs []int
	// Instance is the UUID of a MIG instance, if it gives only that of its one GPU.
	Instance string
	// Borrowed is set if one of them is held for a request that is ahead in line.
	Borrowed bool
}
