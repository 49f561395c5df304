package fleet

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

const testBeat = 50 * time.Millisecond

// A lab is a fleet under test.
type lab struct {
	testing.TB
	url   string
	redis redis.UniversalClient // the test's own
	key   Key
	keys  keys
	beat  time.Duration

	mu      sync.Mutex
	notices []event.Event
}

func newLab(t testing.TB, url string) *lab {
	key, err := LoadKey(filepath.Join(t.TempDir(), "fleet.key"))
	if err != nil {
		t.Fatal(err)
	}
	return &lab{TB: t, url: url, redis: redisserver.Connect(t, url), key: key, keys: keysOf(key), beat: testBeat}
}

// countNotices counts the notices of all watchers that have this type, host and wording.
func (l *lab) countNotices(typ event.Type, host, words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	count := 0
	for _, e := range l.notices {
		if e.Type == typ && e.Host == host && strings.Contains(e.Message, words) {
			count++
		}
	}
	return count
}

func (l *lab) awaitNotice(typ event.Type, host, words string) {
	l.Helper()
	testkit.Eventually(l, fmt.Sprintf("%s is reported for %s (%s)", typ, host, words), func() bool { return l.countNotices(typ, host, words) > 0 })
}

func (l *lab) wantNotices(want int, typ event.Type, host, words string) {
	l.Helper()
	if got := l.countNotices(typ, host, words); got != want {
		l.Errorf("%s was reported for %s (%s) %d times, want %d", typ, host, words, got, want)
	}
}

func (l *lab) must(cmd redis.Cmder) {
	l.Helper()
	if err := cmd.Err(); err != nil {
		l.Fatal(err)
	}
}

// A watcher is a node with a record of what happened to it. It is also its
// client's hook, where it counts commands and can be frozen.
type watcher struct {
	*Node
	lab      *lab
	beats    atomic.Int64
	commands atomic.Int64

	mu      sync.Mutex
	thawed  chan struct{} // nil unless frozen
	handled []string
	offers  map[string][]byte
	offered int
	names   map[string]int // commands by name and first key
}

// join starts a watcher on the host of that name, and waits until it is a member.
func (l *lab) join(name string, changes ...func(*Node)) *watcher {
	l.Helper()
	w := l.start(name, changes...)
	testkit.Eventually(l, name+" has joined", func() bool {
		m, _ := w.members.get(name)
		return m.registration.Epoch == w.epoch
	})
	return w
}

func (l *lab) start(name string, changes ...func(*Node)) *watcher {
	w := &watcher{lab: l, names: map[string]int{}}
	client := redisserver.Connect(l, l.url)
	client.AddHook(w)
	w.Node = newNode(client, Options{
		Key: l.key, ID: name, Host: name, Beat: l.beat,
		State: func() []byte { return []byte("state of " + name) },
		Handle: func(_ context.Context, from Peer, method string, body []byte) []byte {
			w.locked(func() { w.handled = append(w.handled, method) })
			return append(fmt.Appendf(nil, "%s<%s %s ", name, from.Host, method), body...)
		},
		Offers: func(offers map[string][]byte) { w.locked(func() { w.offers, w.offered = offers, w.offered+1 }) },
		Notice: func(e event.Event) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.notices = append(l.notices, e)
		},
		Outage: func(err error) {
			e := event.Event{Type: event.StoreRecovered, Host: name}
			if err != nil {
				e.Type, e.Message = event.StoreFailed, "Redis failed: "+err.Error()
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.notices = append(l.notices, e)
		},
	})
	for _, change := range changes {
		change(w.Node)
	}
	w.start()
	l.Cleanup(func() {
		_ = client.Close()
		w.thaw()
		w.Close()
	})
	return w
}

func (w *watcher) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *watcher) DialHook(next redis.DialHook) redis.DialHook { return next }

func (w *watcher) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		w.pass(cmd)
		defer w.pass()
		return next(ctx, cmd)
	}
}

func (w *watcher) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		w.pass(cmds...)
		return next(ctx, cmds)
	}
}

