package placement_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// TestMain fixes the seed. -rapid.seed=0 and -rapid.checks=N search further.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

var users = []string{"alice", "bob", "carol"}

func drawLab(t *rapid.T) *lab {
	gpus := rapid.IntRange(1, 6).Draw(t, "gpus")
	l := newLab(gpus)
	l.Limits = placement.Limits{
		Users:    quotaOf(rapid.IntRange(0, gpus).Draw(t, "quota")),
		KeepFree: rapid.IntRange(0, gpus/2).Draw(t, "keep_free"),
	}
	if rapid.Bool().Draw(t, "exclusive mode") {
		l.gpu(0).Mode = sampler.Exclusive
	}
	if rapid.Bool().Draw(t, "reservation") {
		l.reserve("bob", gpus-1)
	}
	return l
}

// drawRequest returns a request that the lab can meet.
func drawRequest(t *rapid.T, l *lab) placement.Request {
	needs := rapid.Custom(func(t *rapid.T) need {
		n := need{
			GPUs:   rapid.SampledFrom([]int{1, 1, 2, 3, 4, 0}).Draw(t, "gpus"),
			Memory: rapid.SampledFrom([]float64{0, 10 * gib, 30 * gib, 50 * gib}).Draw(t, "memory"),
			Time:   rapid.SampledFrom([]time.Duration{0, time.Minute, time.Hour}).Draw(t, "time"),
		}
		n.Priority = rapid.IntRange(-1, 1).Draw(t, "priority")
		n.Share = n.Memory > 0 && rapid.Bool().Draw(t, "share")
		n.BesideOutsiders = n.Memory > 0 && rapid.Bool().Draw(t, "beside")
		if rapid.Bool().Draw(t, "named") {
			n.GPUIDs = rapid.Permutation([]int{0, 1, 2, 3}).Draw(t, "ids")[:n.GPUs]
		}
		return n
	})
	r := placement.Request{User: rapid.SampledFrom(users).Draw(t, "user"), Need: needs.Draw(t, "need")}
	if placement.Feasible(r.Need, l.Snapshot.GPUs, l.Limits) != nil || l.Limits.Users(r.User).Check(r.Need) != nil {
		r.Need.GPUs, r.Need.GPUIDs = 1, nil
	}
	r.Submitted = l.Now.Add(-time.Duration(rapid.IntRange(0, 3).Draw(t, "age")) * time.Minute)
	r.GroupLimit = rapid.IntRange(0, 2).Draw(t, "max-running")
	r.Group = int64(r.GroupLimit)
	return r
}

func (l *lab) running() []int64 {
	var ids []int64
	for _, lease := range l.Snapshot.Leases {
		if lease.Job != nil {
			ids = append(ids, *lease.Job)
		}
	}
	return ids
}

// startChecked carries out a plan, and holds it to every promise.
func (l *lab) startChecked(t *rapid.T) {
	x, waiting := l.queue.Explain(l.Host), l.queue.Len()
	starting := 0
	for id := range l.requests {
		if x.Place(id) > 0 {
			waiting--
		}
		if x.Reason(id) == "starting" {
			starting++
		} else if (x.Reason(id) == "") != (x.Place(id) == 0) {
			t.Fatalf("job %d is in place %d with the reason %q", id, x.Place(id), x.Reason(id))
		}
	}
	grants := l.start()
	if waiting != 0 || starting != len(grants) {
		t.Fatalf("Explain missed %d requests, and starts %d where Plan starts %d", waiting, starting, len(grants))
	}
	for _, g := range grants {
		r := l.requests[g.ID]
		named := slices.Sorted(slices.Values(r.Need.GPUIDs))
		if len(slices.Compact(slices.Clone(g.GPUs))) != r.Need.GPUs || named != nil && !slices.Equal(named, g.GPUs) {
			t.Fatalf("%+v got %v", r.Need, g.GPUs)
		}
		if r.GroupLimit > 0 && l.GroupRunning[r.Group] > r.GroupLimit {
			t.Fatalf("job %d passed --max-running", g.ID)
		}
		for _, gpu := range g.GPUs {
			l.checkGPU(t, gpu, r.Need)
		}
	}
	l.checkLimits(t)
}

// checkGPU looks at a GPU that has just been granted for n.
func (l *lab) checkGPU(t *rapid.T, index int, n need) {
	gpu, memory := l.gpu(index), map[string]float64{}
	for _, p := range gpu.Processes {
		mib, _ := p.Memory.Get()
		memory[p.Lease] += mib
	}
	promised, holders, exclusive := memory[""], 0, gpu.Mode == sampler.Exclusive
	for _, lease := range l.Snapshot.Leases {
		if slices.Contains(lease.GPUs, index) {
			promised += max(lease.Memory, memory[lease.ID])
			holders, exclusive = holders+1, exclusive || !lease.Shared
		}
	}
	switch {
	case l.Settling[index]:
		t.Fatalf("GPU %d was granted on a stale sample", index)
	case exclusive && holders > 1:
		t.Fatalf("GPU %d has %d holders", index, holders)
	case n.Memory > 0 && promised > 80*gib:
		t.Fatalf("GPU %d has promised %.0f MiB", index, promised)
	}
}

