package rules_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// busyHost has one GPU, without a fan, on which alice computes.
func busyHost() *sampler.Snapshot {
	g := freeGPU(1)
	g.Util, g.MemoryUsed, g.MemoryFree = sampler.Known(95), sampler.Known(60000), sampler.Known(21080)
	g.Processes = []sampler.Process{{PID: 4184, User: "alice", Command: "python", Kind: sampler.Compute}}
	return &sampler.Snapshot{Time: start.In(time.FixedZone("west", -3*3600)), Host: "gpu01", GPUs: []sampler.GPU{g}}
}

var truths = map[rules.Truth][]string{
	rules.True: {
		"true", "util > 10 AND temp < 50", "util > 10 && !leased", "idle || util == 95", "not util < 10", "NOT util + 5 < 10",
		"not 10 < util < 20", "not not healthy", "not idle and not leased", `not "bob" in users`, "util > 10%", "util>10 % and healthy",
		"memory_free > 20GB", "memory_free > 20 GiB", "memory_free < 20.6G", "memory_used > 500M", "memory_free == 21_080", "util ≥ 95",
		"since_outsider < 5 min", "since_outsider == 0", "1h30m == 90m", "1.5h == 5400s", "temp < 80°C and power < 300W", "memory_ratio > .7",
		`"alice" in users`, `'bob' not in users`, "index in [0, 1]", "index % 2 == 1", "index%2 == 1", "power < 50% * power_limit", "-util < -1",
		`name contains "H100"`, `name startswith "NVIDIA"`, `name not endsWith "A100"`, `lower(name) matches "h\\d+"`, `name != "20GB and 5m = 显卡"`,
		`any(users, # startsWith "al" and not # == "alf")`, `none(users, # == "bob")`, "len(users) == 1", "max(util, 40) == 95", "abs(temp - 60) == 20",
		"fan > 50 or util > 50", "not known(fan)", "known(util)", "not (fan > 50 and idle)", "leased == false", "outsiders == 1",
		`hour == 21 and weekday == "sun"`, "util > 10\r\n\tand healthy",
	},
	rules.False: {"idle", "fan > 50 and util < 50", "known(fan) and fan > 50", "known(util / 0)", "not (fan > 50 or healthy)", `all(users, # == "bob")`},
	rules.Unknown: {
		"fan > 50", "not fan > 50", "fan != 50", "fan > 50 or idle", "fan > 50 and healthy", "fan not in [1]", "max(fan, util) > 1",
		"max_over(util, 1s) > 0", "util / 0 > 1", "not (0 / 0 > 1)", "not util % 0 > 1",
	},
}

func TestMatch(t *testing.T) {
	for want, sources := range truths {
		for _, source := range sources {
			x, err := rules.Compile(source, rules.GPU)
			if err != nil {
				t.Errorf("%s: %v", source, err)
			} else if got := x.Match(busyHost(), 0); got != want {
				t.Errorf("%s is %v, want %v", source, got, want)
			}
		}
	}
	if got := must(rules.Compile("true", rules.GPU)).Match(busyHost(), 1); got != rules.Unknown {
		t.Errorf("a GPU that is not there is %v", got)
	}
}

// In each source, ^ stands where the error must point.
var mistakes = map[string]string{
	"^":                                    "is empty",
	"^utl < 10":                            `unknown field "utl"; did you mean "util"?`,
	"memory_free > 20 GiB and not ^utl> 1": `did you mean "util"?`,
	`name == "显卡" and ^tmp > 1`:            `did you mean "temp"?`,
	"^cpu > 5":                             "each: host",
	"^gpu.util > 5":                        `did you mean "util"?`,
	"util ^= 10":                           "write ==",
	"util ^=< 10":                          "write <=",
	"idle ^& healthy":                      `write "and"`,
	"memory_ratio < ^50%":                  "write 0.5",
	"memory_used / memory_total < ^50%":    "write 0.5",
	"memory_used < ^50%":                   "memory_ratio",
	"since_outsider > ^60":                 "write 60s for seconds or 60m for minutes",
	"^60 < since_outsider":                 "needs a unit",
	"since_outsider > ^5M":                 "write 5m",
	"memory_free > ^500m":                  "write 500MiB",
	"processes > ^5m":                      "is a duration",
	"util > ^temp":                         "is a temperature",
	"memory_free > ^20Gigs":                `unknown unit "Gigs"`,
	"since_outsider > ^999999d":            "limit",
	"util > ^1.2.3":                        "not a number",
	"hour in 9^..17":                       "ranges",
	"^let x = 1; x > 0":                    "variables",
	"^$env.util > 0":                       "$env",
	"fan == ^nil":                          "known(x)",
	"idle ^? true : false":                 "branch",
	"^util":                                "not a test",
	"idle and ^(util + 1) * 2":             "(util + 1) * 2 is a percentage, not a test",
	"util <^":                              "cut short",
	"idle and not^":                        "cut short",
	"idle ^healthy":                        `unexpected "healthy"`,
	"^(idle":                               "never closed",
	"idle^)":                               "closes nothing",
	`name == ^"H100`:                       "never closed",
	"name == ^“H100”":                      "plain quote",
	"name == ^H100":                        "put it in quotes",
	`index == ^"0"`:                        "leave out the quotes",
	`^users contains "bob"`:                `write "bob" in users`,
	`"H100" in ^name`:                      "contains",
	`name matches ^"("`:                    "missing closing )",
	"name matches ^uuid":                   "pattern in quotes",
	`index in [0, ^"1"]`:                   "either numbers or",
	"index in ^[]":                         "is empty",
	"^avg_ovr(util, 5m) > 1":               `did you mean "avg_over"?`,
	"^now() > 1":                           "unknown function",
	"^max_over(util) > 1":                  "max_over(util, 5m)",
	"max_over(util, ^300) > 1":             "with a unit",
	"max_over(util, ^99d) > 1":             "to 31d",
	"max_over(^idle, 5m) > 1":              `use "for"`,
	"max_over(^min_over(util,1m),1m) > 1":  "inside a window",
	"any(users, ^any(users, true))":        "inside any",
	"util > 1 ^\x1b":                       `'\x1b'`,

	"^f(" + strings.Repeat("1 < (", 31) + "util" + strings.Repeat(") < 2", 31) + ")": "unknown function",

	strings.Repeat("(", 32) + "^(idle":     "nested over the limit",
	strings.Repeat("!", 32) + "^!idle":     "nested over the limit",
	strings.Repeat("idle or ", 512) + "^x": "over the limit of 4096 bytes",
}

