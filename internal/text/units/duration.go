// Package units reads and writes times, durations and sizes as people type them.
package units

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours, whatever the clocks do.
const Day = 24 * time.Hour

var durationUnits = map[string]time.Duration{
	"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": Day, "day": Day, "days": Day,
	"w": 7 * Day, "week": 7 * Day, "weeks": 7 * Day,
}

// ParseDuration reads 500ms, 90s, 1h30m, 2d or "5 min". It refuses a bare
// number other than 0, which could mean seconds or minutes.
func ParseDuration(s string) (time.Duration, error) {
	s = strings.TrimSpace(s)
	if s == "" {
		return 0, errors.New("the duration is empty; write one such as 90s, 5m or 2d")
	}
	var total float64
	for rest := s; rest != ""; {
		n, unit, after, ok := quantity(rest)
		if ok && unit == "" && rest == s && after == "" {
			if n == 0 {
				return 0, nil
			}
			return 0, fmt.Errorf("duration %q needs a unit; write %ss for seconds or %sm for minutes", s, s, s)
		}
		scale, known := durationUnits[unit]
		if !ok || !known {
			return 0, fmt.Errorf("%q is not a duration; write one such as 90s, 5m, 1h30m or 2d", s)
		}
		total, rest = total+n*float64(scale), after
	}
	if total > float64(100*365*Day) {
		return 0, fmt.Errorf("duration %q is over the limit of 100 years", s)
	}
	return time.Duration(math.Round(total)), nil
}

// quantity splits a leading number and its unit, in lower case, from s.
func quantity(s string) (n float64, unit, rest string, ok bool) {
	rest = strings.TrimLeft(s, "0123456789.")
	n, err := strconv.ParseFloat(s[:len(s)-len(rest)], 64)
	word := strings.TrimSpace(rest)
	rest = strings.TrimLeftFunc(word, func(r rune) bool { return 'a' <= r|0x20 && r|0x20 <= 'z' })
	return n, strings.ToLower(word[:len(word)-len(rest)]), strings.TrimSpace(rest), err == nil
}

// FormatDuration writes d in its two largest units: 250ms, 45s, 2m30s, 3d4h.
func FormatDuration(d time.Duration) string {
	if d > 0 && d < time.Second {
		return fmt.Sprintf("%dms", d.Milliseconds())
	}
	d = max(d, 0).Round(time.Second)
	pair := func(large, small time.Duration, largeName, smallName string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/large, largeName, rest, smallName)
		}
		return fmt.Sprintf("%d%s", d/large, largeName)
	}
	switch {
	case d >= Day:
		return pair(Day, time.Hour, "d", "h")
	case d >= time.Hour:
		return pair(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return pair(time.Minute, time.Second, "m", "s")
	}
	return fmt.Sprintf("%ds", d/time.Second)
}

// SpellDuration is FormatDuration for a sentence: "45 seconds", "2 hours", "1 day 3 hours".
// From a minute on, it leaves out the seconds.
func SpellDuration(d time.Duration) string {
	count := func(n time.Duration, unit string) string {
		if n != 1 {
			unit += "s"
		}
		return fmt.Sprintf("%d %s", n, unit)
	}
	switch d = max(d, 0).Round(time.Second); {
	case d >= Day && d%Day >= time.Hour:
		return count(d/Day, "day") + " " + count(d%Day/time.Hour, "hour")
	case d >= Day:
		return count(d/Day, "day")
	case d >= time.Hour && d%time.Hour >= time.Minute:
		return count(d/time.Hour, "hour") + " " + count(d%time.Hour/time.Minute, "minute")
	case d >= time.Hour:
		return count(d/time.Hour, "hour")
	case d >= time.Minute:
		return count(d/time.Minute, "minute")
	}
	return count(d/time.Second, "second")
}
