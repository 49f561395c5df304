package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// never is a --when that keeps a job waiting.
const never = "util > 100"

// sweep submits n jobs, and returns their range.
func sweep(h *lab.Host, n int, args ...string) string {
	ids := strings.Fields(h.Run(append([]string{"submit", "--array", fmt.Sprintf("1-%d", n)}, args...)...))
	return ids[0] + "-" + ids[n-1]
}

func waitingSweep(h *lab.Host, n int, flags ...string) string {
	return sweep(h, n, append(flags, "--when", never, "--", "true")...)
}

// submitConditions queues n jobs, each with a --when of its own. It calls the watcher
// itself, for the start of so many commands would take minutes.
func submitConditions(h *lab.Host, n int) {
	const callers = 16
	var calls sync.WaitGroup
	for first := range callers {
		calls.Go(func() {
			for i := first; i < n && !h.T.Failed(); i += callers {
				r := model.SubmitRequest{Dir: "/", Commands: []model.Command{{Name: "true", Args: []model.Raw{"true"}}}}
				r.Need = model.Need{GPUs: 1, When: fmt.Sprintf("%s.%d1", never, i)}
				if _, err := api.Submit.Call(h.T.Context(), api.Client{Sockets: []string{h.Path("socket")}}, r); err != nil {
					h.T.Error(err)
				}
			}
		})
	}
	calls.Wait()
}

// heavyUses are what one user may do, each with its usual size.
var heavyUses = []struct {
	name string
	size int
	do   func(h *lab.Host, n int)
}{
	{"retry", 1000, func(h *lab.Host, n int) {
		parents := waitingSweep(h, n)
		waitingSweep(h, n, "--after", parents)
		h.Run("cancel", parents)
		h.Run("retry", parents)
	}},
	{"cpu-jobs", 1000, func(h *lab.Host, n int) {
		jobs := sweep(h, n, "--gpus", "0", "--", "sleep", "60")
		time.Sleep(2 * time.Second)
		h.Run("cancel", jobs)
		h.Try("wait", "--job", jobs)
	}},
	{"conditions", 2800, func(h *lab.Host, n int) {
		submitConditions(h, n)
		h.Run("queue")
		time.Sleep(2 * time.Second)
	}},
	{"sweep", 9900, func(h *lab.Host, n int) {
		jobs := waitingSweep(h, n)
		h.Run("queue")
		h.Run("queue", "--json")
		h.Run("why", jobs[strings.Index(jobs, "-")+1:])
		h.Run("cancel", jobs)
	}},
	{"failures", 1, func(h *lab.Host, n int) {
		sweep(h, n, "--gpus", "0", "--retries", "1000", "--", "false")
		time.Sleep(4 * time.Second)
	}},
}

// The longest that a command takes, and a hand-over on one GPU, while a user does
// something heavy: at its usual size, and at ten times it.
func BenchmarkHeavyUser(b *testing.B) {
	for _, use := range heavyUses {
		for _, n := range []int{use.size, 10 * use.size} {
			b.Run(fmt.Sprintf("%s/%d", use.name, n), func(b *testing.B) {
				for b.Loop() {
					measureOthers(b, func(h *lab.Host) { use.do(h, n) })
				}
			})
		}
	}
}

func measureOthers(b *testing.B, heavy func(*lab.Host)) {
	h := stampingHost(b, 8)
	watcher, log := []int{h.Watch().PID}, newStampLog(h)
	others := sweep(h, 900, append([]string{"--gpu-ids", "0", "--"}, log.job(100*time.Millisecond)...)...)
	log.await(2)

	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	slowest := make(chan time.Duration, 1)
	go func() { slowest <- slowestCommand(ctx, h) }()
	before := cpuTime(b, watcher)
	heavy(h)
	stop()
	reportFigure(b, (cpuTime(b, watcher) - before).Seconds(), "watcher-CPU-s")
	reportFigure(b, inMilliseconds(<-slowest), "max-command-ms")
	reportFigure(b, inMilliseconds(slices.Max(handOvers(b, log.await(log.count()+1)))), "max-hand-over-ms")
	h.Run("cancel", others)
	h.Run("stop")
}

func slowestCommand(ctx context.Context, h *lab.Host) (slowest time.Duration) {
	for ctx.Err() == nil {
		began := time.Now()
		if out, err := h.Command("status", "--json").CombinedOutput(); err != nil {
			h.T.Errorf("status: %v\n%s", err, out)
		}
		slowest = max(slowest, time.Since(began))
		time.Sleep(50 * time.Millisecond)
	}
	return slowest
}

// The time of `queue`, and the memory, with as many jobs waiting as may.
func BenchmarkFullQueue(b *testing.B) {
	h := newHost(b, 8)
	watcher := h.Watch().PID
	waitingSweep(h, 100_000)
	var times []time.Duration
	before := cpuTime(b, []int{watcher})
	for b.Loop() {
		began := time.Now()
		h.Run("queue")
		times = append(times, time.Since(began))
	}
	reportFigure(b, inMilliseconds(cpuTime(b, []int{watcher})-before)/float64(len(times)), "watcher-CPU-ms")
	reportDelays(b, times)
	reportMemory(b, ownProcesses(watcher))
}

// From a watcher's start to its first answer.
func BenchmarkRestart(b *testing.B) {
	for _, sweeps := range []int{2, 20} {
		b.Run(fmt.Sprintf("ended-jobs/%d", sweeps*10_000), func(b *testing.B) {
			h := newHost(b, 8)
			h.Watch()
			for range sweeps {
				h.Run("cancel", waitingSweep(h, 10_000))
			}
			measureRestarts(b, h)
		})
	}
	for _, days := range []int{3, 30} {
		b.Run(fmt.Sprintf("window-days/%d", days), func(b *testing.B) {
			h := newHost(b, 1)
			h.Configure("rules: [{name: long, when: 'avg_over(util, %dd) > 50', do: [launch]}]", days)
			h.Watch()
			writeHistory(b, h, h.Status(), time.Duration(days)*24*time.Hour)
			measureRestarts(b, h)
		})
	}
}

// writeHistory puts copies of a sample into the past.
func writeHistory(b *testing.B, h *lab.Host, s sampler.Snapshot, length time.Duration) {
	w, err := history.Open(paths.History(h.Path("state")), history.Options{})
	end := s.Time.Add(-2 * time.Hour) // the watcher has this hour's file
	for s.Time = end.Add(-length); err == nil && s.Time.Before(end); s.Time = s.Time.Add(10 * time.Second) {
		err = w.Sample(&s)
	}
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		b.Fatal(err)
	}
}

func measureRestarts(b *testing.B, h *lab.Host) {
	var times, cpu []time.Duration
	for b.Loop() {
		h.Run("stop")
		began := time.Now()
		watcher := h.Watch()
		times, cpu = append(times, time.Since(began)), append(cpu, cpuTime(b, []int{watcher.PID}))
	}
	reportDelays(b, times)
	reportFigure(b, inMilliseconds(quantile(cpu, 0.5)), "watcher-CPU-ms")
}
