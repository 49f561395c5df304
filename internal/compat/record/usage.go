package record

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A usage is what gpustat shows of a process and a snapshot does not.
type usage struct {
	arguments     []string
	cpuPercent    float64
	residentBytes int64

	cpuTime time.Duration
	at      time.Time
}

// A usageMeter measures each process's CPU use from one record to the next.
type usageMeter struct {
	last map[proc.ID]usage
}

// firstInterval is how long a process is watched that has no earlier record, as in gpustat.
const firstInterval = 100 * time.Millisecond

// measure returns, by PID, the usage of the processes that can be seen.
func (m *usageMeter) measure(gpus []sampler.GPU) map[int]usage {
	before, pause := map[proc.ID]usage{}, time.Duration(0)
	for _, gpu := range gpus {
		for _, p := range gpu.Processes {
			id := proc.Local(p.PID, p.StartTicks)
			if last, ok := m.last[id]; ok {
				before[id] = last
			} else if first, ok := readUsage(id); ok {
				before[id], pause = first, firstInterval
			}
		}
	}
	time.Sleep(pause)
	m.last = map[proc.ID]usage{}
	byPID := map[int]usage{}
	for id, then := range before {
		if now, ok := readUsage(id); ok {
			now.cpuPercent = math.Round(1000*float64(now.cpuTime-then.cpuTime)/float64(max(now.at.Sub(then.at), 1))) / 10
			m.last[id], byPID[id.PID] = now, now
		}
	}
	return byPID
}

// readUsage fails if the PID is not that process's any more.
func readUsage(id proc.ID) (usage, bool) {
	// Positions in /proc/PID/stat, counted from the field after the name.
	const userTicks, systemTicks, startTicks = 11, 12, 19
	const tick = 10 * time.Millisecond
	read := func(name string) string {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", id.PID, name))
		return string(data)
	}
	cmdline, statm, stat := read("cmdline"), read("statm"), read("stat")
	stat = stat[strings.LastIndexByte(stat, ')')+1:]
	if id.Start == 0 || uint64(column(stat, startTicks)) != id.Start {
		return usage{}, false
	}
	u := usage{
		residentBytes: column(statm, 1) * int64(os.Getpagesize()),
		cpuTime:       time.Duration(column(stat, userTicks)+column(stat, systemTicks)) * tick,
		at:            time.Now(),
	}
	if cmdline != "" {
		u.arguments = strings.Split(strings.TrimSuffix(cmdline, "\x00"), "\x00")
	}
	return u, true
}

// column returns a line's i-th number, or 0.
func column(line string, i int) (n int64) {
	if fields := strings.Fields(line); i < len(fields) {
		n, _ = strconv.ParseInt(fields[i], 10, 64)
	}
	return n
}
