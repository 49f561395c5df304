package rules

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	maxWindow = 31 * units.Day
	// A window keeps about this many buckets, however long it is, and so
	// reaches back by at most this fraction of its length too far.
	windowBuckets = 100
)

// A window is a call of avg_over, max_over or min_over.
type window struct {
	function string
	input    formula
	span     time.Duration
}

// A windowKey names what a window computes, so that rules can share it.
type windowKey struct {
	subject Subject
	name    string
}

// A tracker follows one window for each subject.
type tracker struct {
	*operand
	series map[string]*series
}

// feed adds the present values of rows, and leaves the results in them.
func (t *tracker) feed(rows []*row, now time.Time, spacing time.Duration) {
	for _, r := range rows {
		s := t.series[r.key]
		if s == nil {
			s = &series{}
			t.series[r.key] = s
		}
		if s.last.Before(now) {
			n, ok := t.window.input.run(r).(float64)
			s.add(t.window.span, now, spacing, n, ok)
		}
		r.set(t.operand, s.result(t.window))
	}
	if len(t.series) > len(rows) {
		maps.DeleteFunc(t.series, func(_ string, s *series) bool { return s.last.Before(now) })
	}
}

// coverage says how much of a subject's window has readings.
func (t *tracker) coverage(key string) string {
	var covered time.Duration
	if s := t.series[key]; s != nil {
		covered = s.open.to
	}
	return fmt.Sprintf("the window has %s of %s", units.FormatDuration(covered), units.FormatDuration(t.window.span))
}

// A series is an unbroken run of one subject's readings.
type series struct {
	first, last time.Time // first is zero after an unknown reading
	spacing     time.Duration
	closed      []bucket // oldest first
	total       summary  // of closed
	open        bucket
}

// A bucket sums up the readings between two times, counted from the first.
type bucket struct {
	summary
	from, to time.Duration
}

// A summary weighs each reading by the time since the one before, so that a
// burst of samples does not bend an average. The zero summary is empty.
type summary struct {
	least, most, sum, weight float64
}

func (a summary) merge(b summary) summary {
	if a.weight == 0 {
		return b
	}
	return summary{min(a.least, b.least), max(a.most, b.most), a.sum + b.sum, a.weight + b.weight}
}

func (s *series) add(span time.Duration, now time.Time, spacing time.Duration, n float64, known bool) {
	elapsed := now.Sub(s.last)
	if !known || s.first.IsZero() || isGap(elapsed, s.spacing) {
		*s = series{last: now, spacing: spacing, closed: s.closed[:0]}
		if known {
			s.first = now
		}
		return
	}
	s.last, s.spacing = now, spacing
	at := s.open.to + elapsed
	if s.open.weight > 0 && at-s.open.from > span/windowBuckets {
		s.closed, s.total = append(s.closed, s.open), s.total.merge(s.open.summary)
		s.open = bucket{from: s.open.to}
	}
	weight := elapsed.Seconds()
	s.open.summary, s.open.to = s.open.merge(summary{n, n, n * weight, weight}), at
	s.expire(at - span)
}

func (s *series) expire(until time.Duration) {
	n := 0
	for n < len(s.closed) && s.closed[n].to <= until {
		n++
	}
	if n == 0 {
		return
	}
	s.closed, s.total = slices.Delete(s.closed, 0, n), summary{}
	for i := range s.closed {
		s.total = s.total.merge(s.closed[i].summary)
	}
}

func (s *series) result(w *window) value {
	if s.open.to < w.span {
		return unknown(uncovered)
	}
	all := s.total.merge(s.open.summary)
	switch w.function {
	case "max_over":
		return number(all.most)
	case "min_over":
		return number(all.least)
	}
	// Rounding must not move the average of equal readings off their value.
	return number(min(max(all.sum/all.weight, all.least), all.most))
}

// isGap reports whether nothing is known about the time after a snapshot.
func isGap(elapsed, spacing time.Duration) bool { return spacing > 0 && elapsed > 3*spacing }
