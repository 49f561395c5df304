package model

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// UserLimits are those in force for one user. The zero value allows all but a raised priority.
type UserLimits struct {
	// Quotas has the user's own, and those of the user's groups.
	Quotas []Quota
	// MaxTime is the longest that a job or a lease may last, and MaxTimeKey the
	// config key that says so.
	MaxTime    time.Duration
	MaxTimeKey string
	// DefaultTime is the time limit of a request that has none.
	DefaultTime time.Duration
	// Priority is the highest that the user may ask for.
	Priority int
}

// A Quota is the most GPUs that some users may hold together, in the whole fleet.
type Quota struct {
	// Key is the config key that sets it, and Holder names the user or the group.
	Key, Holder string
	Users       []string
	Max         int
}

// Held adds up what each of its users holds.
func (q *Quota) Held(by func(user string) float64) (held float64) {
	for _, user := range q.Users {
		held += by(user)
	}
	return held
}

// Room returns how many more requests of this size fit beside what is held.
func (q *Quota) Room(held, size float64) int {
	const noise = 1e-9 // seven sevenths must fit in one
	return int((float64(q.Max) - held + noise) / size)
}

// Full words the reason of a request that waits for room in the quota.
func (q *Quota) Full(held float64) string {
	gpus := text.Count(int(math.Round(held)), "GPU")
	if math.Abs(held-math.Round(held)) >= 0.005 {
		gpus = fmt.Sprintf("%.2f GPUs", held)
	}
	return text.Line(fmt.Sprintf("quota: %s holds %s, %s is %d", q.Holder, gpus, q.Key, q.Max))
}

// TimeFor returns the time limit of a request that asks for this one, or with zero for none.
func (l UserLimits) TimeFor(asked time.Duration) time.Duration { return cmp.Or(asked, l.DefaultTime) }

// QuotasFor returns those that bind a need. A preemptible job takes GPUs from nobody, so none binds it.
func (l UserLimits) QuotasFor(n Need) []Quota {
	if n.Preemptible {
		return nil
	}
	return l.Quotas
}

// Check returns an error that names the limit, if a need would exceed one even
// while nobody held a GPU.
func (l UserLimits) Check(n Need) error {
	for _, q := range l.QuotasFor(n) {
		if n.GPUs > q.Max {
			return Refused.Errorf("asked for %d GPUs, but %s is %d", n.GPUs, text.Line(q.Key), q.Max)
		}
	}
	if l.MaxTime > 0 && n.Time > l.MaxTime {
		return Refused.Errorf("asked for %s, but %s is %s", units.FormatDuration(n.Time), text.Line(l.MaxTimeKey), units.FormatDuration(l.MaxTime))
	}
	return nil
}
