package runner

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

var testNow = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

func TestAResultIsMendedOrRefused(t *testing.T) {
	parse := func(fields string) *Result {
		return parseResult(strings.NewReader(`{"version":1,`+fields+`}`), testNow)
	}
	for _, fields := range []string{`"exit_code":256`, `"exit_code":-1`, `"leftovers":-1`, `"leftovers":99999999`, `"ended":"soon"`} {
		if r := parse(fields); r != nil {
			t.Errorf("%s gave %+v", fields, r)
		}
	}
	for ended, want := range map[string]time.Time{
		"2026-01-05T12:00:00+24:00": testNow.Add(-24 * time.Hour),
		"9999-01-01T00:00:00Z":      testNow,
		"0000-01-01T00:00:00+01:00": testNow,
	} {
		if r := parse(`"exit_code":7,"detail":"a\u001b[2J\nb","ended":"` + ended + `"`); r == nil || !r.Ended.Equal(want) || r.Reason() != "a [2J b" {
			t.Errorf("%s gave %+v", ended, r)
		}
	}
}

func FuzzAResultCanBeStoredAndShown(f *testing.F) {
	for _, fields := range []string{
		`"ended":"2026-01-05T09:00:00+24:00"`, `"ended":"2026-01-05T09:00:00-23:60"`, `"ended":null`, `"exit_code":1e3`,
		`"exit_code":1,"detail":"x` + strings.Repeat("é", 300) + `"`, `"tail":"` + strings.Repeat("\xff", 5000) + `"`,
		`"detail":"\u202e\u0000\ud800"`, `"timed_out":true,"leftovers":3`,
	} {
		f.Add(`{"version":1,` + fields + `}`)
	}
	f.Fuzz(func(t *testing.T, file string) {
		r := parseResult(strings.NewReader(file), testNow)
		if r == nil {
			return
		}
		stored, err := json.Marshal(r)
		if err != nil || parseResult(strings.NewReader(string(stored)), testNow) == nil {
			t.Fatalf("%+v cannot be stored and read again: %v", r, err)
		}
		if r.ExitCode < 0 || r.ExitCode > 255 || r.Ended.After(testNow) || len(r.Detail) > maxDetail || len(r.Tail) > maxTail ||
			!utf8.ValidString(r.Reason()) || !utf8.ValidString(r.Tail) || strings.ContainsFunc(r.Reason(), unicode.IsControl) {
			t.Errorf("got %+v", r)
		}
	})
}

func FuzzOnlyAMarkerOrResultNamesAnAttempt(f *testing.F) {
	for _, name := range []string{"1.started", "12.result", "0.started", "-1.started", "+1.started", "01.result", "1.result.new", "9223372036854775807.started", "."} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if n := parseAttempt(name); n != 0 && (n < 0 || n > maxAttempt || name != markerName(n) && name != resultName(n)) {
			t.Errorf("%q gave %d", name, n)
		}
	})
}
