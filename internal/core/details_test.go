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

// samplesOf runs a watcher for 13 seconds, with one input in the fourth. It returns
// a letter for the last sample of each second: F for a full one, q for a quick one.
func samplesOf(t *testing.T, yaml string, input core.Input) string {
	t.Helper()
	cfg, err := config.Parse("/config.yaml", []byte(yaml))
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	state, err := core.New(now, core.Setup{Config: cfg, Cores: 2}, effect.Stored{})
	if err != nil {
		t.Fatal(err)
	}
	letters := make([]byte, 13)
	for second := range letters {
		var inputs []core.Input
		if second == 3 && input != nil {
			inputs = append(inputs, input)
		}
		for more := true; more; more = len(inputs) > 0 {
			out := state.Step(now, inputs...)
			if inputs = nil; out.Commit {
				inputs = append(inputs, core.Committed{})
			}
			for _, e := range out.Effects {
				if sample, ok := e.(effect.Sample); ok {
					letters[second] = map[bool]byte{false: 'F', true: 'q'}[sample.Quick]
					busy := sampler.GPU{UUID: "GPU-0", Util: sampler.Known(90), Temp: sampler.Known(70), Processes: []sampler.Process{{PID: 7}}}
					inputs = append(inputs, core.Sampled{Snapshot: &sampler.Snapshot{Time: now, GPUs: []sampler.GPU{busy}}})
				}
			}
		}
		now = now.Add(time.Second)
	}
	return string(letters)
}

func TestDetailsAreReadWhenSomethingUsesThem(t *testing.T) {
	t.Parallel()
	const seldom = "history: {every: 1m}\n"
	submit := func(when string) core.Input {
		r := model.SubmitRequest{Dir: "/", Commands: []model.Command{{Name: "train", Args: []model.Raw{"train"}}}}
		r.Need = model.Need{GPUs: 1, When: when}
		return core.Submit{Request: r}
	}
	for name, test := range map[string]struct {
		config string
		input  core.Input
		want   string
	}{
		"nothing does":        {seldom, nil, "FqqqqqqqqqFqq"},
		"the history":         {"history: {every: 4s}", nil, "FqqqFqqqFqqqF"},
		"a rule":              {seldom + "rules: [{when: temp < 60, do: [launch]}]", nil, "FFFFFFFFFFFFF"},
		"a rule that doesn't": {seldom + "rules: [{when: util < 10, do: [launch]}]", nil, "FqqqqqqqqqFqq"},
		"a job":               {seldom, submit("power < 100"), "FqqFFFFFFFFFF"},
		"a job that doesn't":  {seldom, submit("util < 10"), "FqqqqqqqqqFqq"},
		"status":              {seldom, core.AwaitSample{}, "FqqFqqqqqqqqq"},
		"the dashboard":       {seldom, core.Viewed{}, "FqqFqqqqqqqqq"},
	} {
		if got := samplesOf(t, test.config, test.input); got != test.want {
			t.Errorf("%s: the samples are %s, want %s", name, got, test.want)
		}
	}
}
