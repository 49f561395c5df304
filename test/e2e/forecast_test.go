package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// An estimate has the fields that scripts are promised. What is null stays zero.
type estimate struct {
	GPU                        int
	User, Basis                string
	Since, Early, Likely, Late time.Time
}

// gpustatLines has a sample every 10 minutes. On GPU 0 alice starts a run of 6 hours every
// 7 hours, and is 2 hours into the last at the end. GPU 1 is idle.
func gpustatLines(end time.Time) (lines []string) {
	const length = 30*7*time.Hour + 2*time.Hour
	for at := time.Duration(0); at <= length; at += 10 * time.Minute {
		process := ""
		if at%(7*time.Hour) < 6*time.Hour {
			process = fmt.Sprintf(`{"username":"alice","command":"python","gpu_memory_usage":900,"pid":%d}`, 100+at/(7*time.Hour))
		}
		lines = append(lines, fmt.Sprintf(`{"hostname":"gpu01","query_time":%q,"gpus":[{"index":0,"memory.used":0,"processes":[%s]},{"index":1,"memory.used":0,"processes":[]}]}`+"\n",
			end.Add(at-length).Format(time.RFC3339), process))
	}
	return lines
}

func wantNear(t *testing.T, what string, got, want time.Time, within time.Duration) {
	t.Helper()
	if got.Sub(want).Abs() > within {
		t.Errorf("%s is %s; want %s", what, got, want)
	}
}

func TestAForecastFromLogsIsAsOfTheirLastSample(t *testing.T) {
	t.Parallel()
	h, end := lab.New(t, 1), time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	h.Env = append(h.Env, "TZ=UTC")
	lines := gpustatLines(end)
	h.Write("log", strings.Join(lines, ""))
	slices.Reverse(lines)
	h.Write("reversed", strings.Join(lines, ""))
	for _, name := range []string{"log", "reversed"} {
		rows := lab.JSON[[]estimate](h, "forecast", "--json", name)
		if len(rows) != 1 || rows[0].User != "alice" || rows[0].Basis != "29 earlier runs of alice" {
			t.Fatalf("%s gave %+v", name, rows)
		}
		wantNear(t, "the start", rows[0].Since, end.Add(-2*time.Hour), 0)
		wantNear(t, "the end", rows[0].Likely, end.Add(4*time.Hour), 30*time.Minute)
		wantNear(t, "the time for both", lab.JSON[estimate](h, "forecast", "--json", "--gpus", "2", name).Likely, rows[0].Likely, 0)
	}
	if out := h.Run("forecast", "log"); !strings.Contains(out, "As of Mon 2 Mar 2026 12:00 on gpu01:\nGPU 0: alice, 2h so far; likely free around 1") {
		t.Errorf("it says:\n%s", out)
	}
	if out := h.Run("forecast", "--gpus", "1", "log"); !strings.Contains(out, "1 GPU: free now") {
		t.Errorf("it says:\n%s", out)
	}
	h.Write("smi.csv", "timestamp, index, utilization.gpu [%]\n2026/03/02 12:00:00.000, 0, 90 %\n")
	h.Refused(2, "do not list the processes", "forecast", "smi.csv")
	h.Refused(2, "at least 1", "forecast", "--gpus", "0", "log")
}

func TestAForecastWithoutAWatcherOrAHistorySaysSo(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	if out := h.Run("forecast", "--json"); out != "[]" {
		t.Errorf("an idle host gave %s", out)
	}
	h.Outsider(1)
	if rows := lab.JSON[[]estimate](h, "forecast", "--json"); len(rows) != 1 || rows[0].GPU != 1 || !rows[0].Likely.IsZero() || !strings.Contains(rows[0].Basis, "little history") {
		t.Errorf("the rows are %+v", rows)
	}
}

func TestARestartedWatcherForecastsWithoutItsHistory(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Outsider(0)
	past, err := history.Open(h.Path("state/history"), history.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s, now := h.Status(), time.Now()
	s.Spacing = 10 * time.Minute
	for i := range 60 { // ten runs of an hour
		s.Time = now.Add(time.Duration(i-60) * s.Spacing)
		s.GPUs[0].Processes = []sampler.Process{{PID: 100 + i/6, User: "carol", Kind: sampler.Compute}}
		err = errors.Join(err, past.Sample(&s))
	}
	if err := errors.Join(err, past.Close()); err != nil {
		t.Fatal(err)
	}
	const learned = "earlier runs of other users"
	h.Watch()
	testkit.Eventually(t, "the history has been read", func() bool { return strings.Contains(h.Run("forecast"), learned) })
	h.Watcher().Signal(syscall.SIGTERM)
	h.Watcher().Wait()
	if err := os.RemoveAll(h.Path("state/history")); err != nil {
		t.Fatal(err)
	}
	h.Watch()
	if r := h.Try("forecast"); !strings.Contains(r.Stdout, learned) || r.Stderr != "" {
		t.Errorf("after a restart: %+v", r)
	}
}

func TestAWaitingJobIsToldWhenItWillStart(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Run("acquire", "--ttl", "3h")
	ends := *h.Leases()[0].Expires
	openShellTerminal(h).press(lab.Binary() + " submit --time 1h -- true\n").expect("job 2 is likely to start around")
	wantWords(t, h.Run("why", "2"), "It is likely to start around")
	wantWords(t, h.Run("show", "2"), "likely to start around")
	jobs := lab.JSON[[]struct {
		Start struct{ Likely time.Time } `json:"expected_start"`
	}](h, "queue", "--json")
	if len(jobs) != 1 || jobs[0].Start.Likely.Sub(ends).Abs() > time.Minute {
		t.Errorf("the lease ends at %v, and the queue is %+v", ends, jobs)
	}
	next := lab.JSON[struct{ Likely time.Time }](h, "forecast", "--gpus", "1", "--json")
	if !next.Likely.After(ends.Add(time.Minute)) {
		t.Errorf("a further request would start at %v, as if no job waited", next.Likely)
	}
}
