package foreign_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/compat/lazydl"
	"github.com/gpuwatch/gpuwatch/internal/compat/pool"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/redis/claims"
	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// This is the one suite over all guards. Each scene has keys of its own.
type scene struct {
	*testing.T
	kind
	url, name string
}

type kind struct {
	open func(client redis.UniversalClient, name, host, id string) guard.Guard
	// setUp prepares the store, and occupy has a stranger hold GPU 1.
	setUp  func(s scene)
	occupy func(s scene, holder proc.ID)
	// records marks a guard that records leases, strict one that grants nothing
	// without Redis, and oneHost one whose keys name no host.
	records, strict, oneHost bool
}

func (s scene) watcher(id string) *guardkit.Watcher {
	return guardkit.NewWatcher(s, s.open(redisserver.Connect(s, s.url), s.name, "gpu01", id))
}

func occupyAsWatcher(s scene, holder proc.ID) {
	w := s.watcher("stranger")
	w.Keepers = []proc.ID{holder}
	w.Granted(w.Lease("theirs", 1))
}

var kinds = map[string]kind{
	"claims": {
		open:   func(c redis.UniversalClient, name, host, id string) guard.Guard { return claims.New(c, name+host, id) },
		setUp:  func(scene) {},
		occupy: occupyAsWatcher, records: true,
	},
	"pool": {
		open: pool.NewGuard,
		setUp: func(s scene) {
			client := redisserver.Connect(s, s.url)
			for _, key := range []string{"_MANAGED", "_IDLE"} {
				client.LPush(s.Context(), s.name+key, 0, 1, 2, 3)
			}
		},
		occupy: occupyAsWatcher, records: true, strict: true, oneHost: true,
	},
	"lazydl": {
		open:  func(c redis.UniversalClient, name, host, _ string) guard.Guard { return lazydl.NewGuard(c, name, host) },
		setUp: func(scene) {},
		occupy: func(s scene, holder proc.ID) {
			entry := fmt.Sprintf(`{"task_id": "t", "system_pid": %d, "cuda": "1"}`, holder.PID)
			redisserver.Connect(s, s.url).HSet(s.Context(), s.name+"running_processes", "t", entry)
		},
		oneHost: true,
	},
}

func play(t *testing.T, k kind, url string, story func(scene)) {
	s := scene{t, k, url, t.Name()}
	k.setUp(s)
	story(s)
}

func TestEveryGuard(t *testing.T) {
	t.Parallel()
	stories := map[string]func(scene){"a stranger's GPU": aStrangersGPU, "a dead holder": aDeadHolder}
	recorded := map[string]func(scene){
		"all or none": allOrNone, "shared leases": sharedLeases, "a hand-over": aHandOver, "a restart": aRestart,
		"an orphaned job": anOrphanedJob, "hostile text": hostileText, "contention": contention,
	}
	for topology, start := range map[string]func(testing.TB) string{
		"single":   func(t testing.TB) string { return redisserver.Start(t).URL() },
		"Sentinel": func(t testing.TB) string { return redisserver.StartSentinel(t).URL() },
		"Cluster":  func(t testing.TB) string { return redisserver.StartCluster(t).URL() },
	} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			for name, k := range kinds {
				run := func(stories map[string]func(scene)) {
					for title, story := range stories {
						t.Run(name+"/"+title, func(t *testing.T) { play(t, k, url, story) })
					}
				}
				if k.oneHost && topology == "Cluster" {
					run(map[string]func(scene){"refused": func(s scene) { wantError(s, s.watcher("a").Sync(), "Cluster") }})
					continue
				}
				if run(stories); k.records {
					run(recorded)
				}
				if k.oneHost {
					run(map[string]func(scene){"a second host": aSecondHost})
				}
			}
		})
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func aStrangersGPU(s scene) {
	s.occupy(s, guardkit.Self())
	w := s.watcher("a")
	w.Held(w.Lease("before any Sync", 1))
	w.Granted(w.Lease("beside it", 0))
	w.Sees("1")
	w.Raised()
}

