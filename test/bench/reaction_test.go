package bench

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// occupy shows the watcher an outsider on a GPU, who exits when the log is opened.
func occupy(h *lab.Host, gpu int) stampLog {
	log := newStampLog(h)
	log.shut()
	job := log.job(0)
	p := h.Start(h.Program(job[0], job[1:]...))
	h.Driver.AddProcess(gpu, driver.Process{PID: p.PID, Memory: 60000, Util: 95})
	h.Status()
	return log
}

// delay returns how long after a cause the job of this log started.
func delay(b *testing.B, cause time.Duration, job stampLog) time.Duration {
	d := job.await(1)[0].start - cause
	if d < 0 {
		b.Fatal("the job started while its GPU was taken")
	}
	return d
}

// An outsider's exit to the start of the job that waits for its GPU. A shell
// has the easier task of waiting for its own child.
func BenchmarkOutsiderToJob(b *testing.B) {
	shell := baseline{name: "shell"}
	b.Run("shell", func(b *testing.B) {
		h := stampingHost(b, 1)
		var delays []time.Duration
		for b.Loop() {
			log := newStampLog(h)
			log.shut()
			startShell(h, 1)(2, log.job(0))
			log.open()
			delays = append(delays, handOvers(b, log.await(2))...)
		}
		shell.report(b, delays)
	})
	b.Run("gpuwatch", func(b *testing.B) {
		h := stampingHost(b, 1)
		h.Configure("rules: [{name: start, when: idle, do: [launch]}]")
		add := startGpuwatch(h, 1)
		var delays []time.Duration
		for b.Loop() {
			outsider, job := occupy(h, 0), newStampLog(h)
			add(1, job.job(0))
			outsider.open()
			delays = append(delays, delay(b, outsider.await(1)[0].end, job))
		}
		shell.report(b, delays)
	})
}

// An outsider's exit to the arrival of the webhook, on 8 GPUs.
func BenchmarkOutsiderToWebhook(b *testing.B) {
	const gpus = 8
	type arrival struct {
		event.Event
		at time.Duration
	}
	arrivals := make(chan arrival, gpus)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		a := arrival{at: monotonic()}
		if err := json.NewDecoder(r.Body).Decode(&a.Event); err != nil {
			b.Errorf("the webhook's body: %v", err)
		}
		arrivals <- a
	}))
	defer server.Close()
	await := func(gpu int) time.Duration {
		select {
		case a := <-arrivals:
			if !slices.Contains(a.GPUs, gpu) {
				b.Fatalf("want news of GPU %d, got %+v", gpu, a.Event)
			}
			return a.at
		case <-time.After(testkit.Timeout):
			b.Fatalf("no webhook tells of GPU %d", gpu)
			return 0
		}
	}

	h := stampingHost(b, gpus)
	h.Configure(`
notifiers: {hook: {type: webhook, url: %q, format: json}}
rules: [{name: free, when: idle, do: [{notify: hook}]}]`, server.URL)
	h.Watch()
	await(0) // all are idle at first
	var delays []time.Duration
	// The GPUs take turns, because many events about one are joined into a digest.
	for gpu := 0; b.Loop(); gpu = (gpu + 1) % gpus {
		outsider := occupy(h, gpu)
		outsider.open()
		delays = append(delays, await(gpu)-outsider.await(1)[0].end)
	}
	reportDelays(b, delays)
}

// kill -9 of a lease's holder to the start of the next in line, which came by
// either of the commands that queue a program.
func BenchmarkKilledHolder(b *testing.B) {
	for _, command := range []string{"submit", "run"} {
		b.Run(command, func(b *testing.B) {
			h := stampingHost(b, 1)
			h.Watch()
			var delays []time.Duration
			for b.Loop() {
				holder, next := h.Start(h.Program("sleep", "3600")), newStampLog(h)
				h.Run("acquire", "--pid", strconv.Itoa(holder.PID))
				h.Start(h.Command(append([]string{command, "--"}, next.job(0)...)...))
				testkit.Eventually(b, "the next is in line", func() bool {
					return slices.ContainsFunc(lab.JSON[[]lab.Job](h, "queue", "--json"), func(j lab.Job) bool { return j.State == "queued" })
				})
				waitForQuiet()
				killed := monotonic()
				holder.Signal(syscall.SIGKILL)
				delays = append(delays, delay(b, killed, next))
			}
			reportDelays(b, delays)
		})
	}
}