var beatHash = sync.OnceValue(redis.NewScript(string(beatScript)).Hash)

func (w *watcher) pass(cmds ...redis.Cmder) {
	var thawed chan struct{}
	w.locked(func() {
		thawed = w.thawed
		for _, cmd := range cmds {
			args := cmd.Args()
			w.commands.Add(1)
			if cmd.Name() == "xread" {
				w.names[fmt.Sprint(args[len(args)-2])]++
			} else if cmd.Name() == "evalsha" && args[1] == beatHash() {
				w.beats.Add(1)
			}
		}
	})
	if thawed != nil {
		<-thawed
	}
}

func (w *watcher) reads(stream string) (count int) {
	w.locked(func() { count = w.names[stream] })
	return count
}

func (w *watcher) freeze() { w.locked(func() { w.thawed = make(chan struct{}) }) }

func (w *watcher) thaw() {
	w.locked(func() {
		if w.thawed != nil {
			close(w.thawed)
			w.thawed = nil
		}
	})
}

// crash ends the watcher without leaving the fleet.
func (w *watcher) crash() {
	_ = w.client.Close()
	w.Close()
}

// awaitBeats waits for some more beats, in which something should not happen.
func (w *watcher) awaitBeats(beats int64) {
	w.lab.Helper()
	until := w.beats.Load() + beats
	testkit.Eventually(w.lab, w.opts.ID+" has sent more beats", func() bool { return w.beats.Load() >= until })
}

func (w *watcher) timesHandled(method string) (count int) {
	w.locked(func() {
		for _, m := range w.handled {
			if m == method {
				count++
			}
		}
	})
	return count
}

func (w *watcher) try(id, method, body string, timeout time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(w.lab.Context(), timeout)
	defer cancel()
	answer, err := w.Call(ctx, id, method, []byte(body))
	return string(answer), err
}

// call makes one call, which must succeed.
func (w *watcher) call(id, method, body string) {
	w.lab.Helper()
	got, err := w.try(id, method, body, testkit.Timeout)
	if want := fmt.Sprintf("%s<%s %s %s", id, w.opts.Host, method, body); got != want || err != nil {
		w.lab.Errorf("the reply is %.80q, %v; want %.80q", got, err, want)
	}
}

// reach calls until one call succeeds.
func (w *watcher) reach(id string) {
	w.lab.Helper()
	testkit.Eventually(w.lab, w.opts.ID+" reaches "+id, func() bool {
		_, err := w.try(id, "ping", "", 20*testBeat)
		return err == nil
	})
}

func (w *watcher) peer(id string) Peer {
	w.lab.Helper()
	peers, err := w.Peers(w.lab.Context())
	i := slices.IndexFunc(peers, func(p Peer) bool { return p.ID == id })
	if err != nil || i < 0 {
		w.lab.Fatalf("%s is not among %v, %v", id, peers, err)
	}
	return peers[i]
}

// awaitPeers waits for a list such as "a b(stale)".
func (w *watcher) awaitPeers(want string) {
	w.lab.Helper()
	testkit.Eventually(w.lab, w.opts.ID+" sees "+want, func() bool {
		peers, err := w.Peers(w.lab.Context())
		var got []string
		for _, p := range peers {
			if p.Stale {
				got = append(got, p.ID+"(stale)")
			} else if string(p.State) == "state of "+p.ID {
				got = append(got, p.ID)
			}
		}
		return err == nil && strings.Join(got, " ") == want
	})
}

// offering returns the last offers as a list such as "a=x b=y".
func (w *watcher) offering() string {
	var all []string
	w.locked(func() {
		for _, id := range slices.Sorted(maps.Keys(w.offers)) {
			all = append(all, id+"="+string(w.offers[id]))
		}
	})
	return strings.Join(all, " ")
}

func (w *watcher) awaitOffers(want string) {
	w.lab.Helper()
	testkit.Eventually(w.lab, w.opts.ID+" is offered "+want, func() bool { return w.offering() == want })
}