func aDeadHolder(s scene) {
	holder, kill := guardkit.Process(s)
	s.occupy(s, holder)
	w, second := s.watcher("a"), s.watcher("b")
	if w.Sees("1"); len(w.View.Watch) != 1 || w.View.Watch[0] != holder {
		s.Errorf("watching %v, want the holder", w.View.Watch)
	}
	second.Sees("1")
	kill()
	w.Sees("")
	w.Raised(event.LeaseReaped)
	second.Sees("")
	second.Raised()
	second.Granted(second.Lease("next", 1))
}

func allOrNone(s scene) {
	a, b := s.watcher("a"), s.watcher("b")
	a.Granted(a.Lease("1", 1))
	a.Granted(a.Lease("1", 1))
	b.Held(b.Lease("1", 0, 1))
	a.Sees("")
	a.Granted(a.Lease("2", 0, 2))
	b.Sees("0,2 1")
	a.Drop("1")
	a.Sees("")
	b.Granted(b.Lease("1", 1))
}

func sharedLeases(s scene) {
	a, b := s.watcher("a"), s.watcher("b")
	a.Granted(a.Shared("1", 0))
	a.Granted(a.Shared("2", 0))
	b.Held(b.Lease("whole", 0))
	b.Granted(b.Shared("1", 0))
	a.Drop("1")
	if a.Sees("0"); !a.View.Leases[0].Shared || a.View.Leases[0].Memory != 1024 {
		s.Errorf("got %+v, want it shared with its memory", a.View.Leases[0])
	}
	b.Held(b.Lease("whole", 0))
	a.Drop("2")
	a.Sees("0")
	b.Granted(b.Lease("whole", 0))
	a.Held(a.Shared("3", 0))
	a.Raised()
}

func aHandOver(s scene) {
	a, b := s.watcher("a"), s.watcher("b")
	a.Granted(a.Lease("first", 0))
	a.Granted(a.Lease("second", 0))
	a.Drop("first")
	a.Sees("")
	b.Sees("0")
	b.Held(b.Lease("1", 0))
}

func aRestart(s scene) {
	before, b := s.watcher("a"), s.watcher("b")
	before.Granted(before.Lease("kept", 0))
	before.Granted(before.Lease("never committed", 1))
	if err := before.Guard.Close(); err != nil {
		s.Fatal(err)
	}
	b.Sees("0 1")
	after := s.watcher("a")
	after.Own = before.Own[:1]
	after.Sees("")
	b.Sees("0")
}

func anOrphanedJob(s scene) {
	holder, kill := guardkit.Process(s)
	s.occupy(s, holder)
	kill()
	w := s.watcher("a")
	for _, processes := range [][]sampler.Process{{{PID: 7, Kind: sampler.Compute}}, nil} {
		w.Now.GPUs[1].Processes = processes
		w.Sees("1")
		w.Held(w.Lease("1", 1))
	}
	if len(w.View.Watch) > 0 {
		s.Errorf("watching the dead: %v", w.View.Watch)
	}
	now := w.Now
	w.Now = nil
	w.Sees("1")
	w.Now = now
	w.Now.GPUs[1].Processes = []sampler.Process{{PID: 8, Kind: sampler.Graphics}}
	w.Sees("")
}

func hostileText(s scene) {
	a, b := s.watcher("a"), s.watcher("b")
	c := a.Lease("1\n", 0)
	c.User, c.Note, c.Host, c.Memory = "\x1b[2J", strings.Repeat("x", 1e4), "elsewhere", -1
	c.Expires = new(time.Date(9999, 12, 31, 23, 0, 0, 0, time.FixedZone("", -7200)))
	a.Granted(c)
	b.Sees("0")
	l := b.View.Leases[0]
	if l.ID != `1\n@a` || l.User != `\x1b[2J` || len(l.Note) > 300 || l.Host == "elsewhere" || l.Memory != 0 || l.Expires != nil {
		s.Errorf("got %+v", l)
	}
}

