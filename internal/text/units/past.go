package units

import (
	"fmt"
	"strings"
	"time"
)

// ParsePastTime is ParseTime for one who looks back: "14:00" and "thu 14:00" are the
// last such time. It also reads "2h" as that long ago, "yesterday 9:00", and a day
// alone as its start.
func ParsePastTime(s string, now time.Time) (time.Time, error) {
	if d, err := ParseDuration(s); err == nil && !strings.HasPrefix(strings.TrimSpace(s), "+") {
		return now.Add(-d), nil
	}
	words := strings.Fields(strings.ToLower(s))
	if len(words) == 1 {
		if _, isClock := parseClock(words[0]); !isClock {
			words = append(words, "0:00")
		}
	}
	// The last such time is the next one after a day, or a week, before the coming minute.
	from := wallClock(now)
	switch {
	case len(words) == 1:
		from = from.Add(time.Minute - Day)
	case len(words) != 2 || words[0] == "today" || words[0] == "tomorrow":
	case words[0] == "yesterday":
		words[0], from = "today", from.Add(-Day)
	default:
		from = from.Add(time.Minute - 7*Day)
	}
	if wall, ok := parseWallClock(words, from); ok {
		return inLocation(wall, now.Location())
	}
	t, err := ParseTime(s, now)
	if err != nil {
		return t, fmt.Errorf("%q is not a time; write one such as 2h for that long ago, 14:00, yesterday, 'tue 14:00' or 2027-01-14", s)
	}
	return t, nil
}
