package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestRepairSavesWhatItCanAndIsHonestAboutTheRest(t *testing.T) {
	data, want := sample(t)
	size := os.Getpagesize()
	for start := 0; start < len(data); start += size {
		dir, zeroed := t.TempDir(), bytes.Clone(data)
		clear(zeroed[start : start+size])
		must(t, os.WriteFile(filepath.Join(dir, "state.db"), zeroed, 0o600))
		var remains *Remains
		kept, err := Repair(dir, func(r *Remains) (bool, error) { remains = r; return false, nil })
		must(t, err)
		if old, _ := os.ReadFile(kept); remains.Damage != nil && !bytes.Equal(old, zeroed) {
			t.Errorf("zeros at %d: the old file is not kept at %q", start, kept)
		}
		exact, missing := 0, 0
		for table, records := range remains.Tables {
			for key, value := range records {
				if string(value) == want[table+"/"+key] {
					exact++
				} else if !slices.Contains(remains.Doubtful[table], key) {
					t.Errorf("zeros at %d: %s/%s is %q, without a doubt", start, table, key, value)
				}
			}
		}
		for _, count := range remains.Missing {
			missing += count
		}
		got, rootLost := contents(t, open(t, dir)), len(remains.Doubtful["jobs"]) == 60
		// A page holds at most 30 of these records.
		if exact < len(want)-30 || !rootLost && len(got)+missing != len(want) {
			t.Errorf("zeros at %d: %d of %d records, %d as they were, and %d called missing", start, len(got), len(want), exact, missing)
		}
	}
}

func TestRepairLeavesAnOpenStoreAlone(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	if _, err := Repair(dir, func(*Remains) (bool, error) { return true, nil }); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
}
