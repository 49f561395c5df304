package units

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func localTime(t *testing.T, zone, clock string) time.Time {
	t.Helper()
	loc, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	at, err := time.ParseInLocation(time.DateTime, clock, loc)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestParseTime(t *testing.T) {
	thursday := localTime(t, "Europe/Berlin", "2027-03-25 14:00:30") // The clocks go forward on Sunday.
	for typed, want := range map[string]string{
		"2027-01-14T14:00:00Z": "2027-01-14T15:00:00+01:00",
		"2027-07-14 14:00":     "2027-07-14T14:00:00+02:00",
		"2027-07-14 14:00:05":  "2027-07-14T14:00:05+02:00",
		"14:00":                "2027-03-25T14:00:00+01:00",
		"13:59":                "2027-03-26T13:59:00+01:00",
		"today 9:00":           "2027-03-25T09:00:00+01:00",
		" Tomorrow  9:00 ":     "2027-03-26T09:00:00+01:00",
		"thu 15:00":            "2027-03-25T15:00:00+01:00",
		"Thursday 13:00":       "2027-04-01T13:00:00+02:00",
		"sun 1:59":             "2027-03-28T01:59:00+01:00",
		"sun 3:00":             "2027-03-28T03:00:00+02:00",
		"+3d":                  "2027-03-28T15:00:30+02:00",
	} {
		if got, err := ParseTime(typed, thursday); err != nil || got.Format(time.RFC3339) != want {
			t.Errorf("%q gave %s, %v; want %s", typed, got, err, want)
		}
	}
	for typed, want := range map[string]string{
		"": "not a time", "14": "not a time", "24:00": "not a time", "t 14:00": "not a time", "thu": "not a time",
		"2027-02-30 14:00": "not a time", "next thu 14:00": "not a time", "-2h": "not a time", "+2": "needs a unit",
		"sun 2:30":         "02:30 on Sun 28 Mar 2027 does not exist, because daylight saving time skips it; choose another time, such as 03:30",
		"2027-10-31 02:30": "comes twice, because daylight saving time ends; write 2027-10-31T02:30:00+02:00 for the first or 2027-10-31T02:30:00+01:00",
	} {
		if _, err := ParseTime(typed, thursday); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", typed, err, want)
		}
	}
}

func TestParseTimeKnowsOtherChangesOfTheClocks(t *testing.T) {
	for _, c := range []struct{ zone, typed, want string }{
		{"America/New_York", "2027-03-14 02:00", "does not exist"},
		{"America/New_York", "2027-11-07 01:00", "comes twice"},
		{"Australia/Lord_Howe", "2027-04-04 01:45", "comes twice"},
	} {
		if _, err := ParseTime(c.typed, localTime(t, c.zone, "2027-01-01 12:00:00")); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q in %s gave %v; want %q", c.typed, c.zone, err, c.want)
		}
	}
}

func TestFormatTime(t *testing.T) {
	now := localTime(t, "Asia/Tokyo", "2027-01-14 08:00:00")
	for clock, want := range map[string]string{
		"2027-01-14 00:00:00": "00:00", "2027-01-14 23:59:59": "23:59", "2027-01-15 00:00:00": "Fri 00:00",
		"2027-01-20 23:00:00": "Wed 23:00", "2027-01-21 07:00:00": "21 Jan 07:00", "2027-01-13 23:00:00": "13 Jan 23:00",
		"2028-01-14 14:00:00": "14 Jan 2028 14:00",
	} {
		if got := FormatTime(localTime(t, "Asia/Tokyo", clock).UTC(), now); got != want {
			t.Errorf("%s shows as %q; want %q", clock, got, want)
		}
	}
}

func TestWeeklyKeepsItsHourAcrossDaylightSaving(t *testing.T) {
	first := localTime(t, "Europe/Berlin", "2027-03-25 14:00:00")
	times, err := Weekly(first, localTime(t, "Europe/Berlin", "2027-04-01 14:00:00"))
	if err != nil || len(times) != 2 || times[1].Format(time.RFC3339) != "2027-04-01T14:00:00+02:00" {
		t.Errorf("got %v, %v", times, err)
	}
	night := localTime(t, "Europe/Berlin", "2027-03-21 02:30:00")
	if _, err := Weekly(night, night.Add(30*Day)); err == nil || !strings.Contains(err.Error(), "02:30 on Sun 28 Mar 2027 does not exist") {
		t.Errorf("an hour that is skipped gave %v", err)
	}
}
