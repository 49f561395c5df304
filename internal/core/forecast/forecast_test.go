package forecast_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/forecast"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

var epoch = time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)

func process(pid int, user string) sampler.Process {
	return sampler.Process{PID: pid, User: sampler.Text(user), Kind: sampler.Compute}
}

func gpu(index int, processes ...sampler.Process) sampler.GPU {
	return sampler.GPU{Index: index, MemoryUsed: sampler.Known(0), Processes: append([]sampler.Process{}, processes...)}
}

// A host is sampled once a minute.
type host struct {
	forecast.Model
	sampler.Snapshot `json:"-"`
	now              time.Time
	ids              int
}

func newHost(gpus int) *host {
	h := &host{now: epoch, Snapshot: sampler.Snapshot{Spacing: time.Minute}}
	for i := range gpus {
		h.GPUs = append(h.GPUs, gpu(i))
	}
	h.pass(time.Minute)
	return h
}

func (h *host) pass(d time.Duration) {
	for end := h.now.Add(d); h.now.Before(end); h.now = h.now.Add(time.Minute) {
		h.Snapshot.Time = h.now
		h.Observe(&h.Snapshot)
	}
}

func (h *host) start(user string, gpus ...int) {
	for _, i := range gpus {
		h.ids++
		h.GPUs[i].Processes = append(h.GPUs[i].Processes, process(h.ids, user))
	}
}

func (h *host) clear() {
	for i := range h.GPUs {
		h.GPUs[i] = gpu(i)
	}
	h.Leases = nil
	h.pass(time.Minute)
}

// repeat has a user run the same program n times.
func (h *host) repeat(n int, user string, length time.Duration) {
	for range n {
		h.start(user, 0)
		h.pass(length)
		h.clear()
	}
}

// job starts one with a limit, or with zero without, and returns its lease.
func (h *host) job(user string, limit time.Duration, gpus ...int) string {
	h.ids++
	l := sampler.Lease{ID: fmt.Sprint(h.ids), User: sampler.Text(user), GPUs: gpus, Job: new(int64(h.ids)), Since: h.now}
	if limit > 0 {
		l.Expires = new(h.now.Add(limit))
	}
	h.Leases = append(h.Leases, l)
	return l.ID
}

func (h *host) outlook() *forecast.Outlook { return h.Outlook(&h.Snapshot, h.now) }

// wantAbout checks that a time is within 10% of a wait.
func (h *host) wantAbout(t *testing.T, what string, got *time.Time, wait time.Duration) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is unknown; want it in %s", what, wait)
	} else if (got.Sub(h.now) - wait).Abs() > wait/10 {
		t.Errorf("%s is in %s; want it in %s", what, got.Sub(h.now), wait)
	}
}

func wantBasis(t *testing.T, row model.GPUForecast, want string) {
	t.Helper()
	if !strings.Contains(row.Basis, want) {
		t.Errorf("the basis is %q; want %q", row.Basis, want)
	}
}

func TestEachUserIsJudgedByTheirOwnPast(t *testing.T) {
	h := newHost(4)
	h.repeat(20, "alice", 6*time.Hour)
	h.repeat(300, "bob", 90*time.Minute)
	h.start("alice", 0)
	h.start("bob", 1)
	h.start("carol", 3)
	h.pass(30 * time.Minute)
	rows := h.outlook().Busy()
	if len(rows) != 3 || rows[2].GPU != 3 || rows[0].User != "alice" || !rows[0].Since.Equal(h.now.Add(-30*time.Minute)) {
		t.Fatalf("the rows are %+v", rows)
	}
	h.wantAbout(t, "alice's end", rows[0].Likely, 330*time.Minute)
	h.wantAbout(t, "bob's end", rows[1].Late, time.Hour)
	h.wantAbout(t, "carol's early end", rows[2].Early, 55*time.Minute)
	h.wantAbout(t, "carol's late end", rows[2].Late, 330*time.Minute)
	wantBasis(t, rows[0], "20 earlier runs of alice and 300 of others")
	wantBasis(t, rows[2], "320 earlier runs of other users")
}

func TestWithLittleHistory(t *testing.T) {
	h := newHost(5)
	h.start("alice", 0)
	h.job("bob", 7*time.Hour, 1)
	h.pass(5 * time.Hour)
	h.start("carol", 2)
	h.GPUs[3].MemoryUsed = sampler.Known(9000)
	h.Leases = append(h.Leases, sampler.Lease{ID: "reserved", GPUs: []int{4}, Since: h.now, Expires: new(h.now.Add(time.Hour))})
	rows := h.outlook().Busy()
	h.wantAbout(t, "the guess", rows[0].Likely, 5*time.Hour)
	wantBasis(t, rows[0], "little history")
	h.wantAbout(t, "the job's end", rows[1].Likely, 2*time.Hour)
	h.wantAbout(t, "the job's late end", rows[1].Late, 2*time.Hour)
	wantBasis(t, rows[1], "time limit")
	wantBasis(t, rows[2], "too little history")
	wantBasis(t, rows[3], "no process")
	if rows[2].Early != nil || rows[3].Early != nil {
		t.Errorf("there are times that rest on nothing: %+v", rows[2:4])
	}
	h.wantAbout(t, "the reservation's early end", rows[4].Early, time.Hour)
}

