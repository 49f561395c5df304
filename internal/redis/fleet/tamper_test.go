package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

// slowBeats keeps a watcher from beating and deleting messages while a test looks on.
func slowBeats(n *Node) { n.opts.Beat = time.Minute }

func (l *lab) entries(stream string) []entry {
	l.Helper()
	entries, err := (&Node{client: l.redis}).read(l.Context(), stream, streamStart, false)
	if err != nil || len(entries) == 0 {
		l.Fatalf("%s holds %d entries, %v", stream, len(entries), err)
	}
	return entries
}

func (l *lab) add(stream, author, record string) {
	l.Helper()
	l.must(l.redis.XAdd(l.Context(), &redis.XAddArgs{Stream: stream, Values: []string{author, record}}))
}

func TestACallCannotBeReplayed(t *testing.T) {
	l, _ := newSingleLab(t)
	a, b, c := l.join("a", slowBeats), l.join("b", slowBeats), l.join("c", slowBeats)
	a.call("b", "launch", "")
	call := l.entries(l.keys.inbox("b"))[0]

	l.add(l.keys.inbox("b"), "a", call.record)
	l.add(l.keys.inbox("b"), "c", call.record)
	l.add(l.keys.inbox("c"), "a", call.record)
	a.call("b", "later", "")
	a.call("c", "later", "")
	if onB, onC := b.timesHandled("launch"), c.timesHandled("launch"); onB != 1 || onC != 0 {
		t.Errorf("it was handled %d times by its recipient and %d times by another", onB, onC)
	}

	b.crash()
	b = l.join("b", slowBeats)
	l.add(l.keys.inbox("b"), "a", call.record)
	if _, err := a.try("b", "unaware", "", testkit.Timeout); !errors.Is(err, ErrRestarted) {
		t.Errorf("the first call after a restart: %v", err)
	}
	a.call("b", "aware", "")
	if got := b.timesHandled("launch") + b.timesHandled("unaware"); got != 0 {
		t.Errorf("%d calls to the last run were handled", got)
	}
}

func TestRepliesCannotBeSwapped(t *testing.T) {
	l, _ := newSingleLab(t)
	a, b, c := l.join("a", slowBeats), l.join("b", slowBeats), l.join("c", slowBeats)
	a.call("b", "first", "")
	earlier := l.entries(l.keys.inbox("a"))[0]
	c.call("b", "first", "")
	anothers := l.entries(l.keys.inbox("c"))[0]

	// The next run of a numbers its calls alike.
	a.crash()
	a = l.join("a", slowBeats)
	b.freeze()
	done := make(chan struct{})
	go func() { defer close(done); a.call("b", "second", "") }()
	testkit.Eventually(t, "the call is on its way", func() bool { return len(l.entries(l.keys.inbox("b"))) == 3 })
	l.add(l.keys.inbox("a"), "b", earlier.record)
	l.add(l.keys.inbox("a"), "b", anothers.record)
	b.thaw()
	<-done
}

func TestAReplayedStateIsNotFresh(t *testing.T) {
	l, _ := newSingleLab(t)
	b := l.join("b")
	old := l.redis.HGet(t.Context(), l.keys.states, "b").Val()
	b.awaitBeats(settled)
	b.crash()
	l.must(l.redis.HSet(t.Context(), l.keys.states, "b", old))
	l.must(l.redis.Do(t.Context(), "zadd", l.keys.beats, "+inf", "b"))
	if p := l.join("a").peer("b"); !p.Stale {
		t.Errorf("a newcomer sees %+v", p)
	}
	l.awaitNotice(event.HostLost, "b", "")
}

func TestAnOldPostingDoesNotComeBack(t *testing.T) {
	l, _ := newSingleLab(t)
	a, b, c := l.join("a"), l.join("b"), l.join("c")
	a.Listen(true)
	b.Post([]byte("old"))
	a.awaitOffers("b=old")
	old := l.entries(l.keys.posts)[0]
	b.Post([]byte("new"))
	a.awaitOffers("b=new")

	l.add(l.keys.posts, "b", old.record)
	c.Post([]byte("later"))
	a.awaitOffers("b=new c=later")

	b.crash()
	l.join("b")
	l.add(l.keys.posts, "b", old.record)
	c.Post([]byte("last"))
	a.awaitOffers("c=last")
}

func TestRedisHoldsNoPlaintextAndAllOfItExpires(t *testing.T) {
	l, server := newSingleLab(t)
	server.Do("config", "set", "rdbcompression", "no")
	const secret = "hunter2"
	a := l.join("a", slowBeats, func(n *Node) { n.opts.State = func() []byte { return []byte(secret) } })
	b := l.join("b", slowBeats)
	a.Post([]byte(secret))
	b.Listen(true)
	b.awaitOffers("a=" + secret)
	a.call("b", secret, secret)

	var keys []string
	testkit.Eventually(t, "each kind of key is there", func() bool {
		keys = l.redis.Keys(t.Context(), "*").Val()
		return len(keys) == 8
	})
	for _, key := range keys {
		if dump := l.redis.Dump(t.Context(), key).Val(); dump == "" || strings.Contains(dump, secret) {
			t.Errorf("%s holds %q", key, dump)
		}
		testkit.Eventually(t, key+" expires", func() bool { return l.redis.PTTL(t.Context(), key).Val() > 0 })
	}
}

