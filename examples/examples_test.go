package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// stories begin on a Friday at noon, with three busy GPUs.
var stories = map[string]func(*story){
	"free-gpu.yaml": func(s *story) {
		s.empty(1).until("12:01").busy(1).until("12:10") // a pause between two runs
		s.empty(1).until("12:15", "12:12 fired GPU 1: notify mail")
		s.busy(1).until("12:20").empty(1).until("13:00", "12:42 fired GPU 1: notify mail")
	},
	"several-free-gpus.yaml": func(s *story) {
		s.empty(0).load(1, 90, 50000).until("12:30")
		s.load(2, 90, 30000).until("12:40", "12:35 fired GPUs 0,2: allocate, notify mail")
		s.busy(2).until("12:50").empty(2).until("13:30")
	},
	"half-empty.yaml": func(s *story) {
		s.empty(1).load(0, 50, 30000).until("12:05").load(0, 5, 50000).until("12:10")
		s.load(0, 5, 30000).until("13:00", "12:10 fired GPU 0: notify mail")
	},
	"totally-free.yaml": func(s *story) {
		s.load(2, 0, 20).until("12:05")
		s.empty(2).until("12:10", "12:05 fired GPU 2: notify lab")
	},
	"backoff.yaml": func(s *story) {
		s.until("12:09").empty(0).until("12:30", "12:18 fired GPU 0: notify mail") // looks at 0, 1, 3, 8, 18
		s.empty(1).until("14:00")
	},
	"nights-only.yaml": func(s *story) {
		s.empty(0).until("20:30", "20:00 fired GPU 0: launch")
		s.empty(1).until("21:00", "20:35 fired GPU 1: launch")
		s.until("12:00").offered("GPUs 0,1").until("11:00") // Saturday, Sunday
		s.until("06:59").offered("GPUs 0,1").until("07:01").offered("no GPU")
	},
	"idle-holder.yaml": func(s *story) {
		s.load(0, 0, 500).load(1, 0, 30000).until("13:00").load(1, 80, 30000).until("13:01").load(1, 0, 30000)
		s.until("15:30", "15:00 fired GPU 1: notify mail to alice@example.org, reap")
		s.said("You hold an idle GPU on gpu01", "python (PID 101) holds 29.3 GiB on GPU 1")
	},
	"idle-notebook.yaml": func(s *story) {
		s.host.Leases = []sampler.Lease{
			{ID: "notebook", User: "bob", GPUs: []int{0}, Since: s.host.Time},
			{ID: "job", User: "alice", GPUs: []int{1}, Since: s.host.Time, Job: new(int64(7))},
		}
		s.load(0, 0, 30000).load(1, 0, 30000).until("13:00").load(0, 80, 30000).until("13:01").load(0, 0, 30000)
		s.until("15:30", "15:01 fired GPU 0: notify mail to bob@example.org, reap")
		s.said("You have not used GPU 0 on gpu01 for 2h")
	},
	"intruder.yaml": func(s *story) {
		s.happens(event.LeaseAcquired, "alice")
		intrusion := event.Event{Type: event.LeaseIntruded, Time: s.host.Time, User: "alice", GPUs: []int{0}, Processes: []event.Process{{User: "bob"}}}
		s.expect(s.act(s.engine.React(intrusion)), []string{"12:00 fired GPU 0: notify mail to bob@example.org, notify mail to alice@example.org"})
	},
	"weekly-report.yaml": func(s *story) {
		s.until("11:00").until("10:00").until("08:59") // Saturday, Sunday, Monday
		s.until("12:00", "09:00 fired no GPU: report").until("11:00")
	},
	"overheating.yaml": func(s *story) {
		s.heat(2, 90).until("12:02").heat(2, 70).until("12:10")
		s.heat(2, 88).until("14:00", "12:13 fired GPU 2: notify lab", "12:28 repeated GPU 2: notify lab", "13:28 repeated GPU 2: notify lab")
		s.said("gpu01 is hot: GPU 2 at 88 °C.")
		s.heat(2, 70).until("15:00", "14:00 resolved GPU 2: notify lab")
	},
	"gpu-faults.yaml": func(s *story) {
		s.until("12:05").happens(event.JobFailed, "bob")
		s.happens(event.GPUXid, "", "12:05 fired GPU 0: notify lab")
		s.happens(event.GPULost, "", "12:05 fired GPU 0: notify lab")
	},
	"failed-job.yaml": func(s *story) {
		s.happens(event.JobSucceeded, "alice").happens(event.JobCancelled, "alice")
		s.happens(event.JobFailed, "alice", "12:00 fired GPU 0: notify mail to alice@example.org")
		s.happens(event.JobTimedOut, "bob", "12:00 fired GPU 0: notify mail to robert@example.com")
	},
	"hook.yaml": func(s *story) {
		s.host.RAM = sampler.Known(99)
		s.until("12:10")
		s.host.Queued = sampler.Known(2)
		s.until("12:20", "12:11 fired no GPU: exec")
	},
	"../config.example.yaml": func(s *story) {
		s.until("12:10").empty(1).until("12:20", "12:12 fired GPU 1: notify mail, notify lab", "12:12 fired GPU 1: launch")
	},
}

func TestStories(t *testing.T) {
	t.Setenv("SMTP_PASSWORD", "password")
	t.Setenv("SLACK_WEBHOOK_URL", "https://hooks.example.org/1")
	for path, play := range stories {
		t.Run(path, func(t *testing.T) { play(newStory(t, path)) })
	}
}

func TestEveryFileIsToldAndListed(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob("*.yaml")
	for _, file := range files {
		if stories[file] == nil || !strings.Contains(string(readme), "("+file+")") {
			t.Errorf("%s needs a story here and a line in README.md", file)
		}
	}
}

