package forecast_test

import (
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/forecast"
)

func TestStartsFollowTheScheduler(t *testing.T) {
	const hour, unknown = time.Hour, -1
	both := []int{0, 1}
	ask := func(gpus int, limit time.Duration, quotas ...*forecast.Quota) forecast.Request {
		return forecast.Request{User: "bob", GPUs: gpus, Among: both, Time: limit, Quotas: quotas}
	}
	limited := func(h *host) { h.job("alice", 2*hour, 0) }
	oneAtATime := &forecast.Quota{Max: 1, PerRequest: true, Leases: []string{"1"}}
	for name, c := range map[string]struct {
		running func(*host)
		queue   []forecast.Request
		late    []time.Duration
	}{
		"one after another": {limited, []forecast.Request{ask(1, 3*hour), ask(1, 3*hour), ask(1, hour)}, []time.Duration{0, 2 * hour, 3 * hour}},
		"a short job passes a wide one, and a long one does not": {
			limited, []forecast.Request{ask(2, hour), ask(1, 5*hour), ask(1, hour)}, []time.Duration{2 * hour, 3 * hour, 0},
		},
		"without a limit nobody passes": {limited, []forecast.Request{ask(2, hour), ask(1, 0)}, []time.Duration{2 * hour, 3 * hour}},
		"behind a job of unknown length": {
			func(h *host) { h.job("alice", 0, 0) }, []forecast.Request{ask(2, hour), ask(1, hour)}, []time.Duration{unknown, unknown},
		},
		"waiting for an outsider holds nothing": {
			func(h *host) { h.start("alice", 0) }, []forecast.Request{ask(2, hour), ask(1, 0)}, []time.Duration{unknown, 0},
		},
		"a quota holds back only its own": {
			limited, []forecast.Request{ask(1, hour, oneAtATime), ask(1, hour, oneAtATime), ask(1, hour)}, []time.Duration{2 * hour, 3 * hour, 0},
		},
		"after other jobs, or a time": {limited, []forecast.Request{
			{ID: 2, Sweep: 2, GPUs: 1, Among: both, Time: hour, After: []int64{1}},
			{ID: 3, Sweep: 3, GPUs: 1, Among: both, Time: hour, After: []int64{1, 2}},
			{ID: 4, Sweep: 4, GPUs: 1, Among: both, Time: hour, After: []int64{99}},
			{ID: 5, Sweep: 5, GPUs: 1, Among: both, Time: hour, NotBefore: epoch.Add(9 * hour)},
		}, []time.Duration{2 * hour, 3 * hour, unknown, 9 * hour}},
		"named GPUs": {limited, []forecast.Request{{GPUs: 1, Among: []int{0}}, {GPUs: 1}, ask(1, 0)}, []time.Duration{2 * hour, unknown, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(2)
			c.running(h)
			for i, start := range h.outlook().Starts(c.queue) {
				if c.late[i] != unknown {
					h.wantAbout(t, "a late start", start.Late, c.late[i])
				} else if start.Early != nil {
					t.Errorf("request %d starts at %s; want unknown", i, start.Early)
				}
			}
		})
	}
}

func TestWaitingJobsLastAsLongAsTheirUsersDo(t *testing.T) {
	h := newHost(1)
	h.repeat(30, "alice", 2*time.Hour)
	r := forecast.Request{User: "alice", GPUs: 1, Among: []int{0}, Time: 24 * time.Hour}
	count := h.outlook().Count(r, []forecast.Request{r, r, r})
	h.wantAbout(t, "the fourth start", count.Likely, 6*time.Hour)
	if want := "0 busy GPUs and 3 waiting jobs ahead"; count.Basis != want {
		t.Errorf("the basis is %q; want %q", count.Basis, want)
	}
}
