package replay

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/compat/logs"
	"github.com/gpuwatch/gpuwatch/internal/compat/record"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const daySpacing = 10 * time.Minute

// A knownDay is a Source: alice trains until 08:00 and sits idle until 12:00,
// and bob has the GPU at half load from 18:00.
type knownDay struct{ samples int }

func (*knownDay) Close() error { return nil }

func (d *knownDay) Sample(context.Context) (*sampler.Snapshot, error) {
	elapsed := time.Duration(d.samples) * daySpacing
	d.samples++
	var user sampler.Text
	util, memory, power := 0.0, 0.0, 50.0
	switch hour := elapsed.Hours(); {
	case hour < 8:
		user, util, memory, power = "alice", 100, 8192, 300
	case hour < 12:
		user, memory = "alice", 8192
	case hour >= 18:
		user, util, memory, power = "bob", 50, 4096, 200
	}
	g := sampler.GPU{
		UUID: "GPU-a", Util: sampler.Known(util), Power: sampler.Known(power), Processes: []sampler.Process{},
		MemoryUsed: sampler.Known(memory), MemoryFree: sampler.Known(15872 - memory), MemoryTotal: sampler.Known(16384),
	}
	if user != "" {
		g.Processes = append(g.Processes, sampler.Process{PID: 1 << 30, User: user, Command: "python", Kind: sampler.Compute, Memory: g.MemoryUsed})
	}
	return &sampler.Snapshot{Time: start.Add(elapsed), Host: "a", GPUs: []sampler.GPU{g}}, nil
}

func recordDay(t *testing.T, format record.Format) []byte {
	var log bytes.Buffer
	if format == "nvidia-smi" {
		log.WriteString("timestamp, utilization.gpu [%], memory.used [MiB], power.draw [W]\n")
		for day := new(knownDay); day.samples < int(24*time.Hour/daySpacing); {
			s, _ := day.Sample(t.Context())
			util, _ := s.GPUs[0].Util.Get()
			memory, _ := s.GPUs[0].MemoryUsed.Get()
			power, _ := s.GPUs[0].Power.Get()
			fmt.Fprintf(&log, "%s, %.0f %%, %.0f MiB, %.2f W\n", s.Time.Format("2006/01/02 15:04:05.000"), util, memory, power)
		}
		return log.Bytes()
	}
	synctest.Test(t, func(t *testing.T) {
		if err := record.Run(t.Context(), new(knownDay), record.Options{Print: &log, Format: format, Every: daySpacing, Duration: 24*time.Hour - time.Second}); err != nil {
			t.Fatal(err)
		}
	})
	return log.Bytes()
}

func TestAKnownDayIsTheSameInEveryFormat(t *testing.T) {
	const (
		quiet = "08:30 a quiet rule.fired [0]|18:00 a quiet rule.resolved [0]"
		free  = "12:00 a free rule.fired [0]|18:00 a free rule.resolved [0]"
		empty = "13:00 a empty rule.fired [0]|18:00 a empty rule.resolved [0]"
	)
	list := []rules.Rule{
		{Name: "quiet", When: "util < 10", For: 30 * time.Minute},
		{Name: "free", When: "idle"},
		{Name: "empty", When: "memory_used < 1000", For: time.Hour},
	}
	for format, want := range map[record.Format]struct {
		timelines [3]string
		sums      string
	}{
		record.Native:    {[3]string{quiet, free, empty}, "alice,12,8,4,2.6 bob,6,3,0,1.2 2026-03-02,18,11,4,4.1"},
		record.Gpustat:   {[3]string{quiet, free, empty}, "alice,12,8,4,2.6 bob,6,3,0,1.2 2026-03-02,18,11,4,4.1"},
		record.GPUStatus: {[3]string{"", free, empty}, "alice,12,,,2.6 bob,6,,,1.2 2026-03-02,18,,,4.1"},
		"nvidia-smi":     {[3]string{quiet, "", empty}, "(unknown),,11,,4.1 2026-03-02,,11,,4.1"},
	} {
		t.Run(string(format), func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "log")
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			must(os.WriteFile(path, recordDay(t, format), 0o600))
			open := func() *logs.Set {
				set, err := logs.Open([]string{path}, logs.Options{})
				must(err)
				t.Cleanup(set.Close)
				return set
			}
			for i := range list {
				var events []string
				r := Replay{Rules: list[i : i+1], Host: "a", Emit: timeline(&events)}
				must(r.Log(open().Samples()))
				expect(t, []string{strings.Join(events, "|")}, want.timelines[i])
			}
			sums, err := report.Sum(open().Samples(), report.Query{})
			must(err)
			var rows []string
			for _, by := range []report.Grouping{report.ByUser, report.ByDay} {
				var csv strings.Builder
				must(sums.WriteCSV(&csv, by))
				rows = append(rows, strings.Fields(csv.String())[1:]...)
			}
			expect(t, rows, strings.Fields(want.sums)...)
		})
	}
}
