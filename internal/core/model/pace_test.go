package model

import (
	"strings"
	"testing"
	"time"
)

func TestPaceFollowsTheDriverButNotOneHang(t *testing.T) {
	const s = time.Second
	for name, tc := range map[string]struct {
		took                     []time.Duration
		spacing, maxAge, timeout time.Duration
		warnings                 int
	}{
		"no sample yet":  {nil, s, 3 * s, 10 * s, 0},
		"quick":          {[]time.Duration{s / 10, s / 10}, s, 3 * s, 10 * s, 0},
		"slow to open":   {[]time.Duration{24 * s, s / 10}, s, 3 * s, 10 * s, 0},
		"one hang":       {[]time.Duration{0, 0, 9 * s}, s, 3 * s, 27 * s, 0},
		"slow":           {[]time.Duration{28 * s, 4 * s, 4 * s}, 4 * s, 12 * s, 12 * s, 1},
		"slow at times":  {[]time.Duration{4 * s, 0, 5 * s, 0}, 4 * s, 12 * s, 12 * s, 1},
		"cured":          {[]time.Duration{4 * s, 4 * s, 0, 0, 0, 0, 0, 0, 0}, s, 3 * s, 10 * s, 1},
		"hardly answers": {[]time.Duration{50 * s, 50 * s}, 10 * s, 30 * s, 70 * s, 1},
	} {
		var p Pace
		var said string
		for _, took := range tc.took {
			said += p.Add(took)
		}
		if p.Spacing(s) != tc.spacing || p.MaxAge(s) != tc.maxAge || p.Timeout() != tc.timeout || strings.Count(said, "persistence mode") != tc.warnings {
			t.Errorf("%s: spacing %v, max age %v, timeout %v, and it said %q", name, p.Spacing(s), p.MaxAge(s), p.Timeout(), said)
		}
		if p.Reset(); p.MaxAge(s) != 3*s {
			t.Errorf("%s: after a failure the max age is %v", name, p.MaxAge(s))
		}
	}
}