// A story steps the real engine through a config, a sample a minute.
type story struct {
	t       *testing.T
	config  *config.Config
	engine  *rules.Engine
	host    sampler.Snapshot
	message string
}

func newStory(t *testing.T, path string) *story {
	c, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if err, doubts := c.Unresolved(), c.Lint(nil); err != nil || len(doubts) > 0 {
		t.Fatalf("check would say: %v %q", err, doubts)
	}
	engine, err := rules.NewEngine(c.EngineRules())
	if err != nil {
		t.Fatal(err)
	}
	s := &story{t: t, config: c, engine: engine, host: sampler.Snapshot{
		Time: time.Date(2026, 1, 9, 12, 0, 0, 0, time.Local), Spacing: time.Minute, Host: "gpu01",
		RAM: sampler.Known(20), Queued: sampler.Known(0), Leases: []sampler.Lease{},
	}}
	for i := range 3 {
		s.host.GPUs = append(s.host.GPUs, sampler.GPU{Index: i, UUID: fmt.Sprint("GPU-", i), Name: "H100", MemoryTotal: sampler.Known(81920)})
		s.busy(i).heat(i, 60)
	}
	return s
}

func (s *story) busy(gpu int) *story  { return s.load(gpu, 95, 70000) }
func (s *story) empty(gpu int) *story { return s.load(gpu, 0, 0) }

func (s *story) load(gpu int, util, memory float64) *story {
	g := &s.host.GPUs[gpu]
	g.Util, g.MemoryUsed, g.MemoryFree = sampler.Known(util), sampler.Known(memory), sampler.Known(81920-memory)
	g.Processes = []sampler.Process{}
	if memory > 0 {
		g.Processes = append(g.Processes, sampler.Process{
			PID: 100 + gpu, StartTicks: 1, User: "alice", Command: "python", Kind: sampler.Compute,
			Memory: g.MemoryUsed, Started: time.Date(2026, 1, 1, 0, 0, 0, 0, time.Local),
		})
	}
	return s
}

func (s *story) heat(gpu int, temp float64) *story {
	s.host.GPUs[gpu].Temp = sampler.Known(temp)
	return s
}

// until samples until the clock next shows this time, and wants exactly these
// things done meanwhile.
func (s *story) until(clock string, want ...string) *story {
	s.t.Helper()
	var done []string
	for ; s.host.Time.Format("15:04") != clock; s.host.Time = s.host.Time.Add(time.Minute) {
		for i := range s.host.GPUs {
			if g := &s.host.GPUs[i]; len(g.Processes) > 0 {
				g.LastOutsider = s.host.Time
			}
		}
		snapshot := s.host
		snapshot.GPUs = slices.Clone(s.host.GPUs)
		done = append(done, s.act(s.engine.Step(&snapshot))...)
	}
	return s.expect(done, want)
}

func (s *story) happens(typ event.Type, user string, want ...string) *story {
	s.t.Helper()
	return s.expect(s.act(s.engine.React(event.Event{Type: typ, Time: s.host.Time, Host: s.host.Host, User: user, GPUs: []int{0}})), want)
}

func (s *story) offered(want string) *story {
	s.t.Helper()
	var gpus []int
	for _, match := range s.engine.Firing(s.config.Rules[0].Name) {
		gpus = append(gpus, match.GPUs...)
	}
	return s.expect([]string{text.GPUs(gpus)}, []string{want})
}

func (s *story) said(phrases ...string) {
	s.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(s.message, phrase) {
			s.t.Errorf("the last message lacks %q:\n%s", phrase, s.message)
		}
	}
}

func (s *story) expect(got, want []string) *story {
	s.t.Helper()
	if !slices.Equal(got, want) {
		s.t.Errorf("by %s\n got %q\nwant %q", s.host.Time.Format("Mon 15:04"), got, want)
	}
	return s
}

// act describes the actions that the file's own rules take on these changes.
func (s *story) act(changes []rules.Change) (done []string) {
	for _, change := range changes {
		e := change.Event
		rule := s.config.Rules[slices.IndexFunc(s.config.Rules, func(r config.Rule) bool { return r.Name == e.Rule })]
		actions := rule.Do
		if e.Type == event.RuleResolved {
			actions = rule.Resolved
		}
		var names []string
		for _, action := range actions {
			names = append(names, s.describe(action, change)...)
		}
		if len(names) > 0 && rule.Name != "built-in-launch" {
			what := strings.TrimPrefix(string(e.Type), "rule.")
			done = append(done, fmt.Sprintf("%s %s %s: %s", e.Time.Format("15:04"), what, text.GPUs(e.GPUs), strings.Join(names, ", ")))
		}
	}
	return done
}

func (s *story) describe(action config.Action, change rules.Change) (names []string) {
	switch {
	case action.Launch:
		return []string{"launch"}
	case action.Allocate != nil:
		return []string{"allocate"}
	case action.Reap != nil:
		return []string{"reap"}
	case action.Report != nil:
		return []string{"report"}
	case action.Exec != nil:
		return []string{"exec"}
	}
	m, err := action.Notify.Apply(notify.Compose(change.Event))
	if err != nil {
		s.t.Error(err)
	}
	s.message = m.Subject + "\n" + m.Text
	for _, via := range action.Notify.Via {
		name := "notify " + via
		if slices.Contains(action.Notify.To, config.Owner) {
			address, _ := s.config.Address(via, change.ByOwner()[0].Event.User)
			name += " to " + address
		}
		if slices.Contains(action.Notify.To, config.Intruder) {
			address, _ := s.config.Address(via, change.Event.Processes[0].User)
			name += " to " + address
		}
		names = append(names, name)
	}
	return names
}
