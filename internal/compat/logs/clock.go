package logs

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// A clock reads the times of one log, in order.
type clock struct {
	zone  *time.Location
	order DateOrder
	// findOrder is asked for the order at the first date that does not show it.
	findOrder func(date string, likely DateOrder) DateOrder

	last time.Time
	// Most times share their date and their offset with the one before.
	date                    []byte
	midnight                time.Time // of date, as if in UTC
	offset                  time.Duration
	offsetFrom, offsetUntil time.Time // between these, offset is certain
}

// read takes a date with a time of day, or a count of seconds, milliseconds or
// spreadsheet days.
func (c *clock) read(s []byte) (time.Time, error) {
	t, err := c.parse(s)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %w", quote(s), err)
	}
	c.last = t
	return t, nil
}

var (
	errNotTime     = errors.New("is not a date and time")
	errUnknownZone = errors.New("is in another time zone; set TZ to it, as in TZ=Europe/Berlin")
)

// isTime reports whether s is a date and time, in any zone.
func isTime(s []byte) bool {
	c := clock{zone: time.UTC, findOrder: func(_ string, likely DateOrder) DateOrder { return likely }}
	_, err := c.parse(s)
	return !errors.Is(err, errNotTime)
}

func (c *clock) parse(s []byte) (time.Time, error) {
	hour := bytes.IndexByte(s, ':')
	if hour < 0 {
		return c.fromNumber(s)
	}
	for stop := max(hour-2, 0); hour > stop && isDigit(s[hour-1]); {
		hour--
	}
	sinceMidnight, zone, ok := timeOfDay(s[hour:])
	if !ok {
		return time.Time{}, errNotTime
	}
	date := s[:hour]
	if last := bytes.LastIndexByte(zone, ' ') + 1; len(zone)-last == 4 && isDigit(zone[last]) {
		date, zone = slices.Concat(date, zone[last:]), bytes.TrimSpace(zone[:last]) // the date command puts the year last
	}
	if c.date == nil || !bytes.Equal(date, c.date) {
		midnight, ok := c.day(date)
		if !ok {
			return time.Time{}, errNotTime
		}
		c.date, c.midnight = append(c.date[:0], date...), midnight
	}
	return c.inZone(c.midnight.Add(sinceMidnight), zone)
}

// inZone finds the moment at which the clocks of the named zone showed wall.
func (c *clock) inZone(wall time.Time, zone []byte) (time.Time, error) {
	if len(zone) == 0 {
		return c.local(wall), nil
	}
	if offset, ok := zoneOffset(zone); ok {
		return wall.Add(-offset).In(c.zone), nil
	}
	t, err := time.ParseInLocation(time.DateTime+" MST", wall.Format(time.DateTime+".999999999 ")+string(zone), c.zone)
	switch {
	case err != nil:
		return time.Time{}, errNotTime
	case t.Location() != c.zone: // an abbreviation means something only in the zone that uses it
		return time.Time{}, errUnknownZone
	}
	return t, nil
}

// fromNumber tells the unit by the size: no GPU log is from before 2001 or after 2096.
func (c *clock) fromNumber(s []byte) (time.Time, error) {
	switch n, err := strconv.ParseFloat(string(bytes.Replace(s, []byte(","), []byte("."), 1)), 64); {
	case err != nil:
	case 37e3 < n && n < 72e3:
		epoch := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
		return c.local(epoch.Add(time.Duration(math.Round(n*86400e3)) * time.Millisecond)), nil
	case 1e9 < n && n < 4e9:
		return time.UnixMicro(int64(math.Round(n * 1e6))).In(c.zone), nil
	case 1e12 < n && n < 4e12:
		return time.UnixMilli(int64(n)).In(c.zone), nil
	}
	return time.Time{}, errNotTime
}

// local finds the moment at which the zone's clocks showed wall. When summer
// time ends there are two: it is the first, unless the log is past that.
func (c *clock) local(wall time.Time) time.Time {
	if t := wall.Add(-c.offset); t.After(c.offsetFrom) && t.Before(c.offsetUntil) {
		return t.In(c.zone)
	}
	const margin = 24 * time.Hour // more than any offset, and any change of one
	before, after := c.offsetAt(wall.Add(-margin)), c.offsetAt(wall.Add(margin))
	t, other := wall.Add(-before), wall.Add(-after)
	if c.offsetAt(other) == after && (c.offsetAt(t) != before || t.Before(c.last.Add(-time.Second))) {
		t = other
	}
	t = t.In(c.zone)
	from, to := t.ZoneBounds()
	if to.IsZero() {
		to = t.AddDate(100, 0, 0)
	}
	c.offset, c.offsetFrom, c.offsetUntil = c.offsetAt(t), from.Add(margin), to.Add(-margin)
	return t
}

func (c *clock) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// timeOfDay reads 9:20, 09:20:51.123 or 9:20:51 PM, and returns what follows.
func timeOfDay(s []byte) (d time.Duration, rest []byte, ok bool) {
	var parts [3]int
	for i := range parts {
		if i > 0 {
			if len(s) == 0 || s[0] != ':' {
				break
			}
			s = s[1:]
		}
		var width int
		if parts[i], width = digits(s); width != 2 && (width != 1 || i > 0) {
			return 0, nil, false
		}
		s = s[width:]
	}
	if len(s) > 0 && (s[0] == '.' || s[0] == ',') {
		s = s[1:]
		for unit := time.Second / 10; len(s) > 0 && isDigit(s[0]); unit, s = unit/10, s[1:] {
			d += time.Duration(s[0]-'0') * unit
		}
	}
	hour, minute, second := parts[0], parts[1], parts[2]
	if s = bytes.TrimSpace(s); len(s) >= 2 && s[1]|0x20 == 'm' && (s[0]|0x20 == 'a' || s[0]|0x20 == 'p') && hour <= 12 {
		if hour %= 12; s[0]|0x20 == 'p' {
			hour += 12
		}
		s = bytes.TrimSpace(s[2:])
	}
	return d + time.Duration(hour*3600+minute*60+second)*time.Second, s, hour < 24 && minute < 60 && second <= 60
}

// isTimeOfDay reports whether s begins with a time of day, and so has no date.
func isTimeOfDay(s []byte) bool {
	_, width := digits(s)
	return 0 < width && width <= 2 && width < len(s) && s[width] == ':'
}

// zoneOffset reads Z, UTC, +02, +0530 or GMT-07:00.
func zoneOffset(s []byte) (time.Duration, bool) {
	for _, name := range []string{"Z", "z", "UTC", "GMT"} {
		s = bytes.TrimPrefix(s, []byte(name))
	}
	if len(s) == 0 {
		return 0, true
	}
	clock := bytes.Replace(s[1:], []byte(":"), nil, 1)
	n, width := digits(clock)
	if width <= 2 {
		n *= 100
	}
	offset := time.Duration(n/100*60+n%100) * time.Minute
	if s[0] == '-' {
		offset = -offset
	}
	return offset, (s[0] == '+' || s[0] == '-') && width > 0 && width == len(clock) && n <= 1400 && n%100 < 60
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// digits reads up to 15 leading digits, which a float64 holds exactly.
func digits(s []byte) (n, width int) {
	for ; width < len(s) && width < 15 && isDigit(s[width]); width++ {
		n = n*10 + int(s[width]-'0')
	}
	return n, width
}
