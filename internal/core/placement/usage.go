package placement

import (
	"math"
	"time"
)

// halfLife is the time after which past use counts half.
const halfLife = 24 * time.Hour

// forgettable is the use, in GPU-seconds, below which a user is dropped.
const forgettable = 1e-6

// Usage is each user's recent GPU time. The zero Usage is ready, and its JSON
// is the stored form.
type Usage struct {
	// Seconds holds GPU-seconds as they stood at AsOf.
	Seconds map[string]float64 `json:"seconds,omitempty"`
	AsOf    time.Time          `json:"as_of,omitzero"`
}

// Charge records that user held gpus GPUs between from and to. A period costs
// the same whether it is charged whole or in pieces, in any order.
func (u *Usage) Charge(user string, gpus float64, from, to time.Time) {
	if gpus <= 0 || !to.After(from) {
		return
	}
	if u.Seconds == nil || to.After(u.AsOf) {
		u.Seconds, u.AsOf = u.At(to), to
	}
	meanLife := halfLife.Seconds() / math.Ln2
	period := meanLife * -math.Expm1(-to.Sub(from).Seconds()/meanLife)
	u.Seconds[user] += gpus * period * decay(u.AsOf.Sub(to))
}

// At returns each user's GPU-seconds as they count at now.
func (u *Usage) At(now time.Time) map[string]float64 {
	left := decay(now.Sub(u.AsOf))
	seconds := make(map[string]float64, len(u.Seconds))
	for user, s := range u.Seconds {
		if s*left >= forgettable {
			seconds[user] = s * left
		}
	}
	return seconds
}

// decay returns the share of use that is left after d. A clock that was set
// back makes nothing grow.
func decay(d time.Duration) float64 {
	return math.Exp2(-max(d, 0).Seconds() / halfLife.Seconds())
}
