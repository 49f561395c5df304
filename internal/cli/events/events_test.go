package events_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/cli/events"
)

func TestAUserIsWhoeverIsInvolved(t *testing.T) {
	e := event.Event{User: "alice", By: "root", Processes: []event.Process{{User: "bob"}}}
	for user, want := range map[string]bool{"alice": true, "root": true, "bob": true, "carol": false} {
		if got := (&events.Filter{Users: []string{user}}).Match(&e); got != want {
			t.Errorf("%s: got %t", user, got)
		}
	}
}

func TestPagesHaveEachEventOnce(t *testing.T) {
	const count, perMoment = 2500, 7
	dir, lines := t.TempDir(), []byte(nil)
	for i := range count {
		line, _ := json.Marshal(event.Event{Type: event.JobQueued, Job: int64(i), Time: time.Unix(int64(1e9+i/perMoment), 0)})
		lines = append(append(lines, line...), '\n')
	}
	if err := os.WriteFile(filepath.Join(dir, "events.jsonl"), lines, 0o600); err != nil {
		t.Fatal(err)
	}
	var next int64
	pages := 0
	for f := (events.Filter{}); pages == 0 || !f.Since.IsZero(); pages++ {
		page := events.ReadPage(dir, f)
		for _, e := range page.Events {
			if next++; e.Job != next-1 {
				t.Fatalf("got job %d in place of %d", e.Job, next-1)
			}
		}
		f.Since = page.Next
	}
	if next != count || pages != 3 {
		t.Errorf("got %d events in %d pages", next, pages)
	}
}
