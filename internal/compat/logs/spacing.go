package logs

import (
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// spacingWindow is how many gaps on each side of a sample decide its spacing.
const spacingWindow = 4

// A spacingReader gives a Spacing to the samples that lack one: the median of
// their host's gaps around them. That ignores an outage, and follows a change of pace.
type spacingReader struct {
	source sampleReader
	ahead  []*sampler.Snapshot
	hosts  map[string]*hostPace
}

// A hostPace is how often one host was sampled lately.
type hostPace struct {
	gaps  []time.Duration
	last  time.Time
	ahead int // its samples in spacingReader.ahead
}

func (r *spacingReader) next() *sampler.Snapshot {
	const maxAhead = 256
	for len(r.ahead) == 0 || len(r.ahead) < maxAhead && r.hosts[r.ahead[0].Host].needsMore() {
		s := r.source.next()
		if s == nil {
			break
		}
		if r.hosts[s.Host] == nil {
			r.hosts[s.Host] = new(hostPace)
		}
		r.hosts[s.Host].add(s.Time)
		r.ahead = append(r.ahead, s)
	}
	if len(r.ahead) == 0 {
		return nil
	}
	s := r.ahead[0]
	r.ahead = slices.Delete(r.ahead, 0, 1)
	pace := r.hosts[s.Host]
	if pace.ahead--; s.Spacing <= 0 && len(pace.gaps) > 0 {
		var buf [2 * spacingWindow]time.Duration
		sorted := append(buf[:0], pace.gaps...)
		slices.Sort(sorted)
		s.Spacing = sorted[(len(sorted)-1)/2]
	}
	return s
}

func (p *hostPace) needsMore() bool {
	return p.ahead <= spacingWindow || len(p.gaps) < 2*spacingWindow && p.ahead <= 2*spacingWindow
}

func (p *hostPace) add(t time.Time) {
	if gap := t.Sub(p.last).Abs(); gap > 0 && !p.last.IsZero() {
		if len(p.gaps) == 2*spacingWindow {
			p.gaps = slices.Delete(p.gaps, 0, 1)
		}
		p.gaps = append(p.gaps, gap)
	}
	p.last = t
	p.ahead++
}

// A coverage is the intervals of time that a host's samples have covered, in order.
type coverage []interval

type interval struct{ from, to time.Time }

// add records a sample, unless it falls within an interval.
func (c *coverage) add(t time.Time, spacing time.Duration) bool {
	all := *c
	i := len(all)
	if i > 0 && !t.After(all[i-1].to) {
		i, _ = slices.BinarySearchFunc(all, t, func(s interval, t time.Time) int { return s.to.Compare(t) })
	}
	const maxIntervals = 1 << 12
	switch {
	case i < len(all) && !t.Before(all[i].from):
		return false
	case i > 0 && t.Sub(all[i-1].to) <= 3*spacing:
		all[i-1].to = t
	case i < len(all) && all[i].from.Sub(t) <= spacing*3/2: // a log with the newest first
		all[i].from = t
	default:
		if all = slices.Insert(all, i, interval{t, t}); len(all) > maxIntervals {
			all = all[1:] // memory stays bounded, whatever the log
		}
		*c = all
	}
	return true
}
