package load

import (
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestCPUIsMeasuredBetweenReads(t *testing.T) {
	var m Meter
	for _, step := range []struct {
		why, stat string
		want      sampler.Reading
	}{
		{"the first read", "cpu  100 0 100 800 0 0 0 0 0 0\ncpu0 1 2 3", sampler.Reading{}},
		{"iowait is idle, and guests count once", "cpu  120 0 105 850 25 0 0 0 20 0", sampler.Known(25)},
		{"too soon", "cpu  121 0 105 850 25 0 0 0 20 0", sampler.Known(25)},
		{"all busy", "cpu  170 0 105 850 25 0 0 0 20 0", sampler.Known(100)},
		{"unreadable", "", sampler.Reading{}},
	} {
		if m.advance(parseTicks([]byte(step.stat))); m.cpu != step.want {
			t.Errorf("%s: got %v, want %v", step.why, m.cpu, step.want)
		}
	}
}

func TestRAMLeavesOutTheCache(t *testing.T) {
	for meminfo, want := range map[string]sampler.Reading{
		"MemTotal:  1000 kB\nMemFree:  10 kB\nMemAvailable:  599 kB\n": sampler.Known(40.1),
		"MemTotal:  1000 kB\nMemFree:  10 kB\n":                        {},
		"":                                                             {},
	} {
		if got := parseRAM([]byte(meminfo)); got != want {
			t.Errorf("%q: got %v, want %v", meminfo, got, want)
		}
	}
}

func TestReadsThisHost(t *testing.T) {
	var m Meter
	testkit.Eventually(t, "both figures are known", func() bool {
		cpu, ram := m.Read()
		_, hasCPU := cpu.Get()
		_, hasRAM := ram.Get()
		return hasCPU && hasRAM
	})
}
