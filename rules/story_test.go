package rules_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

var update = flag.Bool("update", false, "rewrite the outcomes in testdata")

// start is a Monday.
var start = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

// TestStories plays testdata/*.txt. A story is a "# title", commands, "----"
// and what comes of them. It starts at 00:00, and samples come every 10s.
//
//	rule NAME KEY=VALUE… [: CONDITION]   add or edit a rule, and reload
//	sample [gpu=N] KEY=VALUE… [for=D]    change a GPU, then sample once or for D; ? is unknown
//	set [gpu=N] KEY=VALUE…               the same, without a sample
//	process PID KEY=VALUE…, lease ID KEY=VALUE…, exit PID, release ID
//	event TYPE KEY=VALUE…, pass D, fail, nudge, restart, crash, prefill
//	messages, owners                     from here on, show messages; split them by owner
//	next, firing RULE, status, why RULE
func TestStories(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no stories")
	}
	for _, file := range files {
		stories := strings.Split("\n"+string(must(os.ReadFile(file))), "\n# ")[1:]
		for i, story := range stories {
			script, want, _ := strings.Cut(story, "----\n")
			lines := strings.Split(strings.TrimSpace(script), "\n")
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txt")+"/"+lines[0], func(t *testing.T) {
				got := play(lines[1:])
				stories[i] = "# " + script + "----\n" + got
				if diff := cmp.Diff(strings.TrimSpace(want), strings.TrimSpace(got)); diff != "" && !*update {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
		if *update {
			check(os.WriteFile(file, []byte(strings.Join(stories, "\n")), 0o644))
		}
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func freeGPU(index int) sampler.GPU {
	return sampler.GPU{Index: index, UUID: fmt.Sprintf("GPU-8f6c1a52-7d3e-4b09-a1c4-%012d", index), Name: "NVIDIA H100",
		Util: sampler.Known(0), Temp: sampler.Known(40), Power: sampler.Known(70), PowerLimit: sampler.Known(700),
		MemoryUsed: sampler.Known(0), MemoryFree: sampler.Known(81080), MemoryTotal: sampler.Known(81559),
		Processes: []sampler.Process{}}
}

// A world is a host and the watcher around an engine.
type world struct {
	host     sampler.Snapshot // its Time is that of the next sample
	history  []*sampler.Snapshot
	rules    []rules.Rule
	engine   *rules.Engine
	saved    []byte
	messages bool
	owners   bool
	out      strings.Builder
}

func newWorld() *world {
	return &world{engine: must(rules.NewEngine(nil)),
		host: sampler.Snapshot{Time: start, Host: "gpu01", Spacing: 10 * time.Second, GPUs: []sampler.GPU{freeGPU(0)}}}
}

func play(lines []string) string {
	w := newWorld()
	for _, line := range lines {
		w.do(line)
	}
	return w.out.String()
}

type options map[string]string

func (o options) int(key string) int { n, _ := strconv.Atoi(o[key]); return n }

func (o options) durations(key string) (list []time.Duration) {
	for word := range strings.FieldsFuncSeq(o[key], func(r rune) bool { return r == ',' }) {
		list = append(list, must(units.ParseDuration(word)))
	}
	return list
}

func (o options) duration(key string) time.Duration { return append(o.durations(key), 0)[0] }

func (o options) reading(key string, r *sampler.Reading) {
	if o[key] == "?" {
		*r = sampler.Reading{}
	} else if o[key] != "" {
		*r = sampler.Known(must(strconv.ParseFloat(o[key], 64)))
	}
}

func (w *world) do(line string) {
	line, when, _ := strings.Cut(line, ": ")
	words, o := append(strings.Fields(line), ""), options{}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		o[key] = value
	}
	switch name := words[1]; words[0] {
	case "rule":
		w.rule(name, when, o)
	case "sample":
		w.change(o)
		for end := w.host.Time.Add(max(o.duration("for"), 1)); w.host.Time.Before(end); {
			w.sample()
		}
	case "set":
		w.change(o)
	case "process":
		p := sampler.Process{PID: must(strconv.Atoi(name)), User: sampler.Text(o["user"]), Command: "python", Kind: sampler.Compute,
			Started: w.host.Time, StartTicks: uint64(len(w.history) + 1), Lease: o["lease"]}
		if o["kind"] != "" {
			p.Kind = sampler.Kind(o["kind"])
		}
		o.reading("memory", &p.Memory)
		g := w.gpu(o)
		g.Processes = append(g.Processes, p)
	case "exit":
		g := w.gpu(o)
		g.Processes = slices.DeleteFunc(g.Processes, func(p sampler.Process) bool { return strconv.Itoa(p.PID) == name })
	case "lease":
		w.host.Leases = append(w.host.Leases, sampler.Lease{ID: name, User: sampler.Text(o["user"]), GPUs: []int{w.gpu(o).Index}, Since: w.host.Time})
	case "release":
		w.host.Leases = slices.DeleteFunc(w.host.Leases, func(l sampler.Lease) bool { return l.ID == name })
	case "event":
		w.show(w.engine.React(event.Event{Type: event.Type(name), Time: w.host.Time, Host: "gpu01", Message: when,
			Rule: o["rule"], User: o["user"], Job: int64(o.int("job"))}))
	case "pass":
		d := must(units.ParseDuration(strings.TrimPrefix(name, "-")))
		if name[0] == '-' {
			d = -d
		}
		w.host.Time = w.host.Time.Add(d)
		w.show(w.engine.Due(w.host.Time))
	case "fail":
		w.engine.Suspend()
		w.host.Time = w.host.Time.Add(w.host.Spacing)
	case "nudge":
		w.engine.Nudge()
	case "restart":
		w.saved = w.engine.Save()
		w.crash()
	case "crash":
		w.crash()
	case "prefill":
		for _, s := range w.history {
			w.engine.Prefill(s)
		}
	case "messages":
		w.messages = true
	case "owners":
		w.messages, w.owners = true, true
	default:
		w.ask(words[0], name)
	}
	if w.engine.Dirty() {
		w.saved = w.engine.Save()
	}
}

// crash leaves only what Dirty asked to have saved.
func (w *world) crash() {
	w.engine = must(rules.NewEngine(w.rules))
	check(w.engine.Restore(w.saved))
}

func (w *world) ask(question, rule string) {
	switch question {
	case "next":
		if next, ok := w.engine.Next(); ok {
			fmt.Fprintln(&w.out, "next at", clock(next))
		} else {
			fmt.Fprintln(&w.out, "nothing is due")
		}
	case "firing":
		var gpus []int
		for _, m := range w.engine.Firing(rule) {
			gpus = append(gpus, m.GPUs...)
		}
		fmt.Fprintln(&w.out, rule, "offers", text.GPUs(gpus))
	case "status":
		for _, s := range w.engine.Status() {
			fmt.Fprintf(&w.out, "%s is %s: firing=%v pending=%v done=%v unanswered=%v\n", s.Name, s.State, s.FiringGPUs, s.PendingGPUs, s.Done, s.Unanswered)
		}
	case "why":
		// As the command does, get it through JSON.
		sent, _ := w.engine.Explain(rule)
		var received rules.Explanation
		check(json.Unmarshal(must(json.Marshal(sent)), &received))
		w.out.WriteString(received.String())
	default:
		panic("unknown command " + question)
	}
}

func (w *world) rule(name, when string, o options) {
	_, once := o["once"]
	r := rules.Rule{Name: name, When: when, Each: rules.Subject(o["each"]), For: o.duration("for"), Cooldown: o.duration("cooldown"),
		MinGPUs: o.int("min_gpus"), MaxTries: o.int("max_tries"), Backoff: o.durations("backoff"), Repeat: o.durations("repeat"),
		Once: once, Revision: o["revision"]}
	for t := range strings.FieldsFuncSeq(o["on"], func(r rune) bool { return r == ',' }) {
		r.On = append(r.On, event.Type(t))
	}
	if i := slices.IndexFunc(w.rules, func(r rules.Rule) bool { return r.Name == name }); i >= 0 {
		w.rules[i] = r
	} else {
		w.rules = append(w.rules, r)
	}
	check(w.engine.Reload(w.rules))
}

func (w *world) gpu(o options) *sampler.GPU {
	for len(w.host.GPUs) <= o.int("gpu") {
		w.host.GPUs = append(w.host.GPUs, freeGPU(len(w.host.GPUs)))
	}
	return &w.host.GPUs[o.int("gpu")]
}

func (w *world) change(o options) {
	g := w.gpu(o)
	for key, r := range map[string]*sampler.Reading{"util": &g.Util, "temp": &g.Temp, "used": &g.MemoryUsed, "free": &g.MemoryFree, "cpu": &w.host.CPU} {
		o.reading(key, r)
	}
	if cause, ok := o["error"]; ok {
		g.Error = sampler.Text(cause)
	}
	if uuid, ok := o["uuid"]; ok {
		g.UUID = uuid
	}
	if _, ok := o["mig"]; ok {
		g.MIG, g.Util = true, sampler.Reading{}
	}
	switch o["processes"] {
	case "?":
		g.Processes = nil
	case "0":
		g.Processes = []sampler.Process{}
	}
}

func (w *world) snapshot() *sampler.Snapshot {
	s := w.host
	s.GPUs, s.Leases = slices.Clone(s.GPUs), slices.Clone(s.Leases)
	for i := range s.GPUs {
		s.GPUs[i].Processes = slices.Clone(s.GPUs[i].Processes)
	}
	return &s
}

func (w *world) sample() []rules.Change {
	s := w.snapshot()
	changes := w.engine.Step(s)
	w.show(changes)
	w.history, w.host.Time = append(w.history, s), s.Time.Add(s.Spacing)
	return changes
}

// show prints changes, and offers their events to the rules as a watcher does.
func (w *world) show(changes []rules.Change) {
	for _, c := range changes {
		parts := []rules.Change{c}
		if w.owners {
			parts = c.ByOwner()
		}
		for _, part := range parts {
			e := part.Event
			fmt.Fprintf(&w.out, "%s %s %s", clock(e.Time), e.Rule, strings.TrimPrefix(string(e.Type), "rule."))
			if len(e.GPUs) > 0 {
				fmt.Fprintf(&w.out, " gpus=%s", text.Indices(e.GPUs))
			}
			if w.owners {
				fmt.Fprintf(&w.out, " user=%s", e.User)
			}
			if w.messages {
				fmt.Fprintf(&w.out, " | %s", e.Message)
			}
			w.out.WriteString("\n")
		}
		w.show(w.engine.React(c.Event))
	}
}

func clock(t time.Time) string { return strings.TrimPrefix(t.Format("15:04:05"), "00:") }
