package fleet

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func newSingleLab(t *testing.T) (*lab, *redisserver.Server) {
	t.Parallel()
	server := redisserver.Start(t)
	return newLab(t, server.URL()), server
}

// settled is enough beats for any notice to be sent, and sent again.
const settled = 3 * staleBeats

// forgetNotices starts the count afresh, as a loaded machine may have stalled
// a living watcher before.
func (l *lab) forgetNotices() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notices = nil
}

func TestAFrozenWatcherIsReportedLostAndRecoveredOnce(t *testing.T) {
	l, _ := newSingleLab(t)
	l.beat = 4 * testBeat
	a, b, c, d := l.join("a"), l.join("b"), l.join("c"), l.join("d")
	d.Post([]byte("work"))
	a.Listen(true)
	a.awaitOffers("d=work")

	d.freeze()
	l.awaitNotice(event.HostLost, "d", "")
	a.awaitOffers("")
	b.awaitPeers("a b c d(stale)")
	if p := c.peer("d"); p.Silent < 4*l.beat || string(p.State) != "state of d" {
		t.Errorf("the frozen watcher shows as %+v", p)
	}
	if _, err := a.try("d", "late", "", testBeat); err == nil {
		t.Error("a frozen watcher answered")
	}

	d.thaw()
	a.awaitOffers("d=work")
	b.awaitPeers("a b c d")
	a.call("d", "prompt", "")
	l.awaitNotice(event.HostRecovered, "d", "")
	c.awaitBeats(3)
	l.wantNotices(1, event.HostLost, "d", "")
	l.wantNotices(1, event.HostRecovered, "d", "")
}

func TestACleanStopIsStaleAtOnceAndNotLost(t *testing.T) {
	l, _ := newSingleLab(t)
	a, b := l.join("a"), l.join("b")
	a.awaitPeers("a b")
	b.Close()
	if !a.peer("b").Stale {
		t.Error("b is not stale after its goodbye")
	}
	if _, err := a.try("b", "m", "", testkit.Timeout); !errors.Is(err, ErrStopped) {
		t.Errorf("calling it: %v", err)
	}
	if _, err := b.try("a", "m", "", testkit.Timeout); !errors.Is(err, ErrClosed) {
		t.Errorf("calling from it: %v", err)
	}
	l.forgetNotices()
	a.awaitBeats(settled)
	l.wantNotices(0, event.HostLost, "b", "")
	l.join("b")
	a.call("b", "m", "")
}

func TestRedisRestartsEmpty(t *testing.T) {
	l, server := newSingleLab(t)
	a, b := l.join("a"), l.join("b")
	early, late := l.join("early"), l.join("late")
	early.crash()
	for _, w := range []*watcher{a, b} {
		testkit.Eventually(t, "both know of it", func() bool { m, _ := w.members.get("early"); return m.registration.Status == lost })
	}
	b.Post([]byte("old"))
	a.Listen(true)
	a.awaitOffers("b=old")
	a.awaitPeers("a b early(stale) late")
	b.awaitPeers("a b early(stale) late")
	a.call("b", "before", "")

	l.forgetNotices()
	server.Kill()
	late.crash()
	l.awaitNotice(event.StoreFailed, "a", "")
	if peers, err := a.Peers(t.Context()); err == nil || len(peers) != 4 {
		t.Errorf("without Redis, Peers gives %v, %v", peers, err)
	}
	a.awaitBeats(3)
	a.Post([]byte("new"))
	server.Restart()

	l.awaitNotice(event.StoreRecovered, "a", "")
	a.awaitPeers("a b early(stale) late(stale)")
	a.reach("b")
	l.awaitNotice(event.HostLost, "late", "")
	newcomer := l.join("c")
	newcomer.Listen(true)
	newcomer.awaitOffers("a=new b=old")
	newcomer.awaitPeers("a b c early(stale) late(stale)")
	a.awaitBeats(settled)
	l.wantNotices(1, event.HostLost, "late", "")
	l.wantNotices(0, event.HostLost, "early", "")
	l.wantNotices(1, event.StoreFailed, "a", "")
	l.wantNotices(1, event.StoreRecovered, "a", "")

	l.join("early")
	l.awaitNotice(event.HostRecovered, "early", "")
}

func TestAFrozenRedisLosesNoHost(t *testing.T) {
	l, server := newSingleLab(t)
	l.beat = 4 * testBeat
	a, _ := l.join("a"), l.join("b")
	a.awaitPeers("a b")
	a.awaitBeats(staleBeats + 1)
	server.Freeze()
	if _, err := a.try("b", "m", "", (staleBeats+1)*l.beat); err == nil {
		t.Error("a call passed a frozen Redis")
	}
	server.Thaw()
	a.awaitPeers("a b")
	a.awaitBeats(2)
	l.wantNotices(0, event.HostLost, "a", "")
	l.wantNotices(0, event.HostLost, "b", "")
}

func TestAFailoverLosesTheLastWrites(t *testing.T) {
	t.Parallel()
	group := redisserver.StartSentinel(t)
	l := newLab(t, group.URL())
	a, b := l.join("a"), l.join("b")
	a.Listen(true)
	b.Post([]byte("old"))
	a.awaitOffers("b=old")

	group.StopReplicating()
	c := l.join("c")
	b.Post([]byte("new"))
	c.Post([]byte("first"))
	a.awaitOffers("b=new c=first")
	a.call("b", "once", "")
	group.Failover()

	d := l.join("d")
	d.awaitPeers("a b c d")
	d.Listen(true)
	d.awaitOffers("b=new c=first")
	c.Post([]byte("second"))
	a.awaitOffers("b=new c=second")
	a.reach("b")
	b.reach("d")
	if got := b.timesHandled("once"); got != 1 {
		t.Errorf("a call was handled %d times", got)
	}
}

