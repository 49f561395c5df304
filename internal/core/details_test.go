package core_test

import (
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A bareWatcher is a core whose test plays the driver. Its commits succeed at once.
type bareWatcher struct {
	*core.State
	now time.Time
}

func newBareWatcher(t *testing.T, yaml string) *bareWatcher {
	t.Helper()
	cfg, err := config.Parse("/config.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	w := &bareWatcher{now: time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)}
	if w.State, err = core.New(w.now, core.Setup{Config: cfg, Cores: 2}, effect.Stored{}); err != nil {
		t.Fatal(err)
	}
	return w
}

// step returns a letter for each of these effects: F for a full sample, q for a quick
// one, and C for a claim.
func (w *bareWatcher) step(inputs ...core.Input) (letters string) {
	out := w.Step(w.now, inputs...)
	for _, e := range out.Effects {
		switch e := e.(type) {
		case effect.Sample:
			letters += map[bool]string{false: "F", true: "q"}[e.Quick]
		case effect.Claim:
			letters += "C"
		}
	}
	if out.Commit {
		letters += w.step(core.Committed{})
	}
	return letters
}

// sampled has one cool GPU with these processes.
func (w *bareWatcher) sampled(processes ...sampler.Process) core.Input {
	gpu := sampler.GPU{
		UUID: "GPU-0", Util: sampler.Known(0), Temp: sampler.Known(35), Processes: append([]sampler.Process{}, processes...),
		MemoryUsed: sampler.Known(0), MemoryFree: sampler.Known(80_000), MemoryTotal: sampler.Known(80_000),
	}
	return core.Sampled{Snapshot: &sampler.Snapshot{Time: w.now, GPUs: []sampler.GPU{gpu}}}
}

const seldom = "history: {every: 1m}\n"

func submit(when string) core.Input {
	r := model.SubmitRequest{Dir: "/", Commands: []model.Command{{Name: "train", Args: []model.Raw{"train"}}}}
	r.Need = model.Need{GPUs: 1, When: when}
	return core.Submit{Request: r}
}

// Each letter is the last sample of one second. The input comes in the fourth.
func TestDetailsAreReadWhenSomethingUsesThem(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		config string
		input  core.Input
		want   string
	}{
		"nothing does":        {seldom, nil, "FqqqqqqqqqFqq"},
		"the history":         {"history: {every: 4s}", nil, "FqqqFqqqFqqqF"},
		"a rule":              {seldom + "rules: [{when: temp < 60, do: [launch]}]", nil, "FFFFFFFFFFFFF"},
		"a rule that doesn't": {seldom + "rules: [{when: util < 10, do: [launch]}]", nil, "FqqqqqqqqqFqq"},
		"a hold that ends":    {seldom + "rules: [{when: util < 10, for: 5s, do: [launch]}]", nil, "FqqqqFqqqqqqq"},
		"a job":               {seldom, submit("power < 100"), "FqqFFFFFFFFFF"},
		"a job that doesn't":  {seldom, submit("util < 10"), "FqqqqqqqqqFqq"},
		"status":              {seldom, core.AwaitSample{}, "FqqFqqqqqqqqq"},
		"the dashboard":       {seldom, core.Viewed{}, "FqqFqqqqqqqqq"},
	} {
		w, got := newBareWatcher(t, test.config), ""
		for second := range len(test.want) {
			var inputs []core.Input
			if second == 3 && test.input != nil {
				inputs = append(inputs, test.input)
			}
			last := ""
			for next := w.step(inputs...); next != ""; next = w.step(w.sampled(sampler.Process{PID: 7})) {
				last = next
			}
			got, w.now = got+last, w.now.Add(time.Second)
		}
		if got != test.want {
			t.Errorf("%s: the samples are %s, want %s", name, got, test.want)
		}
	}
}

func TestAConditionThatComesDuringAQuickSampleWaitsForAFullOne(t *testing.T) {
	t.Parallel()
	for when, want := range map[string]string{"temp < 50": "F", "util < 50": "Cq"} {
		w := newBareWatcher(t, seldom+"rules: [{when: idle, do: [launch]}]")
		w.step()
		w.step(w.sampled())
		w.now = w.now.Add(time.Second)
		if got := w.step() + w.step(submit(when)); got != "q" {
			t.Fatalf("%s: the watcher did %q, want one quick sample", when, got)
		}
		if got := w.step(w.sampled()); got != want {
			t.Errorf("%s: after that sample it did %q, want %q", when, got, want)
		}
	}
}
