package units_test

import (
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

func TestParsePastTime(t *testing.T) {
	now := time.Date(2027, 1, 14, 12, 30, 20, 0, time.UTC) // a Thursday
	for typed, want := range map[string]string{
		"2h": "14 10:30", "5 min": "14 12:25", "+1h": "14 13:30", "12:30": "14 12:30", "12:31": "13 12:31",
		"tue": "12 00:00", "Tuesday 14:00": "12 14:00", "thu 9:00": "14 09:00", "thu 14:00": "07 14:00", "thu": "14 00:00",
		"today": "14 00:00", "yesterday": "13 00:00", "yesterday 23:00": "13 23:00", "tomorrow 9:00": "15 09:00",
		"2027-01-02": "02 00:00", "2027-01-02 8:15": "02 08:15", "2027-01-02T08:15:00+01:00": "02 07:15",
	} {
		if got, err := units.ParsePastTime(typed, now); err != nil || got.Format("2006-01-02 15:04") != "2027-01-"+want {
			t.Errorf("%q: got %v, %v; want %s", typed, got, err, want)
		}
	}
	for _, typed := range []string{"", "soon", "7", "last tue 9:00", "25:00"} {
		if got, err := units.ParsePastTime(typed, now); err == nil {
			t.Errorf("%q: got %v", typed, got)
		}
	}
}
