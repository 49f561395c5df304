package terminal

import (
	"fmt"
	"math"
	"strings"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// unknown stands for a reading that is unavailable, and absent for something
// that does not apply.
const (
	unknown = "?"
	absent  = "-"
)

// number formats a reading.
func number(format string, r sampler.Reading) string {
	if v, ok := r.Get(); ok {
		return fmt.Sprintf(format, v)
	}
	return unknown
}

// scaled multiplies a reading.
func scaled(r sampler.Reading, factor float64) sampler.Reading {
	if v, ok := r.Get(); ok {
		return sampler.Known(v * factor)
	}
	return r
}

// percentOf returns part as a percentage of whole.
func percentOf(part, whole sampler.Reading) sampler.Reading {
	total, _ := whole.Get()
	return scaled(part, 100/total) // not finite, and so unknown, if whole is
}

// level is Good below warn, and Bad from bad.
func level(r sampler.Reading, warn, bad float64) Tone {
	switch v, ok := r.Get(); {
	case !ok:
		return Faint
	case v >= bad:
		return Bad
	case v >= warn:
		return Warn
	}
	return Good
}

// gauge is a bar with a label after it. An unknown reading is dots, so that it
// cannot be taken for an empty bar.
func gauge(percent sampler.Reading, width int, label string) Cell {
	bar := strings.Repeat("·", width)
	if v, ok := percent.Get(); ok {
		full := int(math.Round(min(max(v, 0), 100) / 100 * float64(width)))
		if v >= 1 {
			full = max(full, min(1, width))
		}
		bar = strings.Repeat("█", full) + strings.Repeat("░", width-full)
	}
	return level(percent, 10, 75).Cell(strings.TrimPrefix(bar+" "+label, " "))
}

func percentGauge(percent sampler.Reading, width int) Cell {
	return gauge(percent, width, fmt.Sprintf("%4s", number("%.0f%%", percent)))
}

func memoryLabel(gpu *sampler.GPU) string {
	gib := func(r sampler.Reading) string { return number("%.1f", scaled(r, 1.0/1024)) }
	return ratio(gib(gpu.MemoryUsed), gib(gpu.MemoryTotal), " GiB")
}

func powerLabel(gpu *sampler.GPU) string {
	return ratio(number("%.0f", gpu.Power), number("%.0f", gpu.PowerLimit), "W")
}

func ratio(part, whole, unit string) string {
	switch {
	case whole != unknown:
		return part + "/" + whole + unit
	case part != unknown:
		return part + unit
	}
	return unknown
}
