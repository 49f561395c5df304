package rules_test

import (
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// The core's golden file has the news of free GPUs and idle programs. These are the
// rules that must not be taken for them.
func TestNewsSaysOnlyWhatTheRuleLooksAt(t *testing.T) {
	known := sampler.Known
	train := sampler.Process{PID: 7, StartTicks: 1, User: "alice", Command: "train", Kind: sampler.Compute, Memory: known(1024), Util: known(12)}
	snapshot := &sampler.Snapshot{Time: time.Date(2027, 1, 11, 12, 0, 0, 0, time.UTC), GPUs: []sampler.GPU{
		{Index: 0, UUID: "a", Util: known(0), Temp: known(91), MemoryUsed: known(0), MemoryFree: known(8192), MemoryTotal: known(8192), Processes: []sampler.Process{}},
		{Index: 1, UUID: "b", Util: known(12), MemoryUsed: known(1024), MemoryFree: known(7168), MemoryTotal: known(8192), Processes: []sampler.Process{train}},
	}}
	for _, c := range []struct {
		each       rules.Subject
		when, want string
	}{
		{rules.GPU, "temp > 85", "the temperature is 91°C on GPU 0"},
		{rules.GPU, "idle", "GPU 0 is free (8 GiB)"},
		{rules.GPU, "memory_free > 4GiB", "GPUs 0 and 1 have 7 GiB or more free each"},
		{rules.GPU, "util < 20 and processes > 0", "GPU 1 is taken, but does almost no work"},
		{rules.Process, "util < 20", "your program train is hardly using GPU 1"},
		{rules.Process, "util < 90", "your program train on GPU 1 matches the rule r"},
		{rules.Process, "util < 20 or pid == 7", "your program train on GPU 1 matches the rule r"},
	} {
		engine, err := rules.NewEngine([]rules.Rule{{Name: "r", Each: c.each, When: c.when}})
		if err != nil {
			t.Fatal(err)
		}
		changes := engine.Step(snapshot)
		if len(changes) != 1 {
			t.Fatalf("%s made %d changes", c.when, len(changes))
		}
		if got := changes[0].News("alice").Headline; got != c.want {
			t.Errorf("%s: got %q, want %q", c.when, got, c.want)
		}
	}
}
