package placement_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestALargeJobStartsBeforeLaterSmallOnes(t *testing.T) {
	l := newLab(4)
	l.submit("alice", need{GPUs: 1}, 12)
	l.submit("alice", need{GPUs: 4}, 1)
	l.submit("alice", need{GPUs: 1}, 3)
	l.starts(t, "1:0 2:1 3:2 4:3")
	for id := range int64(8) {
		l.end(id + 1)
		l.starts(t, fmt.Sprintf("%d:%d", id+5, id%4))
	}
	l.end(9, 10, 11)
	l.starts(t, "")
	l.waits(t, 13, "needs 4 GPUs: 3 are kept for it, 1 runs a job")
	l.waits(t, 14, "needs 1 GPU: 3 are kept for job 13, 1 runs a job")

	l.end(12)
	l.Settling[3], l.Offered[3] = true, placement.Verdict{}
	l.starts(t, "")
	l.Settling[3], l.Offered[3] = false, placement.Verdict{OnceFree: true} // its memory trails
	l.starts(t, "")
	l.starts(t, "13:0,1,2,3")
	l.end(13)
	l.starts(t, "14:0 15:1 16:2")
}

func TestOrderIsPriorityThenUseThenAge(t *testing.T) {
	l := newLab(5)
	l.Usage = map[string]float64{"alice": 9000}
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("bob", need{GPUs: 1, Priority: -1}, 1)
	l.submit("bob", need{GPUs: 1}, 1)
	l.submit("alice", need{GPUs: 1, Priority: 1}, 1)
	l.add(placement.Request{User: "bob", Need: need{GPUs: 1}, Submitted: epoch.Add(-time.Hour)}) // a retry
	x := l.queue.Explain(l.Host)
	for place, id := range []int64{99, 4, 5, 3, 1, 2} {
		if got := x.Place(id); got != place {
			t.Errorf("job %d is in place %d, want %d", id, got, place)
		}
	}
	l.starts(t, "4:0 5:1 3:2 1:3 2:4")
}

func TestUsersWithEqualUseAlternate(t *testing.T) {
	l := newLab(4)
	l.submit("alice", need{GPUs: 1}, 4)
	l.submit("bob", need{GPUs: 1}, 4)
	l.starts(t, "1:0 5:1 2:2 6:3")
	l.end(5)
	l.starts(t, "7:1")
}

func TestBackfill(t *testing.T) {
	l := newLab(3)
	l.submit("alice", need{GPUs: 1, Time: time.Hour}, 1)
	l.submit("alice", need{GPUs: 3}, 1)
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("alice", need{GPUs: 1, Time: 61 * time.Minute}, 1)
	l.submit("alice", need{GPUs: 1, Time: time.Hour}, 1)
	l.starts(t, "1:0 5:1")
	l.Now = l.Now.Add(20 * time.Minute)
	l.waits(t, 2, "needs 3 GPUs: 1 is kept for it, the rest are free within 40m")
	want := []model.Obstacle{
		{GPU: 0, Text: "leased by alice (job 1) for 20m, 40m left"},
		{GPU: 1, Text: "leased by alice (job 5) for 20m, 40m left"},
		{GPU: 2, Text: "kept for job 2, which is ahead in the queue; a job with --time under 40m may use it meanwhile"},
	}
	if diff := cmp.Diff(want, l.queue.Explain(l.Host).Obstacles(3)); diff != "" {
		t.Error(diff)
	}
}

func TestNoBackfillWhenNobodyKnowsHowLong(t *testing.T) {
	l := newLab(2)
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("alice", need{GPUs: 2}, 1)
	l.submit("alice", need{GPUs: 1, Time: time.Second}, 1)
	l.starts(t, "1:0")
}