// contention holds the promise "one holder" with the guard as the only one.
func contention(s scene) {
	var holders [2]atomic.Int32
	var wg sync.WaitGroup
	for _, id := range []string{"a", "b", "c"} {
		w := s.watcher(id)
		wg.Go(func() {
			for won, try := 0, 0; won < 15; try++ {
				gpu := try % 2
				if err := w.Claim(w.Lease("1", gpu)); errors.Is(err, guard.ErrHeld) {
					continue
				} else if err != nil {
					s.Error(err)
					return
				}
				if won++; holders[gpu].Add(1) > 1 {
					s.Errorf("GPU %d has two holders", gpu)
				}
				held := w.Sync()
				holders[gpu].Add(-1)
				w.Drop("1")
				if err := errors.Join(held, w.Sync()); err != nil {
					s.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

func aSecondHost(s scene) {
	on := func(prefix, host string) *guardkit.Watcher {
		return guardkit.NewWatcher(s, s.open(redisserver.Connect(s, s.url), prefix, host, host))
	}
	on(s.name, "gpu01").Sees("")
	second := on(s.name, "gpu02")
	wantError(s, second.Sync(), `the host "gpu01"`)
	wantError(s, second.Claim(second.Lease("1", 0)), `the host "gpu01"`)
	on(s.name+"{host}", "gpu01").Sees("")
	on(s.name+"{host}", "gpu02").Sees("")
}

func TestEveryGuardOutlastsAFault(t *testing.T) {
	t.Parallel()
	type server = *redisserver.Server
	for fault, f := range map[string]struct{ begin, end func(server) }{
		"down":   {server.Kill, server.Restart},
		"frozen": {server.Freeze, server.Thaw},
		"read-only": {
			func(r server) { r.Do("config", "set", "min-replicas-to-write", "1") },
			func(r server) { r.Do("config", "set", "min-replicas-to-write", "0") },
		},
	} {
		for name, k := range kinds {
			t.Run(fault+"/"+name, func(t *testing.T) {
				t.Parallel()
				r := redisserver.StartACL(t, "lab", "hunter2", "~*", "+@all")
				play(t, k, r.URL(), func(s scene) { outlast(s, func() { f.begin(r) }, func() { f.end(r) }) })
			})
		}
	}
}

func outlast(s scene, begin, end func()) {
	s.occupy(s, guardkit.Self())
	w := s.watcher("a")
	w.Sees("1")
	timeout := w.Deadline

	begin()
	w.Deadline = 100 * time.Millisecond
	if err := w.Claim(w.Lease("local", 0)); (err != nil) != s.strict {
		s.Fatalf("a claim without Redis: %v", err)
	}
	w.Deadline = timeout
	for range 3 { // with no success in between, it is reported once
		w.Pass(time.Second)
		if err := w.Sync(); err == nil || strings.Contains(err.Error(), "hunter2") {
			s.Fatalf("got %v, want a failure without the password", err)
		}
		w.Saw("1")
	}
	if w.Claim(w.Lease("taken", 1)) == nil {
		s.Fatal("the stranger's GPU was given out")
	}

	end()
	w.Recover()
	w.Granted(w.Lease("after", 2))
	w.Raised()
}

func TestTheACLInTheDocsIsEnough(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../../docs/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	var rules []string
	for _, found := range regexp.MustCompile("(?:>PASSWORD |`)(~[^`\n]+)").FindAllSubmatch(page, -1) {
		rules = append(rules, strings.Fields(string(found[1]))...)
	}
	server := redisserver.StartACL(t, "gpuwatch", "hunter2", rules...)
	for name, prefix := range map[string]string{"claims": "", "pool": "GPU", "lazydl": ""} {
		s := scene{t, kinds[name], server.URL(), prefix}
		s.setUp(s)
		aDeadHolder(s)
	}
}