func (l *lab) checkLimits(t *rapid.T) {
	leased := func(user string) int {
		gpus := map[int]bool{}
		for _, lease := range l.Snapshot.Leases {
			for _, gpu := range lease.GPUs {
				if user == "" || string(lease.User) == user {
					gpus[gpu] = true
				}
			}
		}
		return len(gpus)
	}
	for _, user := range users {
		if quotas := l.Limits.Users(user).Quotas; len(quotas) > 0 && leased(user) > quotas[0].Max {
			t.Fatalf("%s holds %d GPUs, over the quota of %d", user, leased(user), quotas[0].Max)
		}
	}
	if free := len(l.Snapshot.GPUs) - leased(""); free < l.Limits.KeepFree {
		t.Fatalf("%d GPUs are unleased, under keep_free of %d", free, l.Limits.KeepFree)
	}
}

func TestNothingIsOverPromisedAndEveryRequestRunsInTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawDay(t)
		l.dropLease("")
		l.dropLease("for bob")
		clear(l.Settling)
		for l.queue.Len() > 0 {
			l.startChecked(t)
			if len(l.running()) == 0 {
				t.Fatalf("%d requests wait on an empty host", l.queue.Len())
			}
			l.end(l.running()[0])
		}
	})
}

// drawDay returns a lab after a random day, with a checked plan at each step.
func drawDay(t *rapid.T) *lab {
	l := drawLab(t)
	anyGPU := rapid.IntRange(0, len(l.Snapshot.GPUs)-1)
	withJob := func(act func(t *rapid.T, lease sampler.Lease)) func(*rapid.T) {
		return func(t *rapid.T) {
			if ids := l.running(); len(ids) > 0 {
				id := fmt.Sprint(rapid.SampledFrom(ids).Draw(t, "job"))
				act(t, l.Snapshot.Leases[slices.IndexFunc(l.Snapshot.Leases, func(l sampler.Lease) bool { return l.ID == id })])
			}
		}
	}
	t.Repeat(map[string]func(*rapid.T){
		"": l.startChecked,
		"submit": func(t *rapid.T) {
			r := drawRequest(t, l)
			for range rapid.IntRange(1, 4).Draw(t, "copies") {
				l.add(r)
			}
		},
		"cancel": func(t *rapid.T) { l.queue.Remove(rapid.Int64Range(0, int64(len(l.requests))).Draw(t, "job")) },
		"allocate": withJob(func(t *rapid.T, lease sampler.Lease) {
			for _, gpu := range lease.GPUs {
				l.compute(gpu, lease.ID, rapid.Float64Range(0, 40*gib).Draw(t, "MiB"))
			}
		}),
		"end": withJob(func(_ *rapid.T, lease sampler.Lease) {
			l.end(*lease.Job)
			for _, gpu := range lease.GPUs {
				l.Settling[gpu] = true
			}
		}),
		"sample":         func(*rapid.T) { clear(l.Settling); l.Now = l.Now.Add(20 * time.Second) },
		"outsider comes": func(t *rapid.T) { l.compute(anyGPU.Draw(t, "gpu"), "", 35*gib) },
		"outsiders go":   func(*rapid.T) { l.dropLease("") },
	})
	return l
}

// Under an endless stream of later requests, the one at the head must start by
// the time that the jobs which were running have ended.
func TestTheHeadOfTheQueueIsNeverStarved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := drawLab(t)
		l.dropLease("for bob")
		for range 6 {
			l.add(drawRequest(t, l))
		}
		l.startChecked(t)
		head := drawRequest(t, l)
		head.User, head.Need.Priority, head.Group, head.GroupLimit = "dave", 2, 0, 0
		l.add(head)
		id, ahead := int64(len(l.requests)), l.running()
		for _, job := range ahead {
			l.add(drawRequest(t, l))
			l.startChecked(t)
			l.end(job)
		}
		// What was backfilled runs out no later than those jobs could have.
		for _, job := range l.running() {
			if job != id && l.requests[job].Need.Time > 0 {
				l.end(job)
			}
		}
		l.startChecked(t)
		if reason := l.queue.Explain(l.Host).Reason(id); reason != "" {
			t.Fatalf("%+v still waits: %s", head.Need, reason)
		}
	})
}

func TestPlacesFollowPriorityAndAgeHoweverRequestsCameAndWent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queue placement.Queue
		var want []placement.Request
		for range 60 {
			id := rapid.Int64Range(1, 40).Draw(t, "id")
			want = slices.DeleteFunc(want, func(r placement.Request) bool { return r.ID == id })
			if rapid.IntRange(0, 3).Draw(t, "remove") == 3 {
				queue.Remove(id)
				continue
			}
			r := placement.Request{ID: id, Submitted: epoch.Add(time.Duration(rapid.IntRange(0, 9).Draw(t, "age"))), Need: need{
				GPUs: 1, Priority: rapid.IntRange(0, 1).Draw(t, "priority"), When: rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "when"),
			}}
			queue.Add(&r)
			want = append(want, r)
		}
		rank := func(r placement.Request) int {
			return -r.Need.Priority*1000 + int(r.Submitted.Sub(epoch))*100 + int(r.ID)
		}
		slices.SortFunc(want, func(a, b placement.Request) int { return rank(a) - rank(b) })
		x := queue.Explain(placement.Host{})
		var conditions []string
		for i, r := range want {
			if x.Place(r.ID) != i+1 {
				t.Fatalf("job %d is in place %d, want %d", r.ID, x.Place(r.ID), i+1)
			}
			conditions = append(conditions, r.Need.When)
		}
		slices.Sort(conditions)
		if got := queue.Conditions(); !slices.Equal(got, slices.Compact(conditions)) || queue.Len() != len(want) {
			t.Fatalf("%d requests with conditions %q, want %d with %q", queue.Len(), got, len(want), conditions)
		}
	})
}
