package replay

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

var start = time.Date(2026, time.March, 2, 0, 0, 0, 0, time.Local)

func sample(minute int, host string, util float64, pids ...int) history.Record {
	g := sampler.GPU{Util: sampler.Known(util), Processes: []sampler.Process{}}
	for _, pid := range pids {
		g.Processes = append(g.Processes, sampler.Process{PID: pid, Kind: sampler.Compute})
	}
	return history.Record{Sample: &sampler.Snapshot{
		Time: start.Add(time.Duration(minute) * time.Minute), Host: host, Spacing: time.Minute, GPUs: []sampler.GPU{g},
	}}
}

func happened(minute int, what event.Type) history.Record {
	return history.Record{Event: &event.Event{Type: what, Time: start.Add(time.Duration(minute) * time.Minute), Host: "a"}}
}

func timeline(lines *[]string) func(event.Event) error {
	return func(e event.Event) error {
		*lines = append(*lines, fmt.Sprint(e.Time.Local().Format("15:04 "), e.Host, " ", e.Rule, " ", e.Type, " ", e.GPUs))
		return nil
	}
}

// play returns the timeline and the summary. An empty record stands for a bad line.
func play(t *testing.T, list []rules.Rule, records ...history.Record) (events, summary []string) {
	r := Replay{Rules: list, Emit: timeline(&events)}
	err := r.History(func(yield func(history.Record, error) bool) {
		for _, record := range records {
			var err error
			if record == (history.Record{}) {
				err = errors.New("file:7: not valid JSON")
			}
			if !yield(record, err) {
				return
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return events, r.Summary()
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHostsAreApartAndAGapRestartsAHold(t *testing.T) {
	events, summary := play(t, []rules.Rule{
		{Name: "quiet", When: "util < 10", For: time.Minute},
		{Name: "hot", When: "temp > 80"},
		{Name: "full", When: "util > 99"},
	},
		sample(0, "a", 0), sample(0, "b", 0), sample(1, "a", 0), history.Record{}, sample(2, "a", 50), sample(9, "b", 0), sample(10, "b", 0))
	expect(t, events, "00:01 a quiet rule.fired [0]", "00:02 a quiet rule.resolved [0]", "00:10 b quiet rule.fired [0]")
	expect(t, summary,
		"file:7: not valid JSON",
		"skipped 1 bad line",
		"replayed 6 samples from 2026-03-02 00:00:00 to 2026-03-02 00:10:00",
		"the samples have no memory_used, power, temp; a condition that depends on those is unknown, and does not fire",
		"rule quiet: fired 2 times",
		"rule hot: the log cannot answer it: unknown the whole time, because the samples have no temp",
		"rule full: never fired")
}

func TestRulesOnEvents(t *testing.T) {
	list := []rules.Rule{
		{Name: "failures", On: []event.Type{event.JobFailed}, Cooldown: 5 * time.Minute},
		{Name: "echo", On: []event.Type{event.RuleFired}},
	}
	events, _ := play(t, list, happened(0, event.RuleFired), happened(1, event.JobFailed), happened(2, event.JobFailed), sample(6, "a", 0))
	expect(t, events, "00:01 a failures rule.fired []", "00:01 a echo rule.fired []", "00:06 a failures rule.fired []", "00:06 a echo rule.fired []")

	if _, summary := play(t, list[:1], sample(0, "a", 0)); !strings.Contains(summary[len(summary)-1], "cannot answer it: it reacts to events") {
		t.Error(summary)
	}
}

func TestAnExitCutsABackoffShort(t *testing.T) {
	events, _ := play(t, []rules.Rule{{Name: "free", When: "processes == 0", Backoff: []time.Duration{time.Hour}}},
		sample(0, "a", 90, 7), sample(1, "a", 90, 7), sample(2, "a", 0))
	expect(t, events, "00:02 a free rule.fired [0]")
}