func TestMistakes(t *testing.T) {
	for marked, want := range mistakes {
		source := strings.Replace(marked, "^", "", 1)
		_, err := rules.Compile(source, rules.GPU)
		if e, ok := errors.AsType[*rules.Error](err); !ok || e.Offset != strings.Index(marked, "^") || !strings.Contains(e.Message, want) {
			t.Errorf("%.60s: got %#v, want %q", marked, err, want)
		}
	}
}

// Random sentences reach deeper into the parser than random bytes do.
func TestAnySentenceCompilesOrIsRefused(t *testing.T) {
	words := strings.Fields(`( ) ( ) [ ] , . # not not and or in < < == + - * / % util gpu users name "a" 5m 1 true
		known( any(users, max_over( len( min( count( matches contains`)
	r, compiled := rand.New(rand.NewPCG(3, 4)), 0
	for range 10000 {
		var source string
		for range 1 + r.IntN(7) {
			source += pick(r, words...) + " "
		}
		if exercise(t, source+strings.Repeat(")", max(0, strings.Count(source, "(")-strings.Count(source, ")")))) {
			compiled++
		}
	}
	if compiled == 0 {
		t.Error("no sentence compiled")
	}
}

func TestIdle(t *testing.T) {
	desktop := func(s *sampler.Snapshot, mib sampler.Reading, used, util float64) {
		g := &s.GPUs[0]
		g.Processes = []sampler.Process{{PID: 1, Kind: sampler.Graphics, Memory: mib}}
		g.MemoryUsed, g.Util = sampler.Known(used), sampler.Known(util)
	}
	type S = *sampler.Snapshot
	hidden := func(s S, used sampler.Reading, util float64) {
		s.GPUs[0].MemoryUsed, s.GPUs[0].Util = used, sampler.Known(util)
	}
	only := func(s S, p sampler.Process, mib float64) {
		p.Memory = sampler.Known(mib)
		s.GPUs[0].Processes, s.GPUs[0].MemoryUsed = []sampler.Process{p}, p.Memory
	}
	for _, c := range []struct {
		name   string
		change func(S)
		want   rules.Truth
	}{
		{"empty", func(S) {}, rules.True},
		{"utilization that trails", func(s S) { s.GPUs[0].Util = sampler.Known(100) }, rules.True},
		{"199 MiB", func(s S) { s.GPUs[0].MemoryUsed = sampler.Known(199) }, rules.True},
		{"200 MiB", func(s S) { s.GPUs[0].MemoryUsed = sampler.Known(200) }, rules.False},
		{"reserve counted as used", func(s S) { s.GPUs[0].MemoryUsed, s.ReserveInUsed = sampler.Known(600), true }, rules.True},
		{"memory not read", func(s S) { s.GPUs[0].MemoryUsed = sampler.Reading{} }, rules.Unknown},
		{"no memory by design", func(s S) { s.GPUs[0].MemoryUsed, s.GPUs[0].NoMemory = sampler.Reading{}, true }, rules.True},
		{"no memory by design, and load", func(s S) { hidden(s, sampler.Reading{}, 100); s.GPUs[0].NoMemory = true }, rules.False},
		{"neither memory nor utilization", func(s S) { s.GPUs[0] = sampler.GPU{NoMemory: true, Processes: []sampler.Process{}} }, rules.Unknown},
		{"reserve counted, and load", func(s S) { hidden(s, sampler.Known(600), 100); s.ReserveInUsed = true }, rules.False},
		{"more than any reserve", func(s S) { hidden(s, sampler.Known(9000), 0); s.ReserveInUsed = true }, rules.False},
		{"under a raised limit", func(s S) { hidden(s, sampler.Known(2900), 0); s.IdleMemory = 3072 }, rules.True},
		{"load under a raised limit", func(s S) { hidden(s, sampler.Known(2900), 100); s.IdleMemory = 3072 }, rules.False},
		{"over a lowered limit", func(s S) { hidden(s, sampler.Known(100), 0); s.IdleMemory = 50 }, rules.False},
		{"large ignored program", func(s S) { only(s, sampler.Process{Kind: sampler.Compute, Ignored: true}, 4096) }, rules.True},
		{"MPS server alone", func(s S) { only(s, sampler.Process{Kind: sampler.Compute, Server: true}, 30) }, rules.True},
		{"MPS server charged for a client", func(s S) { only(s, sampler.Process{Kind: sampler.Compute, Server: true}, 4096) }, rules.False},
		{"large renderer", func(s S) { only(s, sampler.Process{Kind: sampler.Graphics}, 2048) }, rules.False},
		{"busy renderer", func(s S) { only(s, sampler.Process{Kind: sampler.Graphics, Util: sampler.Known(11)}, 300) }, rules.False},
		{"no process list", func(s S) { s.GPUs[0].Processes = nil }, rules.Unknown},
		{"no list, but full", func(s S) { s.GPUs[0].Processes, s.GPUs[0].MemoryUsed = nil, sampler.Known(60000) }, rules.Unknown},
		{"leased", func(s S) { s.Leases = []sampler.Lease{{GPUs: []int{0}}} }, rules.False},
		{"drained", func(s S) { s.GPUs[0].Drained = "reset" }, rules.False},
		{"MIG", func(s S) { s.GPUs[0].MIG = true }, rules.False},
		{"lost", func(s S) { s.GPUs[0].Error = "lost" }, rules.Unknown},
		{"MPS client", func(s S) { s.GPUs[0].Processes = []sampler.Process{{Kind: sampler.MPS}} }, rules.False},
		{"quiet desktop", func(s S) { desktop(s, sampler.Known(900), 1000, 10) }, rules.True},
		{"busy desktop", func(s S) { desktop(s, sampler.Known(900), 1000, 11) }, rules.False},
		{"desktop and a leak", func(s S) { desktop(s, sampler.Known(900), 1100, 0) }, rules.False},
		{"desktop of unknown size", func(s S) { desktop(s, sampler.Reading{}, 1000, 0) }, rules.Unknown},
	} {
		s := &sampler.Snapshot{GPUs: []sampler.GPU{freeGPU(0)}}
		c.change(s)
		if got := must(rules.Compile("idle", rules.GPU)).Match(s, 0); got != c.want {
			t.Errorf("%s: idle is %v, want %v", c.name, got, c.want)
		}
	}
}

