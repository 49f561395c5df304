package forecast

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const (
	// futures is how many are played through. With this many, one lies at each of 10%, 50% and 90%.
	futures = 105
	// never is the wait for what cannot be foreseen.
	never = time.Duration(math.MaxInt64)
)

// outcomes holds one wait for each future.
type outcomes [futures]time.Duration

func always(wait time.Duration) *outcomes {
	var o outcomes
	for k := range o {
		o[k] = wait
	}
	return &o
}

// shuffled deals the outcomes to the futures in an order that follows from the seed.
// Sorted outcomes with one seed rise and fall together, and with two are independent.
func (o outcomes) shuffled(seed uint64) *outcomes {
	for k := len(o) - 1; k > 0; k-- {
		seed = (seed ^ seed>>29 + 1) * 0x9e3779b97f4a7c15
		other := (seed >> 32) % uint64(k+1)
		o[k], o[other] = o[other], o[k]
	}
	return &o
}

// delay makes each outcome at least as late as the other's.
func (o *outcomes) delay(other *outcomes) {
	for k := range o {
		o[k] = max(o[k], other[k])
	}
}

// ranks returns the waits at 10%, 50% and 90%.
func (o outcomes) ranks() (early, likely, late time.Duration) {
	slices.Sort(o[:])
	return o[futures/10], o[futures/2], o[futures*9/10]
}

func (o *outcomes) estimate(now time.Time) model.Estimate {
	at := func(wait time.Duration) *time.Time {
		if wait == never {
			return nil
		}
		return new(now.Add(wait))
	}
	early, likely, late := o.ranks()
	return model.Estimate{Early: at(early), Likely: at(likely), Late: at(late)}
}

// sum adds two waits, either of which may be never.
func sum(a, b time.Duration) time.Duration {
	if a > never-b {
		return never
	}
	return a + b
}
