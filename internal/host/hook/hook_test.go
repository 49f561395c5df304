package hook

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

func shell(line string) []string { return []string{"/bin/sh", "-c", line} }

func read(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

func TestTheEventArrivesAsDataOnly(t *testing.T) {
	dir := t.TempDir()
	e := event.Event{
		Type: event.RuleFired, ID: "abc", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Host: "gpu01", Rule: "hogs",
		GPUs: []int{0, 2}, Job: 7, User: "alice", Processes: []event.Process{{PID: 11}, {PID: 12}},
		Message: "$(>ran)\x00\nGPUWATCH_USER=root",
	}
	if err := Run(t.Context(), shell("cat >stdin; env >env"), dir, testkit.Timeout, e); err != nil {
		t.Fatal(err)
	}
	var got event.Event
	if err := json.Unmarshal([]byte(read(dir, "stdin")), &got); err != nil || got.Message != e.Message {
		t.Errorf("stdin was %q: %v", read(dir, "stdin"), err)
	}
	env := "\n" + read(dir, "env")
	for _, want := range []string{
		"TYPE=rule.fired", "ID=abc", "TIME=2026-01-02T03:04:05Z", "HOST=gpu01", "RULE=hogs", "GPUS=0,2", "JOB=7", "USER=alice",
		"PIDS=11,12", `MESSAGE=$(>ran)\x00\nGPUWATCH_USER=root`,
	} {
		if !strings.Contains(env, "\nGPUWATCH_"+want+"\n") {
			t.Errorf("GPUWATCH_%s is missing", want)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("the message was run")
	}
}

func TestFailures(t *testing.T) {
	for _, c := range []struct {
		command []string
		limit   time.Duration
		want    string
	}{
		{shell("exit 3"), testkit.Timeout, "exit status 3"},
		{[]string{"./missing"}, testkit.Timeout, "no such file"},
		{shell("sleep 3600"), 50 * time.Millisecond, "killed after 50ms"},
	} {
		if err := Run(t.Context(), c.command, t.TempDir(), c.limit, event.Event{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %q", c.command, err, c.want)
		}
	}
}

func TestAHookThatIsEndedTakesItsChildrenAlong(t *testing.T) {
	dir, ended := t.TempDir(), make(chan error, 1)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { ended <- Run(ctx, shell("sleep 3600 & echo $! >child; wait"), dir, time.Hour, event.Event{}) }()
	testkit.Eventually(t, "the hook has a child", func() bool { return strings.HasSuffix(read(dir, "child"), "\n") })
	pid, _ := strconv.Atoi(strings.TrimSpace(read(dir, "child")))
	child, err := proc.Find(pid)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	if err := <-ended; !errors.As(err, new(*exec.ExitError)) {
		t.Errorf("it should have been killed: %v", err)
	}
	testkit.Eventually(t, "the child is gone", func() bool { return !child.Alive() })
}