func TestSinceOutsiderFollowsTheWatcher(t *testing.T) {
	s := &sampler.Snapshot{Time: start, GPUs: []sampler.GPU{freeGPU(0), freeGPU(1)}}
	s.GPUs[0].LastOutsider = start.Add(-90 * time.Second)
	for gpu, source := range []string{"since_outsider == 90s", "since_outsider > 3650d"} {
		if got := must(rules.Compile(source, rules.GPU)).Match(s, gpu); got != rules.True {
			t.Errorf("%s is %v", source, got)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, sources := range truths {
		for _, source := range sources {
			f.Add(source)
		}
	}
	for marked := range mistakes {
		f.Add(strings.Replace(marked, "^", "", 1))
	}
	f.Fuzz(func(t *testing.T, source string) { exercise(t, source) })
}

// exercise checks that a source is either refused properly or can be used.
func exercise(t *testing.T, source string) (compiled bool) {
	for _, subject := range []rules.Subject{rules.GPU, rules.Process} {
		x, err := rules.Compile(source, subject)
		if err != nil {
			e, ok := errors.AsType[*rules.Error](err)
			if !ok || e.Offset < 0 || e.Offset > len(source) || strings.ContainsAny(e.Message, "\n\x1b") || strings.HasPrefix(e.Message, "cannot compile") {
				t.Fatalf("%q: %#v", source, err)
			}
			continue
		}
		compiled = true
		x.Lint(busyHost())
		if x.Match(busyHost(), 0) == rules.True && !x.AdmitsOutsiders() {
			t.Fatalf("%q matches beside an outsider, but is said not to", source)
		}
		engine := must(rules.NewEngine([]rules.Rule{{Name: "r", When: source, Each: subject}}))
		engine.Step(busyHost())
		engine.Explain("r")
	}
	return compiled
}
