package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	// SampleTimeout is how long a driver that is open may take over a sample.
	SampleTimeout = 10 * time.Second
	// OpenTimeout is how long a sample may take that must first open the driver,
	// which wakes every card.
	OpenTimeout = time.Minute + SampleTimeout

	// slowSample is the time from which a driver is called slow.
	slowSample = 2 * time.Second
)

// A Pace is how long the driver has taken over its last samples. It decides
// how old a snapshot may be. The zero Pace has seen none.
type Pace struct {
	took [8]time.Duration // newest first
	slow bool
}

// Add takes a snapshot's Took. It returns a warning when the driver is first
// found to be slow, and else nothing.
func (p *Pace) Add(took time.Duration) (warning string) {
	copy(p.took[1:], p.took[:])
	p.took[0] = took
	if !p.slow {
		warning = SlowDriver(p.usual())
		p.slow = warning != ""
	}
	return warning
}

// Reset forgets the samples before a failure.
func (p *Pace) Reset() { clear(p.took[:]) }

// usual leaves out the slowest sample: one that hung must not make itself fresh.
func (p *Pace) usual() time.Duration {
	sorted := p.took
	slices.Sort(sorted[:])
	return sorted[len(sorted)-2]
}

// Spacing is the time between samples that the driver allows at this interval.
func (p *Pace) Spacing(interval time.Duration) time.Duration {
	return max(interval, min(p.usual(), SampleTimeout))
}

// MaxAge is the time from its start for which a sample may be acted on.
func (p *Pace) MaxAge(interval time.Duration) time.Duration {
	return 3 * max(p.Spacing(interval), time.Second)
}

// Timeout is how long the next sample may take, if the driver is open.
func (p *Pace) Timeout() time.Duration {
	return min(max(SampleTimeout, 3*p.took[0], 3*p.usual()), OpenTimeout)
}

// SlowDriver says that a sample that took this long was slow, and how to cure
// that. It is empty if the sample was not.
func SlowDriver(took time.Duration) string {
	if took < slowSample {
		return ""
	}
	return fmt.Sprintf("the NVIDIA driver is slow: it took %s to read the GPUs; turn on persistence mode with `sudo nvidia-smi -pm 1`",
		units.FormatDuration(took.Round(time.Second)))
}

// NamesDetails reports whether a condition may read what a quick sample repeats. A false
// alarm, as from "temp" in a quoted name, costs only calls to the driver.
func NamesDetails(condition string) bool {
	details := []string{"temp", "power", "fan", "throttled", "cpu", "ram"}
	return slices.ContainsFunc(details, func(field string) bool { return strings.Contains(condition, field) })
}
