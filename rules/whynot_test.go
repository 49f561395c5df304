package rules_test

import (
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestWhyNot(t *testing.T) {
	const polite = "idle and since_outsider > 1m"
	type G = *sampler.GPU
	asIs := func(G) {}
	left := func(g G) { g.LastOutsider = start.Add(-18 * time.Second) }
	leaked := func(g G) { g.MemoryUsed = sampler.Known(10138) }
	const (
		leak     = "9.9 GiB is in use with no process; if that is normal here, raise sampler.idle_memory (the limit is 200 MiB)"
		outsider = "it was used outside the queue 18s ago, and rule a needs since_outsider > 1m"
	)
	for _, c := range []struct {
		rules  []rules.Rule
		change func(G)
		why    string
		wait   time.Duration
	}{
		{[]rules.Rule{{When: polite}}, asIs, "", 0},
		{[]rules.Rule{{When: polite}}, leaked, leak, 0},
		{[]rules.Rule{{When: polite}}, left, outsider, 42 * time.Second},
		{[]rules.Rule{{When: polite, For: time.Minute}}, left, outsider, 102 * time.Second},
		{[]rules.Rule{{When: polite}}, func(g G) { left(g); leaked(g) }, leak + "; " + outsider, 0},
		{[]rules.Rule{{When: "idle"}}, func(g G) { g.MemoryUsed, g.NoMemory, g.Util = sampler.Reading{}, true, sampler.Known(100) },
			"it is 100% busy with no process listed; one may run outside this container", 0},
		{[]rules.Rule{{When: "idle"}}, func(g G) {
			g.MemoryUsed, g.Processes = sampler.Known(700), []sampler.Process{{Kind: sampler.Graphics}}
		}, "700 MiB is in use and the driver does not say by whom; if that is normal here, raise sampler.idle_memory (the limit is 200 MiB)", 0},
		{[]rules.Rule{{When: "idle", For: time.Minute}}, asIs, "rule a matches, and waits: has been true for 0s of 1m", time.Minute},
		{[]rules.Rule{{When: "idle", MinGPUs: 2}}, asIs, "rule a waits until 2 GPUs match at once", 0},
		{[]rules.Rule{{When: "index == 1", MaxTries: 1}}, asIs, "rule a gave up after 1 check, until the rule is edited", 0},
		{[]rules.Rule{{When: "(idle or index == 5) and index > 0"}}, asIs, "rule a needs index > 0, but index is 0", 0},
		{[]rules.Rule{{When: "not (index == 0 or index == 1)"}}, asIs, "rule a needs not (index == 0), but index is 0", 0},
		{[]rules.Rule{{When: "fan < 50"}}, func(g G) { g.Fan = sampler.Reading{} }, "rule a needs fan < 50, but fan is unknown: the card reports no fan", 0},
		{[]rules.Rule{{When: "idle"}, {When: "idle"}}, leaked, leak, 0},
		{[]rules.Rule{{When: polite}, {When: "index == 1"}}, left, outsider, 42 * time.Second},
		{[]rules.Rule{{When: "index == 1"}, {When: "idle"}}, asIs, "", 0},
	} {
		names := []string{"a", "b"}[:len(c.rules)]
		for i, name := range names {
			c.rules[i].Name = name
		}
		s := &sampler.Snapshot{Time: start, GPUs: []sampler.GPU{freeGPU(0)}}
		c.change(&s.GPUs[0])
		engine := must(rules.NewEngine(c.rules))
		engine.Step(s)
		if why, wait := engine.WhyNot(names, 0); why != c.why || wait.Round(time.Second) != c.wait {
			t.Errorf("%s: got %q in %v, want %q in %v", c.rules[0].When, why, wait, c.why, c.wait)
		}
	}
}

func TestNeedsProcesses(t *testing.T) {
	for source, want := range map[string]bool{
		"idle": true, "idle and util < 5": true, "not (outsiders > 0 or util > 5)": true, "max_over(processes, 1m) == 0": true,
		"util < 5": false, "idle or util < 5": false, "not (outsiders > 0 and util > 5)": false, "not known(processes)": false,
	} {
		if got := must(rules.Compile(source, rules.GPU)).NeedsProcesses(); got != want {
			t.Errorf("%s: got %v", source, got)
		}
	}
}
