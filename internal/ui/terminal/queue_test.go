package terminal_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func someJobs() []model.JobView {
	var jobs []model.JobView
	add := func(name string, sweep int64, state model.State, reason string, gpus ...int) *model.JobView {
		j := model.JobView{
			ID: int64(len(jobs) + 1), Name: name, User: "alice", State: state, Reason: reason, GPUs: gpus, GPUCount: 1,
			Sweep: sweep, Host: "gpu01", Owner: "gpu01", Submitted: now.Add(-time.Hour),
		}
		if !state.Waiting() {
			j.Started = new(now.Add(-10 * time.Minute))
		}
		if state.Ended() {
			j.Ended = new(now.Add(-7 * time.Minute))
		}
		jobs = append(jobs, j)
		return &jobs[len(jobs)-1]
	}
	add("fit lr=1", 1, model.Failed, "exit code 3", 0)
	add("fit lr=2", 1, model.Running, "", 2)
	add("fit lr=3", 1, model.Running, "", 1)
	add("fit lr=4", 1, model.Queued, "needs 1 GPU: 4 leased")
	add("a name that is longer than its column", 0, model.Running, "", 3).Host = "gpu02"
	add("plot\x1b[2J", 0, model.Succeeded, "")
	return jobs
}

func TestQueue(t *testing.T) {
	for _, tc := range []struct {
		options terminal.QueueOptions
		want    string
	}{
		{terminal.QueueOptions{Now: now}, `
ID   NAME                      USER   STATE      GPUS     TIME  NOTE
1-4  fit                       alice  running    1,2       10m  1 queued, 2 running, 1 failed; needs 1 GPU: 4 leased; job 1: exit code 3
5    a name that is longer t…  alice  running    gpu02:3   10m
6    plot\x1b[2J               alice  succeeded  none       3m
`},
		{terminal.QueueOptions{Now: now, Expand: true, Fleet: true}, `
ID       NAME                      USER   STATE      GPUS     TIME  NOTE
gpu01:1  fit lr=1                  alice  failed     0          3m  exit code 3
gpu01:2  fit lr=2                  alice  running    2         10m
gpu01:3  fit lr=3                  alice  running    1         10m
gpu01:4  fit lr=4                  alice  queued     wants 1    1h  needs 1 GPU: 4 leased
gpu01:5  a name that is longer t…  alice  running    gpu02:3   10m
gpu01:6  plot\x1b[2J               alice  succeeded  none       3m
`},
	} {
		var out strings.Builder
		if err := terminal.Queue(&out, someJobs(), tc.options, terminal.Style{Width: 80}); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(tc.want, "\n"+out.String()); diff != "" {
			t.Errorf("%+v: %s", tc.options, diff)
		}
	}
}
