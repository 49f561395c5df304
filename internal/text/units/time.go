package units

import (
	"fmt"
	"strings"
	"time"
)

// ParseTime reads RFC 3339, "2027-01-14 14:00", "14:00", "thu 14:00",
// "tomorrow 9:00" or "+2h", in now's location. "14:00" and "thu 14:00" are the
// next such time, counting the present minute. The result may be in the past.
//
// It refuses a clock time that daylight saving skips or doubles.
func ParseTime(s string, now time.Time) (time.Time, error) {
	s = strings.TrimSpace(s)
	if rest, ok := strings.CutPrefix(s, "+"); ok {
		d, err := ParseDuration(rest)
		if err != nil {
			return time.Time{}, err
		}
		return now.Add(d), nil
	}
	if t, err := time.Parse(time.RFC3339, s); err == nil {
		return t.In(now.Location()), nil
	}
	wall, ok := parseWallClock(strings.Fields(strings.ToLower(s)), wallClock(now))
	if !ok {
		return time.Time{}, fmt.Errorf("%q is not a time; write one such as 14:00, 'thu 14:00', 'tomorrow 9:00', '2027-01-14 14:00' or +2h", s)
	}
	return inLocation(wall, now.Location())
}

// wallClock returns what a clock shows at t as a time in UTC, where every day has 24 hours.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// parseWallClock reads a clock time, with or without a day before it.
func parseWallClock(words []string, now time.Time) (time.Time, bool) {
	if len(words) == 0 || len(words) > 2 {
		return time.Time{}, false
	}
	clock, ok := parseClock(words[len(words)-1])
	if !ok {
		return time.Time{}, false
	}
	today := now.Truncate(Day).Add(clock)
	next := today
	if next.Before(now.Truncate(time.Minute)) {
		next = next.Add(Day)
	}
	switch {
	case len(words) == 1:
		return next, true
	case words[0] == "today":
		return today, true
	case words[0] == "tomorrow":
		return today.Add(Day), true
	}
	for range 7 {
		if len(words[0]) >= 3 && strings.HasPrefix(strings.ToLower(next.Weekday().String()), words[0]) {
			return next, true
		}
		next = next.Add(Day)
	}
	date, err := time.Parse(time.DateOnly, words[0])
	return date.Add(clock), err == nil
}

// parseClock returns the time since midnight.
func parseClock(s string) (time.Duration, bool) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, s); err == nil {
			return t.Sub(t.Truncate(Day)), true
		}
	}
	return 0, false
}

// inLocation returns the one moment at which the clocks of loc show wall.
func inLocation(wall time.Time, loc *time.Location) (time.Time, error) {
	withOffsetAt := func(t time.Time) (time.Time, bool) {
		_, offset := t.In(loc).Zone()
		moment := wall.Add(-time.Duration(offset) * time.Second).In(loc)
		return moment, wallClock(moment).Equal(wall)
	}
	first, firstExists := withOffsetAt(wall.Add(-Day))
	second, secondExists := withOffsetAt(wall.Add(Day))
	name := wall.Format("15:04 on Mon 2 Jan 2006")
	switch {
	case firstExists && secondExists && !first.Equal(second):
		return time.Time{}, fmt.Errorf("%s comes twice, because daylight saving time ends; write %s for the first or %s for the second",
			name, first.Format(time.RFC3339), second.Format(time.RFC3339))
	case firstExists:
		return first, nil
	case secondExists:
		return second, nil
	}
	return time.Time{}, fmt.Errorf("%s does not exist, because daylight saving time skips it; choose another time, such as %s", name, first.Format("15:04"))
}

// Weekly returns first, and the same clock time in each week after it up to last. It
// refuses one that daylight saving skips or doubles.
func Weekly(first, last time.Time) ([]time.Time, error) {
	times := []time.Time{first}
	for wall := wallClock(first).Add(7 * Day); !wall.After(wallClock(last.In(first.Location()))); wall = wall.Add(7 * Day) {
		t, err := inLocation(wall, first.Location())
		if err != nil {
			return nil, err
		}
		times = append(times, t)
	}
	return times, nil
}

// FormatTime writes t in now's location, as briefly as is clear: "14:30" today,
// "Thu 14:00" in the next six days, "14 Jan 14:00" within half a year, and
// "14 Jan 2028 14:00" beyond. A weekday is never in the past.
func FormatTime(t, now time.Time) string {
	t = t.In(now.Location())
	switch ahead := wallClock(t).Truncate(Day).Sub(wallClock(now).Truncate(Day)); {
	case ahead == 0:
		return t.Format("15:04")
	case ahead > 0 && ahead < 7*Day:
		return t.Format("Mon 15:04")
	case ahead.Abs() < 180*Day:
		return t.Format("2 Jan 15:04")
	}
	return t.Format("2 Jan 2006 15:04")
}
