package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestPromise1OneHolderAmongThreeWatchers(t *testing.T) {
	t.Parallel()
	t.Run("Redis alone", func(t *testing.T) {
		t.Parallel()
		hosts := threeRivals(t, fmt.Sprintf("store: {redis: %q}", redisserver.Start(t).URL()))
		for _, h := range hosts {
			h.Env = append(h.Env, "GPUWATCH_LOCK_DIR="+h.Path("locks"))
		}
		contendForTwoGPUs(t, hosts, func() {})
	})
	t.Run("the locks alone", func(t *testing.T) {
		t.Parallel()
		hosts := threeRivals(t, "")
		contendForTwoGPUs(t, hosts, func() {})

		// Watchers also see each other's locks, so only in a close race does the
		// kernel have to refuse one. A bare flock cannot be seen.
		for _, path := range lockFiles(hosts[0]) {
			testkit.Eventually(t, "the last job has let go", func() bool {
				file := tryFlock(path)
				if file != nil {
					t.Cleanup(func() { unflock(file) })
				}
				return file != nil
			})
		}
		hosts[0].Refused(1, "held by someone else", "acquire", "--no-wait")
	})
	t.Run("both while Redis is flushed", func(t *testing.T) {
		t.Parallel()
		redis := redisserver.Start(t)
		contendForTwoGPUs(t, threeRivals(t, fmt.Sprintf("store: {redis: %q}", redis.URL())), func() { redis.Do("FLUSHALL") })
	})
}

func threeRivals(t *testing.T, store string) []*lab.Host {
	first := lab.New(t, 2)
	hosts := []*lab.Host{first, first.Neighbour(), first.Neighbour()}
	for _, h := range hosts {
		h.Configure("host: gpu01\nsampler: {interval: 200ms}\nrules: [%s]\n%s", offerIdle, store)
	}
	return hosts
}

// contendForTwoGPUs gives each watcher jobs that note their start and end in one
// file. The driver never lists them, so only the guards keep them apart. disturb
// is called as the first half of them come and go.
func contendForTwoGPUs(t *testing.T, hosts []*lab.Host, disturb func()) {
	const singles, lines = 3, 3 * 2 * (3 + 1)
	first := hosts[0]
	script := fmt.Sprintf(`echo "start $CUDA_VISIBLE_DEVICES" >>%s; sleep 0.1; echo "end $CUDA_VISIBLE_DEVICES" >>%[1]s`, first.Path("record"))
	gate := startSleeper(first, "gate").on(0).on(1)
	for _, h := range hosts {
		h.Watch()
		h.Submit("--array", fmt.Sprint("1-", singles), "--", "sh", "-c", script)
		h.Submit("--gpus", "2", "--", "sh", "-c", script)
	}
	gate.Kill() // wakes all three at once

	seen := 0
	testkit.Eventually(t, "all jobs have run", func() bool {
		n := strings.Count(first.Read("record"), "\n")
		if n > seen && seen < lines/2 {
			disturb()
		}
		seen = n
		return n >= lines
	})
	record, busy := first.Read("record"), map[string]bool{}
	for line := range strings.Lines(record) {
		verb, gpus, _ := strings.Cut(strings.TrimSpace(line), " ")
		for gpu := range strings.SplitSeq(gpus, ",") {
			if verb == "start" && busy[gpu] {
				t.Fatalf("GPU %s had two holders:\n%s", gpu, record)
			}
			busy[gpu] = verb == "start"
		}
	}
	if len(busy) != 2 || strings.Count(record, "start") != lines/2 {
		t.Errorf("each job should have run once, on GPUs 0 and 1:\n%s", record)
	}
}
