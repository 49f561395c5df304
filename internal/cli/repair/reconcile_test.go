package repair

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/store"
)

var (
	alice = model.User{Name: "alice", UID: 1000}
	bob   = model.User{Name: "bob", UID: 1001}
	now   = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
)

// whole returns alice's sweep 1-3, of which 1 runs, and bob's job 4, which waits for job 2.
func whole() (*store.Remains, map[int64]*folder) {
	r := &store.Remains{Tables: map[string]map[string][]byte{}, Doubtful: map[string][]string{}, Missing: map[string]int{}}
	put := func(table, key string, record any) {
		if r.Tables[table] == nil {
			r.Tables[table] = map[string][]byte{}
		}
		r.Tables[table][key], _ = json.Marshal(record)
	}
	supervisor := proc.ID{Boot: "another", PID: 41, Start: 9}
	put("vitals", "only", map[string]any{"last_job": 4, "driver_released": true})
	put("submissions", number(1), model.Submission{ID: 1, User: alice, Submitted: now})
	put("submissions", number(4), model.Submission{ID: 4, User: bob, Submitted: now, Terms: model.Terms{After: []int64{2}}})
	put("settings", number(1), map[string]string{"dir": "/home/alice"})
	put("settings", number(4), map[string]string{"dir": "/home/bob"})
	put("jobs", number(1), model.Job{ID: 1, Submission: 1, Progress: model.Progress{State: model.Running, Attempt: 1}})
	for id, submission := range map[int64]int64{2: 1, 3: 1, 4: 4} {
		put("jobs", number(id), model.Job{ID: id, Submission: submission, Progress: model.Progress{State: model.Queued}})
	}
	put("leases", "token", model.Lease{ID: "token", User: alice, Job: 1, Supervisor: model.Process(supervisor), UUIDs: []string{"a"}, GPUs: []int{3}})
	put("stops", "x", "not known to repair")
	return r, map[int64]*folder{1: {
		Trace: runner.Trace{UID: alice.UID, Attempt: 1, Started: now}, user: alice,
		running: &running{Survivor: runner.Survivor{Supervisor: supervisor, Token: "token"}, uuids: []string{"a"}, indices: map[string]int{"a": 3}},
	}}
}

// repaired returns the state as a watcher would load it, after checking that it is consistent.
func repaired(t *testing.T, r *store.Remains, folders map[int64]*folder) (summary string, changed bool) {
	t.Helper()
	s := load(r)
	s.reconcile(folders, past{}, now)
	changed, err := s.save()
	if err != nil || string(r.Tables["stops"]["x"]) != `"not known to repair"` {
		t.Fatalf("error %v, tables %s", err, r.Tables)
	}
	s = load(r)
	var parts []string
	for _, j := range s.jobs.sorted() {
		b := s.submissionOf(j)
		if b == nil || s.settings.records[number(b.ID)] == nil || j.ID > s.counter("last_job") ||
			j.ID > b.ID && s.jobs.records[number(j.ID-1)] == nil {
			t.Fatalf("job %d does not fit in: %s", j.ID, r.Tables)
		}
		leased := slices.ContainsFunc(s.leases.sorted(), func(l *model.Lease) bool { return l.Job == j.ID })
		if leased != (j.State == model.Running) {
			t.Fatalf("job %d is %s, and leased: %v", j.ID, j.State, leased)
		}
		parts = append(parts, fmt.Sprint(j.ID, " ", b.User.Name, " ", j.State))
	}
	for _, l := range s.leases.sorted() {
		if s.jobs.records[number(l.Job)] == nil {
			t.Fatalf("lease %s has no job", l.ID)
		}
		parts = append(parts, fmt.Sprint(l.ID, " ", l.GPUs))
	}
	return strings.Join(parts, ", "), changed
}

func TestWhatIsLeftIsMadeToAgree(t *testing.T) {
	type folders = map[int64]*folder
	lose := func(table string, keys ...string) func(*store.Remains, folders) {
		return func(r *store.Remains, _ folders) {
			for _, key := range keys {
				delete(r.Tables[table], key)
			}
		}
	}
	const untouched = "1 alice running, 2 alice queued, 3 alice queued, 4 bob queued, token [3]"
	for name, tc := range map[string]struct {
		damage func(*store.Remains, folders)
		want   string
	}{
		"nothing":       {lose(""), untouched},
		"the counters":  {lose("vitals", "only"), untouched},
		"a lease":       {lose("leases", "token"), untouched},
		"a running job": {lose("jobs", number(1)), untouched},
		"a waiting job": {lose("jobs", number(2)), "1 alice running, 2 alice lost, 3 alice queued, 4 bob paused, token [3]"},
		"a submission":  {lose("submissions", number(1)), "1 alice running, 4 bob paused, token [3]"},
		"a setting":     {lose("settings", number(1)), "1 alice running, 2 alice cancelled, 3 alice cancelled, 4 bob paused, token [3]"},
		"an old copy of a job": {func(r *store.Remains, _ folders) { r.Doubtful["jobs"] = []string{number(3)} },
			"1 alice running, 2 alice queued, 3 alice paused, 4 bob queued, token [3]"},
		"a job that has run since": {func(_ *store.Remains, f folders) {
			f[2] = &folder{Trace: runner.Trace{Attempt: 1}, user: alice, result: &runner.Result{Ended: now}}
		}, "1 alice running, 2 alice succeeded, 3 alice queued, 4 bob queued, token [3]"},
		"a folder of another user": {func(r *store.Remains, f folders) { delete(r.Tables, "leases"); f[1].user = bob },
			"1 alice lost, 2 alice queued, 3 alice queued, 4 bob queued"},
	} {
		r, f := whole()
		tc.damage(r, f)
		if got, changed := repaired(t, r, f); got != tc.want || changed == (name == "nothing") {
			t.Errorf("%s: changed %v, got\n%s, want\n%s", name, changed, got, tc.want)
		}
	}
}

func TestAnyLossLeavesAConsistentStateThatNeedsNoFurtherRepair(t *testing.T) {
	records := [][2]string{
		{"vitals", "only"}, {"leases", "token"}, {"submissions", number(1)}, {"submissions", number(4)}, {"settings", number(1)},
		{"jobs", number(1)}, {"jobs", number(2)}, {"jobs", number(3)}, {"jobs", number(4)},
	}
	for lost := range 1 << len(records) {
		r, folders := whole()
		for i, at := range records {
			if lost>>i&1 == 1 {
				delete(r.Tables[at[0]], at[1])
			}
		}
		got, _ := repaired(t, r, folders)
		if _, again := repaired(t, r, folders); again || !strings.HasPrefix(got, "1 alice running") || !strings.HasSuffix(got, "token [3]") {
			t.Fatalf("loss %b: %s; changed again: %v", lost, got, again)
		}
	}
}

func TestTheHistoryNamesWhatIsLost(t *testing.T) {
	p := past{open: map[int64]string{}}
	p.add(&event.Event{Type: event.JobQueued, Job: 5, User: "bob", Message: "the sweep of jobs 5-8 (fit) is queued"})
	p.add(&event.Event{Type: event.JobCancelled, Job: 5})
	r, folders := whole()
	s := load(r)
	s.reconcile(folders, p, now)
	var report Report
	report.describe(s, true)
	if got := report.String(); !strings.Contains(got, "6-8  bob   lost; submit again") || s.counter("last_job") != 8 {
		t.Errorf("the last job is %d, and it says:\n%s", s.counter("last_job"), got)
	}
}
