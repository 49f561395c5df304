package placement_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwatch/gpuwatch/internal/core/placement"
)

// fill starts a preemptible job of alice's for each size, a minute apart.
func (l *lab) fill(sizes ...int) {
	for _, gpus := range sizes {
		l.submit("alice", need{GPUs: gpus, Preemptible: true}, 1)
		l.start()
		l.Now = l.Now.Add(time.Minute)
	}
}

// startAll plans until nothing more starts.
func (l *lab) startAll() (all []placement.Grant) {
	for grants := l.start(); len(grants) > 0; grants = l.start() {
		all = append(all, grants...)
	}
	return all
}

// preempts wants the victims to read as "job>request job>request".
func (l *lab) preempts(t *testing.T, want string, leaving ...string) {
	t.Helper()
	marked := map[string]bool{}
	for _, id := range leaving {
		marked[id] = true
	}
	var got []string
	for _, p := range l.queue.Preempt(l.Host, marked, func(int64) bool { return true }) {
		got = append(got, fmt.Sprintf("%s>%d", p.Lease, p.For))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		t.Fatalf("preempted %q, want %q", got, want)
	}
}

func TestTheFewestAndYoungestGiveWay(t *testing.T) {
	for _, tc := range []struct {
		gpus  int
		sizes []int // oldest first
		need  need
		want  string
	}{
		{3, []int{1, 1, 1}, need{GPUs: 1}, "3>4"},
		{4, []int{1, 1, 1}, need{GPUs: 1}, ""},
		{4, []int{1, 1, 1}, need{GPUs: 3}, "2>4 3>4"},
		{3, []int{2, 1}, need{GPUs: 2}, "1>3"},
		{8, []int{4, 2, 1, 1}, need{GPUs: 2}, "2>5"},
		{8, []int{4, 2, 1, 1}, need{GPUs: 5}, "1>5 4>5"},
		{3, []int{1, 1, 1}, need{GPUs: 1, GPUIDs: []int{0}}, "1>4"},
		{2, []int{1, 1}, need{GPUs: 1, Preemptible: true}, ""},
	} {
		t.Run(fmt.Sprint(tc.sizes, tc.need.GPUs), func(t *testing.T) {
			l := newLab(tc.gpus)
			l.fill(tc.sizes...)
			l.submit("bob", tc.need, 1)
			l.preempts(t, tc.want)
		})
	}
}

func TestNobodyGivesWayInVain(t *testing.T) {
	l := newLab(3)
	l.fill(1, 1)
	l.compute(2, "", gib)
	l.submit("bob", need{GPUs: 3}, 1)
	l.preempts(t, "")

	l.When = func(string) placement.Verdicts { return placement.Verdicts{0: {OnceFree: true, Windowed: true}} }
	l.submit("bob", need{GPUs: 1, When: "avg(util, 1h) < 5"}, 1)
	l.preempts(t, "")

	l.Snapshot.Leases[1].Foreign = true
	l.submit("bob", need{GPUs: 2}, 1)
	l.preempts(t, "")
}

func TestNoMoreGiveWayWhileRoomIsComing(t *testing.T) {
	l := newLab(3)
	l.fill(1, 1, 1)
	l.submit("bob", need{GPUs: 2}, 1)
	l.preempts(t, "2>4 3>4")
	l.preempts(t, "", "2", "3")

	l.end(3)
	l.Settling[2] = true
	l.preempts(t, "", "2")
	l.Settling[2], l.Offered[2] = false, placement.Verdict{OnceFree: true}
	l.preempts(t, "", "2")

	l.sample()
	l.submit("alice", need{GPUs: 1, Preemptible: true}, 1)
	l.starts(t, "")
	l.end(2)
	l.starts(t, "4:1,2")
}

func TestPreemptibleJobsFillGPUsThatAreHeldForALongWait(t *testing.T) {
	l := newLab(2)
	l.submit("carol", need{GPUs: 1}, 1)
	l.starts(t, "1:0")
	l.submit("bob", need{GPUs: 2}, 1)
	l.submit("alice", need{GPUs: 1, Preemptible: true}, 1)
	l.starts(t, "3:1")
	l.preempts(t, "")
	l.end(1)
	l.preempts(t, "3>2")
}

func TestPreemptibleJobsComeLast(t *testing.T) {
	l := newLab(1)
	l.Usage = map[string]float64{"bob": 1e6}
	l.submit("alice", need{GPUs: 1, Preemptible: true, Priority: 5}, 1)
	l.submit("bob", need{GPUs: 1, Priority: -5}, 1)
	l.starts(t, "2:0")
}

func TestOnlyTheSharersInTheWayGiveWay(t *testing.T) {
	l := newLab(1)
	l.submit("alice", need{GPUs: 1, Share: true, Memory: 25 * gib, Preemptible: true}, 3)
	l.starts(t, "1:0 2:0 3:0")
	l.compute(0, "3", 20*gib)
	l.submit("bob", need{GPUs: 1, Share: true, Memory: 30 * gib}, 1)
	l.preempts(t, "3>4")
}

func TestASharerThatGaveWayDoesNotTakeItsPlaceAgain(t *testing.T) {
	l := newLab(1)
	l.submit("carol", need{GPUs: 1, Share: true, Memory: 30 * gib}, 1)
	small := need{GPUs: 1, Share: true, Memory: 10 * gib, Preemptible: true}
	l.submit("alice", small, 2)
	l.starts(t, "1:0 2:0 3:0")
	l.submit("bob", need{GPUs: 1, Share: true, Memory: 50 * gib}, 1)
	l.preempts(t, "2>4 3>4")
	l.end(3)
	l.submit("alice", small, 1)
	l.starts(t, "")
}

func TestAPreemptibleSharerBringsNoGPUIntoTheQuota(t *testing.T) {
	l := newLab(2)
	l.Limits.Users = quotaOf(1)
	l.submit("alice", need{GPUs: 1}, 1)
	l.submit("alice", need{GPUs: 1, Share: true, Memory: gib, Preemptible: true}, 1)
	l.starts(t, "1:0 2:1")
	l.submit("alice", need{GPUs: 1, Share: true, Memory: gib}, 1)
	l.starts(t, "")
	l.preempts(t, "")
}

func TestWhoeverIsMadeRoomForStarts(t *testing.T) {
	always := func(int64) bool { return true }
	rapid.Check(t, func(t *rapid.T) {
		l := drawLab(t)
		for range rapid.IntRange(1, 12).Draw(t, "requests") {
			r := drawRequest(t, l)
			if r.Need.Preemptible = r.Need.GPUs > 0 && rapid.Bool().Draw(t, "preemptible"); r.Need.Preemptible {
				r.Group = -r.Group // a sweep of its own
			}
			l.add(r)
			l.startAll()
			l.Now = l.Now.Add(time.Second)

			victims, leaving := l.queue.Preempt(l.Host, nil, always), map[string]bool{}
			for _, v := range victims {
				leaving[v.Lease] = true
			}
			// While they leave one by one, nobody else has to.
			var started []placement.Grant
			for _, v := range victims {
				if more := l.queue.Preempt(l.Host, leaving, always); len(more) > 0 {
					t.Fatalf("after %v, also %v must give way", victims, more)
				}
				id, _ := strconv.ParseInt(v.Lease, 10, 64)
				l.end(id)
				l.queue.Add(new(l.requests[id]))
				started = append(started, l.startAll()...)
			}
			for _, v := range victims {
				if !slices.ContainsFunc(started, func(g placement.Grant) bool { return g.ID == v.For }) {
					t.Fatalf("%v gave way, and %v started", victims, started)
				}
			}
		}
	})
}
