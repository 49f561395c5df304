package chaos

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

var samples = flag.Int64("samples", 4000, "how many samples the soak takes")

// In the soak a millisecond stands for a second.
const (
	soakInterval = time.Millisecond
	soakConfig   = `
notifiers: {hook: {type: webhook, url: %q}}
rules:
  - {name: start, when: idle, do: [launch]}
  - {name: quiet, when: 'avg_over(util, 300ms) < 10', for: 120ms, cooldown: 600ms}
  - {name: hoarder, each: process, when: 'max_over(gpu.util, 100ms) < 5', do: [reap]}
  - {name: idle-lease, each: lease, when: 'min_over(util, 1s) < 5'}
  - {name: ended, on: [job.succeeded], do: [{notify: hook}]}
`
	samplesPerJob = 250
)

// soakSample has GPU 0 free. The others have ever new processes, which work and then idle.
func soakSample(start time.Time, n int64) *sampler.Snapshot {
	s := &sampler.Snapshot{Time: start.Add(time.Duration(n) * soakInterval), GPUs: []sampler.GPU{card(0, 0)}}
	for index := 1; index < gpus; index++ {
		life := int64(1000 + 100*index)
		gpu := card(index, 0)
		if n%life < life/2 {
			gpu.Util = sampler.Known(float64(50 + n%50))
		}
		gpu.Processes = []sampler.Process{{
			PID: driver.UnresolvablePID + int(n/life)*gpus + index, User: "alice", Command: "python", Kind: sampler.Compute, Memory: sampler.Known(1000),
		}}
		s.GPUs = append(s.GPUs, gpu)
	}
	return s
}

type footprint struct{ heapKiB, goroutines, descriptors int }

func measure() footprint {
	runtime.GC()
	runtime.GC() // the first only ages what pools hold
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return footprint{int(memory.HeapAlloc >> 10), runtime.NumGoroutine(), len(openFiles(os.Getpid()))}
}

// within allows for the latest 4096 events, a file that is being compressed, and a
// supervisor or a connection that comes and goes.
func (f footprint) within(base footprint) bool {
	return f.heapKiB <= base.heapKiB+2048 && f.goroutines <= base.goroutines+4 && f.descriptors <= base.descriptors+4
}

func TestASoakLeavesMemoryGoroutinesAndDescriptorsFlat(t *testing.T) {
	var taken, notified, fired atomic.Int64
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { notified.Add(1) }))
	defer hook.Close()
	cfg := parse(t, fmt.Sprintf(soakConfig, hook.URL))
	// These are below what a config may ask for.
	cfg.Sampler.Interval, cfg.History.Every, cfg.History.MaxSize, cfg.Queue.Keep = soakInterval, 10*soakInterval, 4, time.Second
	start := time.Now()
	client, _ := embed(t, t.TempDir(), cfg, func() *sampler.Snapshot { return soakSample(start, taken.Add(1)) }, func(e event.Event) {
		if e.Type == event.RuleFired && e.Rule == "hoarder" {
			fired.Add(1)
		}
	})

	const legs = 10
	var jobs int64
	var base footprint
	job := model.SubmitRequest{Terms: model.Terms{Need: model.Need{GPUs: 1}}, Commands: []model.Command{{Name: "true", Args: []model.Raw{"true"}}}, Dir: "/"}
	for leg := int64(1); leg <= legs; leg++ {
		for taken.Load() < *samples*leg/legs {
			_, err := api.Snapshot.Call(t.Context(), client, api.None{})
			if err == nil && jobs*samplesPerJob < taken.Load() {
				_, err = api.Submit.Call(t.Context(), client, job)
				jobs++
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		testkit.Eventually(t, "every job has been told of", func() bool { return notified.Load() >= jobs })
		now := measure()
		if leg <= 2 {
			base = now
		}
		waitUntil(func() bool { now = measure(); return now.within(base) })
		t.Logf("%8d samples, %5d jobs: %+v", taken.Load(), jobs, now)
		if !now.within(base) {
			t.Fatalf("it has grown from %+v", base)
		}
	}
	if fired.Load() == 0 {
		t.Error("the rule on processes never fired")
	}
}