func TestEntryIDsGoBackwards(t *testing.T) {
	l, _ := newSingleLab(t)
	// As a server whose clock is years ahead would number them.
	for _, stream := range []string{l.keys.registrations, l.keys.posts, l.keys.inbox("a"), l.keys.inbox("b")} {
		l.must(l.redis.XAdd(t.Context(), &redis.XAddArgs{Stream: stream, ID: "9000000000000-0", Values: []string{"x", "y"}}))
	}
	a, b := l.join("a"), l.join("b")
	a.Listen(true)
	b.Post([]byte("old"))
	a.awaitOffers("b=old")
	a.call("b", "before", "")

	l.must(l.redis.FlushAll(t.Context()))
	b.Post([]byte("new"))
	a.call("b", "after", "")
	a.awaitOffers("b=new")
	l.join("c")
	a.awaitPeers("a b c")
}

func TestRedisClockJumps(t *testing.T) {
	t.Parallel()
	for _, jump := range []time.Duration{-3 * time.Minute, 3 * time.Minute} {
		t.Run(jump.String(), func(t *testing.T) {
			l, _ := newSingleLab(t)
			a, dead := l.join("a"), l.join("dead")
			dead.crash()
			// Its last beat, and a's reading, as the previous server stamped them.
			then := a.clock.stamp(time.Now().Add(-jump))
			l.must(l.redis.ZAdd(t.Context(), l.keys.beats, redis.Z{Score: float64(then), Member: "dead"}))
			l.must(l.redis.HSet(t.Context(), l.keys.states, "dead", seal(l.key, stateLabel("dead"), stateHeader{dead.epoch, 1e6, then}, nil)))
			a.clock.set(then, time.Now())

			l.awaitNotice(event.HostLost, "dead", "")
			l.join("b").awaitPeers("a b dead(stale)")
		})
	}
}

func TestALongSilentWatcherIsForgotten(t *testing.T) {
	l, _ := newSingleLab(t)
	a, b := l.join("a"), l.join("b")
	b.Post([]byte("work"))
	b.Close()
	a.awaitPeers("a b(stale)")
	testkit.Eventually(t, "b is forgotten", func() bool {
		// Each time, as another look at its last registration would make it younger.
		a.members.update("b", func(m *member) { m.lastAlive = time.Now().Add(-ForgetAfter - time.Hour) })
		_, known := a.members.get("b")
		return !known
	})
	l.join("c").awaitPeers("a c")
	if l.redis.HExists(t.Context(), l.keys.states, "b").Val() || l.redis.HExists(t.Context(), l.keys.index, "card:b").Val() {
		t.Error("Redis still holds records of b")
	}
}

func TestOtherFleetsAreReportedOnceAndKeptOut(t *testing.T) {
	l, _ := newSingleLab(t)
	other := newLab(t, l.url)
	a := l.join("a")
	stranger := other.join("stranger")
	l.awaitNotice(event.StoreFailed, "a", "on stranger has another fleet key")
	other.awaitNotice(event.StoreFailed, "stranger", "on a has another fleet key")
	expiry := a.clock.stamp(time.Now().Add(time.Hour))
	l.must(l.redis.HSet(t.Context(), directoryKey, "v2:anything", fmt.Sprint(expiry, " modern")))
	l.awaitNotice(event.StoreFailed, "a", "on modern uses fleet format 2")

	a.awaitPeers("a")
	if _, err := stranger.try("a", "m", "", testkit.Timeout); !errors.Is(err, ErrUnknown) {
		t.Errorf("a stranger's call: %v", err)
	}
	a.awaitBeats(maintenanceBeats + 2)
	l.wantNotices(2, event.StoreFailed, "a", "")
}

func TestOnlyTwoMachinesWithOneNameAreReported(t *testing.T) {
	l, _ := newSingleLab(t)
	on := func(boot string) func(*Node) { return func(n *Node) { n.opts.Host, n.boot = "gpu1", boot } }
	l.join("before the reboot", on("first")).crash()
	a := l.join("a", on("second"))
	l.join("b", on("second"))
	a.awaitBeats(settled)
	l.wantNotices(0, event.StoreFailed, "gpu1", "two machines")

	l.join("c", on("elsewhere"))
	testkit.Eventually(t, "all three have noticed", func() bool { return l.countNotices(event.StoreFailed, "gpu1", "two machines") >= 3 })
	a.awaitBeats(3)
	l.wantNotices(3, event.StoreFailed, "gpu1", "two machines")
}

func TestTwoWatchersWithOneIDAreReported(t *testing.T) {
	l, _ := newSingleLab(t)
	l.join("a")
	l.start("a", func(n *Node) { n.opts.Host = "clone" })
	l.awaitNotice(event.StoreFailed, "a", "a watcher on clone has this watcher's id")
}

func TestSkewIsThatOfThisHostsClockFromRedis(t *testing.T) {
	t.Parallel()
	var n Node
	if got := n.Skew(); got != 0 {
		t.Errorf("before any reading, the skew is %v", got)
	}
	for ahead, want := range map[time.Duration]time.Duration{0: 0, 3 * time.Minute: 3 * time.Minute, -3 * time.Minute: -3 * time.Minute} {
		now := time.Now()
		n.clock.reading, n.clock.at = now.Add(ahead+ahead/1000).UnixMilli(), now
		if got := n.Skew(); got != want {
			t.Errorf("with Redis %v ahead, the skew is %v", ahead, got)
		}
	}
}
