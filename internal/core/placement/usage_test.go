package placement_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/gpuwatch/gpuwatch/internal/core/placement"
)

func TestUsageDecaysAndIsTheSameInPieces(t *testing.T) {
	hour := func(n time.Duration) time.Time { return epoch.Add(n * time.Hour) }
	var usage placement.Usage
	usage.Charge("alice", 2, hour(0), hour(2))
	usage.Charge("bob", 2, hour(1), hour(2))
	usage.Charge("bob", 2, hour(0), hour(1))
	usage.Charge("carol", 2, hour(2), hour(1))

	stored, err := json.Marshal(usage)
	if err != nil {
		t.Fatal(err)
	}
	var restored placement.Usage
	if err := json.Unmarshal(stored, &restored); err != nil {
		t.Fatal(err)
	}
	for at, want := range map[time.Time]map[string]float64{
		hour(2):    {"alice": 13992, "bob": 13992}, // four GPU-hours, an hour old on average
		hour(-5):   {"alice": 13992, "bob": 13992}, // the clock was set back
		hour(26):   {"alice": 6996, "bob": 6996},
		hour(2000): {},
	} {
		if diff := cmp.Diff(want, restored.At(at), cmpopts.EquateApprox(0, 1)); diff != "" {
			t.Errorf("at %v: %s", at, diff)
		}
	}
}
