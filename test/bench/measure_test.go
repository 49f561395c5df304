package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// quantile returns the value below which this share of them lies.
func quantile[T cmp.Ordered](values []T, share float64) T {
	return slices.Sorted(slices.Values(values))[int(share*float64(len(values)))]
}

func inMilliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// reportFigure also drops ns/op, which would count the setup.
func reportFigure(b *testing.B, value float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
}

// reportDelays reports the median, which it returns, and the ninth decile.
func reportDelays(b *testing.B, delays []time.Duration) time.Duration {
	median := quantile(delays, 0.5)
	reportFigure(b, inMilliseconds(median), "median-ms")
	reportFigure(b, inMilliseconds(quantile(delays, 0.9)), "p90-ms")
	return median
}

// A baseline is the median of one benchmark, with which the others of its group are compared.
type baseline struct {
	name   string
	median time.Duration
}

// report adds the ratio to reportDelays, if the baseline's own benchmark has run.
func (y *baseline) report(b *testing.B, delays []time.Duration) {
	switch median := reportDelays(b, delays); {
	case strings.HasSuffix(b.Name(), "/"+y.name):
		y.median = median
	case y.median > 0:
		reportFigure(b, float64(median)/float64(y.median), "x-"+y.name)
	}
}

// ownProcesses returns a process and those of its descendants that run the same
// program: a watcher with its reader and supervisors, but not their jobs.
func ownProcesses(root int) (pids []int) {
	program := func(pid int) string {
		path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		return path
	}
	for p := range proc.All() {
		for ancestor := range proc.Lineage(p.PID) {
			if ancestor.PID == root && program(p.PID) == program(root) {
				pids = append(pids, p.PID)
			}
		}
	}
	return pids
}

// cpuTime returns what the scheduler has counted, in nanoseconds, for all the
// threads that these processes have had.
func cpuTime(b *testing.B, pids []int) (sum time.Duration) {
	for _, pid := range pids {
		clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
		var t unix.Timespec
		if err := unix.ClockGettime(clock, &t); err != nil {
			b.Fatalf("reading the CPU time of process %d: %v", pid, err)
		}
		sum += time.Duration(t.Nano())
	}
	return sum
}

// reportMemory reports the PSS, in which a page that processes share counts once.
func reportMemory(b *testing.B, pids []int) {
	var sum float64
	for _, pid := range pids {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		var kib float64
		if err == nil {
			_, rest, _ := strings.Cut(string(rollup), "\nPss:")
			_, err = fmt.Sscan(rest, &kib)
		}
		if err != nil {
			b.Fatalf("reading the memory of process %d: %v", pid, err)
		}
		sum += kib
	}
	reportFigure(b, sum/1024, "PSS-MiB")
}
