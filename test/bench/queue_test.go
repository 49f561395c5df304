package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// shortJob outlasts a queue's work on its launch, as real jobs do.
const shortJob = 20 * time.Millisecond

// One job's end to the next one's start, on one GPU.
func BenchmarkHandOver(b *testing.B) {
	const jobs = 16
	shell := baseline{name: "shell"}
	eachQueue(b, 1, func(b *testing.B, h *lab.Host, add enqueue) {
		var gaps []time.Duration
		for b.Loop() {
			log := newStampLog(h)
			log.shut()
			add(jobs, log.job(shortJob))
			log.open()
			gaps = append(gaps, handOvers(b, log.await(jobs))...)
		}
		shell.report(b, gaps)
	})
}

// The same with a long sweep waiting, and the memory that it takes.
func BenchmarkLongQueue(b *testing.B) {
	shorter := baseline{name: "1000"}
	for _, waiting := range []int{1000, 10000} {
		b.Run(fmt.Sprint(waiting), func(b *testing.B) {
			const batch = 16
			h := stampingHost(b, 1)
			add, log := startGpuwatch(h, 1), newStampLog(h)
			log.shut()
			add(waiting, log.job(shortJob))
			log.open()
			var gaps []time.Duration
			for ran := batch; b.Loop(); ran += batch {
				gaps = append(gaps, handOvers(b, log.await(ran)[ran-batch:])...)
			}
			shorter.report(b, gaps)
			reportMemory(b, ownProcesses(h.Watcher().PID))
		})
	}
}

// Jobs that do nothing, through a full queue on 8 GPUs.
func BenchmarkEmptyJobs(b *testing.B) {
	const slots, jobs = 8, 200
	eachQueue(b, slots, func(b *testing.B, h *lab.Host, add enqueue) {
		var rates []float64
		for b.Loop() {
			log := newStampLog(h)
			log.shut()
			add(jobs, log.job(0))
			log.open()
			stamps := log.await(jobs)
			// The first job of each slot was started before the clock.
			rates = append(rates, (jobs-slots)/(stamps[jobs-1].end-stamps[0].start).Seconds())
		}
		reportFigure(b, quantile(rates, 0.5), "jobs/s")
	})
}

// Twelve one-second jobs on 4 GPUs, from the submit to the last one's end.
func BenchmarkSweep(b *testing.B) {
	const slots, jobs = 4, 12
	eachQueue(b, slots, func(b *testing.B, h *lab.Host, add enqueue) {
		var lengths []time.Duration
		for b.Loop() {
			log, began := newStampLog(h), monotonic()
			add(jobs, log.job(time.Second))
			lengths = append(lengths, log.await(jobs)[jobs-1].end-began)
		}
		reportFigure(b, quantile(lengths, 0.5).Seconds(), "median-s")
	})
}