func TestInvalidDataIsReportedOnceAndRemoved(t *testing.T) {
	t.Parallel()
	const lastID = "18446744073709551615-18446744073709551615"
	for name, corrupt := range map[string]func(context.Context, redis.Pipeliner, keys){
		"wrong types": func(ctx context.Context, p redis.Pipeliner, k keys) {
			for _, key := range []string{k.index, k.beats, k.states, k.registrations, k.posts, k.inbox("a"), k.inbox("b"), directoryKey} {
				p.Set(ctx, key, "junk", 0)
			}
		},
		"records": func(ctx context.Context, p redis.Pipeliner, k keys) {
			for _, stream := range []string{k.registrations, k.posts, k.inbox("a"), k.inbox("b")} {
				p.Do(ctx, "xadd", stream, "*", "b", "\x01junk that is long enough to be taken for a record")
				p.Do(ctx, "xadd", stream, lastID, "one", "", "two", "")
			}
			p.HSet(ctx, k.states, "b", "junk", "nobody", "junk")
			p.HSet(ctx, k.index, "card:b", "junk", "post:b", "junk")
			p.HSet(ctx, directoryKey, "junk", "junk")
			p.Do(ctx, "zadd", k.beats, "-inf", "nobody")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, _ := newSingleLab(t)
			a, b := l.join("a"), l.join("b")
			a.Listen(true)
			if _, err := l.redis.TxPipelined(t.Context(), func(p redis.Pipeliner) error { corrupt(t.Context(), p, l.keys); return nil }); err != nil {
				t.Fatal(err)
			}
			testkit.Eventually(t, "it is reported", func() bool {
				return l.countNotices(event.StoreFailed, "a", "no watcher wrote")+l.countNotices(event.StoreFailed, "b", "no watcher wrote") > 0
			})
			b.Post([]byte("work"))
			a.awaitOffers("b=work")
			a.reach("b")
			l.join("c")
			a.awaitPeers("a b c")
			testkit.Eventually(t, "only the members are left", func() bool {
				return l.redis.ZCard(t.Context(), l.keys.beats).Val() == 3 && l.redis.HLen(t.Context(), l.keys.states).Val() == 3
			})
			for _, host := range []string{"a", "b"} {
				if got := l.countNotices(event.StoreFailed, host, "no watcher wrote"); got > 1 {
					t.Errorf("%s reported it %d times", host, got)
				}
			}
		})
	}
}

func TestARecordOpensOnlyUnchangedAndUnderItsLabel(t *testing.T) {
	key, other := Key{func() []byte { return []byte{1} }}, Key{func() []byte { return []byte{2} }}
	right := label{"letter", "a", "b"}
	record := string(seal(key, right, message{Method: "m"}, []byte("body")))
	if l, body, ok := unseal[message](key, right, record); !ok || l.Method != "m" || string(body) != "body" {
		t.Fatalf("it opens as %+v, %q, %v", l, body, ok)
	}
	refuse := func(what string, key Key, l label, record string) {
		if _, _, ok := unseal[message](key, l, record); ok {
			t.Errorf("it opens with %s", what)
		}
	}
	refuse("another key", other, right, record)
	for _, l := range []label{{"card", "a", "b"}, {"letter", "b", "a"}, {"letter", "ab", ""}, {"letter", "a", "c"}} {
		refuse(fmt.Sprint(l), key, l, record)
	}
	for i := range len(record) {
		changed := []byte(record)
		changed[i] ^= 1
		refuse(fmt.Sprint("a change in byte ", i), key, right, string(changed))
		refuse(fmt.Sprint(i, " bytes"), key, right, record[:i])
	}
}

func TestTheCallFilterAcceptsNothingTwiceInBoundedMemory(t *testing.T) {
	var g callFilter
	g.reset()
	name := g.id()
	want := func(want filterResult, epoch string, number int) {
		t.Helper()
		if got := g.check(message{FilterID: name, Epoch: epoch, Number: uint64(number)}); got != want {
			t.Fatalf("call %d of %s: got %d, want %d", number, epoch, got, want)
		}
	}
	for i := 0; i < 3*windowSize; i += 2 {
		want(accepted, "a", i+1)
		want(accepted, "a", i) // overtaken
	}
	for i := range 3 * windowSize {
		want(repeated, "a", i)
	}
	if got := len(g.seen["a"]); got > windowSize {
		t.Errorf("it remembers %d calls", got)
	}
	for i := range maxCallers {
		want(accepted, fmt.Sprint(i), 1)
	}
	want(wrongFilterID, "a", 1)
	if len(g.seen) != 0 {
		t.Errorf("it remembers %d callers", len(g.seen))
	}
}
