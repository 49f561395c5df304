// Package load measures how busy the host's processors and memory are.
package load

import (
	"bytes"
	"math"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Meter measures CPU use from one Read to the next. The zero Meter is ready for use.
type Meter struct {
	last ticks
	cpu  sampler.Reading
}

// ticks is the time of all processors together since boot.
type ticks struct{ busy, total float64 }

// minTicks is the least time that gives a percentage worth having.
const minTicks = 10

// Read returns the use of all processors and of memory, in percent. The first
// Read has no CPU figure, and one that comes too soon repeats the last.
func (m *Meter) Read() (cpu, ram sampler.Reading) {
	var buf [256]byte
	m.advance(parseTicks(head("/proc/stat", buf[:])))
	return m.cpu, parseRAM(head("/proc/meminfo", buf[:]))
}

func (m *Meter) advance(now ticks) {
	switch elapsed := now.total - m.last.total; {
	case m.last.total == 0 || elapsed < 0:
		m.last, m.cpu = now, sampler.Reading{}
	case elapsed >= minTicks:
		m.last, m.cpu = now, percent(now.busy-m.last.busy, elapsed)
	}
}

// head returns the start of a file, or nothing if it cannot be read.
func head(name string, buf []byte) []byte {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buf)
	return buf[:max(n, 0)]
}

func parseTicks(stat []byte) (t ticks) {
	// Guests come after steal, and are already counted as user time.
	const idle, iowait, steal = 4, 5, 8
	line, _, _ := bytes.Cut(stat, []byte("\n"))
	column := 0
	for field := range bytes.FieldsSeq(line) {
		if column > 0 && column <= steal {
			n, _ := strconv.ParseFloat(string(field), 64)
			t.total += n
			if column != idle && column != iowait {
				t.busy += n
			}
		}
		column++
	}
	return t
}

func parseRAM(meminfo []byte) sampler.Reading {
	size := func(key string) float64 {
		_, rest, _ := bytes.Cut(meminfo, []byte(key))
		number, _, _ := bytes.Cut(rest, []byte("kB"))
		n, err := strconv.ParseFloat(string(bytes.TrimSpace(number)), 64)
		if err != nil {
			return math.NaN()
		}
		return n
	}
	total := size("MemTotal:")
	return percent(total-size("MemAvailable:"), total)
}

func percent(part, whole float64) sampler.Reading {
	return sampler.Known(math.Round(1000*min(max(part/whole, 0), 1)) / 10)
}
