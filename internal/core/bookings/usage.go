package bookings

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
)

// GPUHours sums what is left of some times, all of which have an end.
func GPUHours(times []placement.Booking, now time.Time) (hours float64) {
	for _, k := range times {
		hours += float64(k.Count) * min(k.End.Sub(k.Start), k.End.Sub(now)).Hours()
	}
	return hours
}

// Peak returns the most GPUs that some times have at once, of those that overlap a span, and when.
func Peak(times []placement.Booking, within model.Span) (peak int, at time.Time) {
	for _, k := range times {
		if !k.Overlaps(within) {
			continue
		}
		moment, count := model.Span{Start: k.Start, End: k.Start.Add(1)}, 0
		for _, other := range times {
			if other.Overlaps(moment) && other.Overlaps(within) {
				count += other.Count
			}
		}
		if count > peak {
			peak, at = count, k.Start
		}
	}
	return peak, at
}
