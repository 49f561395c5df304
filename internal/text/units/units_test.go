package units

import (
	"strings"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for typed, want := range map[string]string{
		"0": "0s", "500ms": "500ms", "90s": "1m30s", "5 min": "5m", "1h30m": "1h30m", "1 h 30 min": "1h30m",
		"2d": "2d", "1.5H": "1h30m", "1w": "7d", "26h10m": "1d2h",
	} {
		if d, err := ParseDuration(typed); err != nil || FormatDuration(d) != want {
			t.Errorf("%q gave %s, %v; want %s", typed, FormatDuration(d), err, want)
		}
	}
	for typed, want := range map[string]string{
		"5": "write 5s for seconds or 5m for minutes", "": "empty", "-1s": "not a duration", "1h30": "not a duration",
		"5 parsecs": "not a duration", "9999999d": "limit",
	} {
		if _, err := ParseDuration(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", typed, err, want)
		}
	}
	if got := FormatDuration(-time.Second); got != "0s" {
		t.Errorf("a negative duration shows as %s", got)
	}
}

func TestSizes(t *testing.T) {
	for typed, want := range map[string]string{
		"20GiB": "20 GiB", "20G": "20 GiB", "20 gb": "20 GiB", "1.5GB": "1.5 GiB", "512M": "512 MiB", "0": "0 MiB",
	} {
		if mib, err := ParseSize(typed); err != nil || FormatSize(mib) != want {
			t.Errorf("%q gave %s, %v; want %s", typed, FormatSize(mib), err, want)
		}
	}
	for typed, want := range map[string]string{"20": "write 20GiB or 20MiB", "": "not a size", "1G1": "not a size", "9999T": "limit"} {
		if _, err := ParseSize(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %q", typed, err, want)
		}
	}
}