func TestARequestThatCannotRunBlocksNobody(t *testing.T) {
	for _, tc := range []struct {
		need   need
		spoil  func(*lab)
		reason string
	}{
		{need{GPUs: 2}, func(l *lab) { l.compute(1, "", gib) }, "needs 2 GPUs: 1 is free, 1 is used outside the queue"},
		{need{GPUs: 2}, func(l *lab) { l.gpu(1).Drained = "fan" }, "needs 2 GPUs: 1 is free, 1 is out of service"},
		{need{GPUs: 2}, func(l *lab) { l.Offered[1] = placement.Verdict{} }, "needs 2 GPUs: 1 is free, 1 is not ready"},
		{need{GPUs: 2, When: "util < 5"}, func(l *lab) {
			l.When = func(string) placement.Verdicts { return placement.Verdicts{0: {Now: true}, 1: {OnceFree: true}} }
		}, "needs 2 GPUs: 1 is free, 1 does not match --when"},
		{need{GPUs: 2, Memory: 40 * gib}, func(l *lab) { l.gpu(1).MemoryFree = sampler.Known(24 * gib) }, "needs 2 GPUs: 1 is free, 1 is short of memory"},
		{need{GPUs: 2}, func(l *lab) {
			l.Limits.Users, l.Elsewhere = quotaOf(2), map[string]float64{"alice": 1}
		}, "quota: alice holds 1 GPU, queue.max_gpus_per_user is 2"},
		{need{GPUs: 1, GPUIDs: []int{1}}, func(l *lab) { l.compute(1, "", gib) }, "GPU 1: used outside the queue by carol (python PID 77) for 1h"},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			l := newLab(2)
			tc.spoil(l)
			l.submit("alice", tc.need, 1)
			l.submit("bob", need{GPUs: 1, Priority: -1}, 1)
			l.waits(t, 1, tc.reason)
			l.starts(t, "2:0")
		})
	}
}

func TestTheReasonEndsAtACause(t *testing.T) {
	l := newLab(5)
	l.submit("alice", need{GPUs: 1}, 1)
	l.starts(t, "1:0")
	l.compute(1, "", gib)
	l.compute(2, "", gib)
	l.Offered[3], l.Offered[4] = placement.Verdict{}, placement.Verdict{}
	l.WhyNotOffered = func(gpu int) (string, time.Duration) {
		if gpu == 3 {
			return "it was used 18s ago", 42 * time.Second
		}
		return "9.9 GiB is in use with no process", 0
	}
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("alice", need{GPUs: 1, GPUIDs: []int{3}}, 1)
	l.submit("alice", need{GPUs: 1, GPUIDs: []int{4}}, 1)
	l.waits(t, 2, "needs 1 GPU: 1 runs a job, 2 are used outside the queue, 1 is free in 42s, 1 is not ready (GPU 4: 9.9 GiB is in use with no process)")
	l.waits(t, 3, "GPU 3: free in 42s: it was used 18s ago")
	l.waits(t, 4, "GPU 4: 9.9 GiB is in use with no process")
}

func TestUnknownIsNeverFree(t *testing.T) {
	for reason, spoil := range map[string]func(*sampler.GPU){
		"its process list is unknown; see whether nvidia-smi lists the processes": func(g *sampler.GPU) { g.Processes = nil },
		"its free memory is unknown; leave out --memory to use it":                func(g *sampler.GPU) { g.MemoryFree = sampler.Reading{} },
		`cannot be read: lost\n`:   func(g *sampler.GPU) { g.Error = "lost\n" },
		"split into MIG instances": func(g *sampler.GPU) { g.MIG = true },
	} {
		for _, reserved := range []bool{false, true} {
			l := newLab(1)
			if reserved {
				l.reserve("alice", 0)
			}
			spoil(l.gpu(0))
			l.submit("alice", need{GPUs: 1, Memory: gib, BesideOutsiders: true}, 1)
			l.waits(t, 1, "GPU 0: "+reason)
			l.starts(t, "")
		}
	}
}

func TestWithoutASampleOnlyJobsForNoGPUStart(t *testing.T) {
	l := newLab(1)
	l.Snapshot = nil
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("alice", need{}, 1)
	l.waits(t, 1, "the watcher has no recent reading of the GPUs")
	if diff := cmp.Diff([]placement.Grant{{ID: 2}}, l.queue.Plan(l.Host)); diff != "" {
		t.Error(diff)
	}
}

func TestKeepFreeStarvesNoLargeJob(t *testing.T) {
	l := newLab(4)
	l.Limits.KeepFree = 1
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("alice", need{GPUs: 3, GPUIDs: []int{0, 1, 2}}, 1)
	l.submit("alice", need{GPUs: 1}, 1)
	l.starts(t, "1:0")
	l.end(1)
	l.starts(t, "2:0,1,2")
	l.waits(t, 3, "1 GPU must stay free, because of queue.keep_free")
}

func TestSharersDoNotKeepTheSpareGPULeased(t *testing.T) {
	l := newLab(2)
	l.Limits.KeepFree = 1
	sharer := need{GPUs: 1, Share: true, Memory: gib}
	l.submit("alice", sharer, 1)
	l.submit("alice", need{GPUs: 1, GPUIDs: []int{1}}, 1)
	l.submit("alice", sharer, 1)
	l.starts(t, "1:0")
	l.end(1)
	l.starts(t, "2:1")
}

