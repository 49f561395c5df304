package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

const gpus = 4

// A world is one machine with two watchers, and the servers that they share.
type world struct {
	t       *testing.T
	driver  *driver.Driver
	redis   *redisserver.Server
	mail    *mailserver.Server
	record  record
	sites   []*site
	holders sync.WaitGroup

	hookDown atomic.Bool

	mu     sync.Mutex
	orders []*order
	counts map[string]int
}

// A site is one watcher, which is started again whenever it has been killed.
type site struct {
	*lab.Host
	// alive is held while the watcher is killed and started, and by a fault that must not meet a kill.
	alive sync.Mutex
	world *world
	index int
	// client cannot start a watcher of its own, for want of a config.
	client  lab.Host
	watcher atomic.Pointer[lab.Process]
	// heavySweeps has the first id of each that the heavy user was given.
	heavySweeps []string
}

const siteConfig = `
host: gpu01
sampler: {interval: 200ms}
history: {every: 1s, max_size: 64MiB}
queue: {grace: 5m}
store: {redis: %q}
notifiers:
  mail: {type: email, host: %s, port: %d, tls: none, from: gpu@example.org, to: me@example.org}
  hook: {type: webhook, url: %q}
rules:
  - {name: start, when: idle, do: [launch]}
  - {name: free, when: idle, for: 300ms, do: [{notify: mail}]}
  - {name: ended, on: [job.succeeded, job.failed], do: [{notify: hook}]}
  - {name: evict, each: process, when: 'command == "tail"', do: [{reap: {kill: true}}]}
  - {name: only-record, each: process, when: 'command == "sleep"', do: [reap]}
`

func newWorld(t *testing.T) *world {
	first := lab.New(t, gpus)
	w := &world{
		t: t, driver: first.Driver, counts: map[string]int{}, record: newRecord(t, first.Path("record")),
		redis: redisserver.Start(t, "--rdbcompression", "no"), mail: mailserver.Start(t, mailserver.Options{}),
	}
	for i, h := range []*lab.Host{first, first.Neighbour()} {
		s := &site{Host: h, world: w, index: i, client: *h}
		s.client.Env = append(slices.Clone(h.Env), "GPUWATCH_CONFIG="+h.Path("missing.yaml"))
		hook := httptest.NewServer(s)
		t.Cleanup(hook.Close)
		h.Configure(siteConfig, w.redis.URL(), w.mail.Host, w.mail.Port, hook.URL)
		h.Write("job", fmt.Sprintf(jobScript, w.record.Name(), w.driver.Occupy(1000, 50)))
		s.mountDisk()
		s.start()
		w.sites = append(w.sites, s)
	}
	return w
}

// ServeHTTP is the site's webhook.
func (s *site) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	var e event.Event
	if s.world.hookDown.Load() || json.NewDecoder(r.Body).Decode(&e) != nil {
		reply.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	s.world.record.add(entry{What: hooked, Site: s.index, Job: int(e.Job)})
}

// start returns once a new watcher answers.
func (s *site) start() {
	log, err := os.OpenFile(s.Path("watcher.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		s.T.Fatal(err)
	}
	defer log.Close()
	cmd := s.Command("watch")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(slices.Clone(cmd.Env), "WATCHER_SECRET=1"), log, log
	p := s.Start(cmd)
	s.watcher.Store(p)
	testkit.Eventually(s.T, "the watcher answers", func() bool {
		s.mustRun()
		return s.client.Try("alert", "--list").Code == 0
	})
}

func (s *site) mustRun() {
	if p := s.watcher.Load(); p.Exited() {
		log := s.Read("watcher.log")
		s.T.Fatalf("watcher %d has exited by itself with %d:\n%s", s.index, p.Wait().Code, log[max(0, len(log)-6000):])
	}
}

// queue leaves out the heavy user's jobs. It reports false while the watcher is away.
func (s *site) queue(flags ...string) (jobs []lab.Job, ok bool) {
	r := s.client.Try(append([]string{"queue", "--json"}, flags...)...)
	ok = r.Code == 0 && json.Unmarshal([]byte(r.Stdout), &jobs) == nil
	return slices.DeleteFunc(jobs, isHeavy), ok
}

func (w *world) count(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[what]++
}

const diskSize = "size=2g"

// mountDisk gives the state a disk of its own, which can be made full.
func (s *site) mountDisk() {
	if os.Getenv(privateMounts) == "" {
		return
	}
	state := s.Path("state")
	err := os.Mkdir(state, 0o755)
	if err == nil {
		err = syscall.Mount("chaos", state, "tmpfs", 0, diskSize+",mode=755")
	}
	if err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() { _ = syscall.Unmount(state, syscall.MNT_DETACH) })
}

func id(j lab.Job) string { return strconv.Itoa(j.ID) }
