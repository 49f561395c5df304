package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

func TestConcurrentCallsGetTheirOwnRepliesAndLeaveNothing(t *testing.T) {
	l, _ := newSingleLab(t)
	a, b := l.join("a"), l.join("b")
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() { a.call("b", "m", fmt.Sprint(i)) })
		callers.Go(func() { b.call("a", "m", fmt.Sprint(i)) })
	}
	callers.Wait()
	if got := b.timesHandled("m"); got != 200 {
		t.Errorf("%d calls were handled", got)
	}
	testkit.Eventually(t, "the inboxes are empty", func() bool {
		return l.redis.XLen(t.Context(), l.keys.inbox("a")).Val()+l.redis.XLen(t.Context(), l.keys.inbox("b")).Val() == 0
	})
}

func TestADeadWatchersInboxIsBounded(t *testing.T) {
	l, _ := newSingleLab(t)
	a := l.join("a", slowBeats)
	for range maxMessages + 300 {
		if err := a.send(t.Context(), "dead", message{}, nil); err != nil {
			t.Fatal(err)
		}
	}
	if got := l.redis.XLen(t.Context(), l.keys.inbox("dead")).Val(); got > maxMessages+100 {
		t.Errorf("it holds %d letters", got)
	}
	var err error
	for range maxInbox/MaxBody + 1 {
		err = a.send(t.Context(), "dead", message{}, make([]byte, MaxBody))
	}
	if !errors.Is(err, ErrBusy) {
		t.Errorf("a message to a full inbox: %v", err)
	}
}

func TestCallsBeyondTheHandlersAreRefused(t *testing.T) {
	l, _ := newSingleLab(t)
	entered, release := make(chan struct{}), make(chan struct{})
	l.join("b", slowBeats, func(n *Node) {
		n.opts.Handle = func(context.Context, Peer, string, []byte) []byte {
			entered <- struct{}{}
			<-release
			return nil
		}
	})
	a := l.join("a", slowBeats)
	var callers sync.WaitGroup
	for range maxHandlers {
		callers.Go(func() {
			if _, err := a.try("b", "m", "", testkit.Timeout); err != nil {
				t.Error(err)
			}
		})
		<-entered
	}
	if _, err := a.try("b", "m", "", testkit.Timeout); !errors.Is(err, ErrBusy) {
		t.Errorf("one call too many: %v", err)
	}
	close(release)
	callers.Wait()
}

func TestWhatIsTooLargeIsRefused(t *testing.T) {
	l, _ := newSingleLab(t)
	a := l.join("a")
	full := strings.Repeat("x", MaxBody)
	if _, err := a.try("a", "m", full+"x", testkit.Timeout); !errors.Is(err, ErrTooLarge) || a.timesHandled("m") != 0 {
		t.Errorf("a large call: %v", err)
	}
	if _, err := a.try("a", "m", full, testkit.Timeout); !errors.Is(err, ErrTooLarge) || a.timesHandled("m") != 1 {
		t.Errorf("a large reply: %v", err)
	}
	a.Post([]byte(full + "x"))
	l.awaitNotice(event.StoreFailed, "a", "posting, which is larger than 4 MiB")
}

func TestPostingsCostABusyWatcherNothing(t *testing.T) {
	l, _ := newSingleLab(t)
	busy, idle, poster := l.join("busy", slowBeats), l.join("idle"), l.join("poster")
	idle.Listen(true)
	for i := range 20 {
		poster.Post(fmt.Append(nil, i))
		idle.awaitOffers(fmt.Sprint("poster=", i))
	}
	if got := busy.reads(l.keys.posts); got != 0 {
		t.Errorf("it read the postings %d times while off", got)
	}
	if got := len(l.entries(l.keys.posts)); got != 1 {
		t.Errorf("Redis holds %d postings", got)
	}

	for turn := 1; turn <= 5; turn++ {
		busy.Listen(true)
		testkit.Eventually(t, "it is offered work", func() (offered bool) {
			busy.locked(func() { offered = busy.offered >= turn })
			return offered
		})
		busy.Listen(false)
	}
	if got := busy.reads(l.keys.posts); got > 2*5 {
		t.Errorf("five turns took %d reads", got)
	}
}

func TestJoinAndCloseNeedNoRedis(t *testing.T) {
	l, server := newSingleLab(t)
	server.Kill()
	a, b := l.start("a"), l.start("b")
	b.Post([]byte("work"))
	a.Listen(true)
	l.awaitNotice(event.StoreFailed, "a", "Redis failed")
	server.Restart()
	a.awaitOffers("b=work")

	server.Freeze()
	closed := make(chan struct{})
	go func() { a.Close(); close(closed) }()
	select {
	case <-closed:
	case <-time.After(testkit.Timeout):
		t.Error("Close waits for a frozen Redis")
	}
	server.Thaw()
}