func TestALimitCapsTheHistory(t *testing.T) {
	h := newHost(2)
	h.repeat(20, "alice", 6*time.Hour)
	h.job("alice", time.Hour, 0)
	h.job("alice", 48*time.Hour, 1)
	rows := h.outlook().Busy()
	h.wantAbout(t, "the short job's late end", rows[0].Late, time.Hour)
	h.wantAbout(t, "the long job's end", rows[1].Likely, 6*time.Hour)
}

func TestQuickRunsSayNothingOfALongLimitUnlessTheyHadOne(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{0: 8 * time.Hour, 10 * time.Minute: 8 * time.Hour, 8 * time.Hour: 90 * time.Second} {
		h := newHost(1)
		for range 40 {
			h.job("alice", limit, 0)
			h.pass(2 * time.Minute)
			h.clear()
		}
		h.job("alice", 8*time.Hour, 0)
		f := h.outlook().Forecast(1)
		h.wantAbout(t, fmt.Sprint("after limits of ", limit, ", the job's end"), f.Busy[0].Likely, want)
		h.wantAbout(t, fmt.Sprint("after limits of ", limit, ", the next start"), f.Count.Likely, want)
		h.wantAbout(t, fmt.Sprint("after limits of ", limit, ", the next end"), new(h.now.Add(h.outlook().Length("alice", 8*time.Hour))), want)
	}
}

func TestRunsThatGoOnAreEvidence(t *testing.T) {
	h := newHost(9)
	h.repeat(4, "alice", time.Hour)
	for i := range 8 {
		h.start("alice", i)
		h.pass(time.Minute)
	}
	h.pass(20 * time.Hour)
	h.start("alice", 8)
	if likely := h.outlook().Busy()[8].Likely.Sub(h.now); likely < 20*time.Hour {
		t.Errorf("most runs last over 20h, and a new one is given %s", likely)
	}
}

func TestWhatWasNotSeenIsNoEnd(t *testing.T) {
	for name, interrupt := range map[string]func(*host){
		"an unread list":       func(h *host) { was := h.GPUs[0]; h.GPUs[0].Processes = nil; h.pass(time.Minute); h.GPUs[0] = was },
		"a gap":                func(h *host) { h.now = h.now.Add(time.Hour) },
		"an end in a long gap": func(h *host) { h.now = h.now.Add(24 * time.Hour); h.clear() },
		"a clock set back":     func(h *host) { h.now = h.now.Add(-24 * time.Hour); h.clear() },
	} {
		h := newHost(2)
		for range 5 {
			h.start("alice", 0)
			h.pass(time.Hour)
			interrupt(h)
			h.pass(time.Minute)
		}
		h.start("alice", 1)
		if rows := h.outlook().Busy(); !strings.Contains(rows[len(rows)-1].Basis, "little history") {
			t.Errorf("%s taught it: %s", name, rows[len(rows)-1].Basis)
		}
	}
}

func TestAProgramOnSeveralGPUsIsOneRun(t *testing.T) {
	h := newHost(4)
	for i := range 6 {
		h.start("alice", 0, 1, 2, 3)
		h.pass(time.Duration(i+1) * time.Hour)
		h.clear()
	}
	h.start("alice", 0, 1, 2, 3)
	f := h.outlook().Forecast(4)
	wantBasis(t, f.Busy[0], "6 earlier runs of alice")
	h.wantAbout(t, "the end of all four", f.Count.Likely, f.Busy[0].Likely.Sub(h.now))
}

func TestTheFirstOfSeveralEndsSoonerAndTheLastLater(t *testing.T) {
	h := newHost(4)
	for i := range 40 {
		h.repeat(1, "alice", time.Duration(i*7%40+1)*15*time.Minute) // evenly up to 10h
	}
	for i := range 4 {
		h.job("alice", 0, i)
	}
	// The median of the least of four is at 1 - 0.5^(1/4) of one's range.
	for gpus, want := range map[int]time.Duration{1: 96 * time.Minute, 4: 504 * time.Minute} {
		if got := h.outlook().Forecast(gpus).Count.Likely.Sub(h.now); (got - want).Abs() > 40*time.Minute {
			t.Errorf("%d GPUs are free in %s; want %s", gpus, got, want)
		}
	}
	if count := h.outlook().Forecast(5).Count; count.Early != nil || count.Basis != "only 4 GPUs can be given out" {
		t.Errorf("five of four GPUs: %+v", count)
	}
}

func TestAStoredModelCarriesOn(t *testing.T) {
	h := newHost(1)
	h.repeat(10, "alice", time.Hour)
	h.start("alice", 0)
	h.pass(20 * time.Minute)
	want, _ := json.Marshal(h.outlook().Busy())
	stored, err := json.Marshal(&h.Model)
	if h.Model = (forecast.Model{}); err == nil {
		err = json.Unmarshal(stored, &h.Model)
	}
	if got, _ := json.Marshal(h.outlook().Busy()); err != nil || string(got) != string(want) || len(stored) > 2000 {
		t.Errorf("%d bytes gave %s, %v; want %s", len(stored), got, err, want)
	}
}
