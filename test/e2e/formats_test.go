package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// testdata/v1 is what a watcher of format version 1 left on four simulated GPUs.
// It is never made again: every later release must open it as it is.
func TestFormatVersion1OpensWhole(t *testing.T) { opensWhole(t, "testdata/v1") }

// testdata/v2 holds the same state in version 2 of its file. Nor is that made again.
func TestFormatVersion2OpensWhole(t *testing.T) { opensWhole(t, "testdata/v2") }

func opensWhole(t *testing.T, fixture string) {
	t.Parallel()
	h := lab.New(t, 0)
	if err := os.CopyFS(h.Dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	state, err := os.ReadFile(filepath.Join(fixture, stateFile))
	if err != nil {
		t.Fatal(err)
	}
	h.Write(stateFile, string(state))
	if err := os.Chmod(h.Path("fleet.key"), 0o600); err != nil {
		t.Fatal(err)
	}
	redis := redisserver.Start(t, "--dir", h.Dir)
	const config = `
host: gpu01
history: {keep: 36000d}
queue: {keep: 36000d}
store: {redis: %q, key_file: fleet.key}
notifiers:
  log: {type: command, command: "cat >> %s"}
rules:
  - {name: first-free, when: index == 3 and idle, once: true, do: [{notify: log}]}
`
	h.Configure(config, redis.URL(), h.Path("sent"))

	// Another watcher finds the claims in Redis, and that their keepers are long dead.
	other := h.Neighbour()
	other.Configure("{host: gpu01, store: {redis: %q}}", redis.URL())
	other.Watch("--simulate", "4")
	testkit.Eventually(t, "the stored claim is read", func() bool {
		return len(other.Events(event.LeaseReaped)) > 0 || len(other.Leases()) > 0
	})
	other.Run("stop")

	if hours := lab.JSON[[]struct {
		Held float64 `json:"held_hours"`
	}](h, "report", "--json"); len(hours) != 1 || hours[0].Held == 0 {
		t.Errorf("the history's report is %+v", hours)
	}
	h.Watch("--simulate", "4")
	if j := h.AwaitJob("3", "failed"); *j.ExitCode != 7 {
		t.Errorf("the result in the job's folder was not read: %+v", j)
	}
	var states []string
	for _, j := range h.Jobs() {
		states = append(states, fmt.Sprint(j.ID, " ", j.Name, " ", j.State))
	}
	want := []string{"1 done succeeded", "2 broken failed", "3 unseen failed", "4 held-1 paused", "5 held-2 paused", "6 later queued"}
	if !slices.Equal(states, want) {
		t.Errorf("jobs are %q, want %q", states, want)
	}
	for _, c := range []struct{ command, words string }{
		{"logs 1", "trained"},
		{"alert --list", "temp > 99"},
		{"status", "fan is failing"},
		{"events", "job 2 (broken) failed"},
	} {
		if got := h.Run(strings.Fields(c.command)...); !strings.Contains(got, c.words) {
			t.Errorf("%s lacks %q:\n%s", c.command, c.words, got)
		}
	}
	// The lease goes on in the boot that it was made in, and has ended in any other.
	if len(h.Leases())+len(h.Events(event.LeaseReaped)) != 1 {
		t.Errorf("the lease is neither held nor reaped")
	}
	h.Run("undrain")
	h.AwaitJob("6", "succeeded")
	if got := h.Run("logs", "6"); got != "hello caf\xe9" {
		t.Errorf("the stored environment and argument gave %q", got)
	}
	// The unsent message is sent, or by now given up on as too old.
	testkit.Eventually(t, "the stored message is dealt with", func() bool {
		return strings.Contains(h.Read("sent"), "first-free") || len(h.Events(event.NotifyFailed)) > 1
	})
	if failures := h.Events(event.StoreFailed); len(failures) > 0 {
		t.Errorf("stored data was taken for junk: %v", failures)
	}
}