func TestMaxRunning(t *testing.T) {
	l := newLab(4)
	for range 4 {
		l.add(placement.Request{User: "alice", Need: need{GPUs: 1}, Group: 1, GroupLimit: 2})
	}
	l.submit("alice", need{GPUs: 1}, 1)
	l.starts(t, "1:0 2:1 5:2")
	l.waits(t, 4, "its sweep already runs as many jobs as it may, with --max-running 2")
	l.end(1)
	l.starts(t, "3:0")
}

func TestAReservationIsUsedFirstAndOnlyByItsUser(t *testing.T) {
	l := newLab(3)
	l.Limits.Users = quotaOf(3)
	l.reserve("alice", 2)
	l.When = func(string) placement.Verdicts { return l.Offered }
	l.submit("bob", need{GPUs: 1, GPUIDs: []int{2}}, 1)
	l.submit("alice", need{GPUs: 1, When: "idle"}, 1)
	l.waits(t, 1, "GPU 2: reserved for alice for 0s, 1h left")
	l.starts(t, "2:2")

	l.Limits.Users = quotaOf(2)
	l.reserve("bob", 0, 1)
	l.submit("bob", need{GPUs: 2}, 1)
	l.starts(t, "3:0,1")
}

func TestSharersPackAndAreChargedTheLargerFigure(t *testing.T) {
	l := newLab(2)
	l.submit("alice", need{GPUs: 1, Share: true, Memory: 30 * gib}, 3)
	l.starts(t, "1:0 2:0 3:1")
	l.submit("bob", need{GPUs: 1, Share: true, Memory: 10 * gib}, 1)
	l.starts(t, "4:0")

	l.compute(0, "1", 5*gib)  // less than it declared
	l.compute(1, "3", 60*gib) // more
	l.compute(1, "", 10*gib)
	l.submit("bob", need{GPUs: 1, Share: true, Memory: 11 * gib}, 1)
	l.starts(t, "")
	l.waits(t, 5, "needs 1 GPU: 2 are shared and full")
	want := "room for 10 GiB of the 11 GiB needed; shared by alice (job 3) for 0s"
	if got := l.queue.Explain(l.Host).Obstacles(5)[1].Text; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSharersDoNotStarveAnExclusiveJob(t *testing.T) {
	l := newLab(1)
	sharer := need{GPUs: 1, Share: true, Memory: gib}
	l.submit("alice", sharer, 1)
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("alice", sharer, 5)
	l.starts(t, "1:0")
	l.starts(t, "")
	l.end(1)
	l.starts(t, "2:0")
}

func TestExclusiveModeTakesOneProcess(t *testing.T) {
	l := newLab(2)
	l.gpu(0).Mode, l.gpu(1).Mode = sampler.Exclusive, sampler.Exclusive
	l.compute(1, "", gib)
	l.submit("alice", need{GPUs: 1, Share: true, BesideOutsiders: true, Memory: gib}, 2)
	l.starts(t, "1:0")
}

func TestBesideOutsiders(t *testing.T) {
	l := newLab(3)
	l.compute(0, "", 70*gib)
	l.compute(1, "", 40*gib)
	l.submit("alice", need{GPUs: 1, BesideOutsiders: true, Memory: 20 * gib}, 3)
	l.starts(t, "1:2 2:1")
	l.waits(t, 3, "needs 1 GPU: 2 run jobs, 1 is short of memory")
}

func TestGPUsArePlacedCloseTogether(t *testing.T) {
	l := newLab(8) // NVLink in pairs, four to a socket
	for i := range 8 {
		for j := range 8 {
			l.gpu(i).Distances = append(l.gpu(i).Distances, min(1, i/2^j/2)+min(1, i/4^j/4))
		}
	}
	if got := placement.Closest(l.Snapshot.GPUs, []int{0, 2, 4, 6, 7}, 3); !slices.Equal(got, []int{4, 6, 7}) {
		t.Errorf("Closest = %v", got)
	}
	if got := placement.Closest(l.Snapshot.GPUs, []int{0}, 2); got != nil {
		t.Errorf("Closest of too few = %v", got)
	}
	l.compute(0, "", gib)
	l.reserve("bob", 7)
	l.submit("alice", need{GPUs: 2}, 1)
	l.submit("bob", need{GPUs: 2}, 1)
	l.starts(t, "1:2,3 2:6,7")
}
