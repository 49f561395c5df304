// Package fleet is the sealed transport between the watchers on one Redis: who
// is there, what each has published, and calls from one to another. It knows
// nothing of jobs or GPUs.
//
// Redis is not trusted, and may forget anything at any time. So every record
// is sealed with the fleet's key, and its author puts it back when it is lost.
// The hosts' clocks are not trusted either: ages are read off Redis's clock.
//
// A watcher publishes three records. Its registration says that it is a member, changes
// rarely, and is read by all. Its state is written with every heartbeat, and
// is read on demand. Its posting is read by those who listen. Calls and replies
// are messages in the recipient's inbox.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	// MaxBody is the most bytes in a call, a reply, a state or a posting.
	MaxBody = 4 << 20
	// ForgetAfter is how long a silent watcher stays among the Peers.
	ForgetAfter = 7 * units.Day

	defaultBeat = 2 * time.Second
	staleBeats  = 5
	// commandTimeout bounds a round of commands that no caller waits for.
	commandTimeout = 5 * time.Second
	// closeTimeout bounds Close.
	closeTimeout = 2 * time.Second
)

// Options say who a watcher is and how it answers. The functions may be nil.
// They are called from the node's goroutines, and all but Handle should return
// at once. None may change the bytes that it has returned or been offered.
type Options struct {
	Key Key
	// ID is the watcher's id, and Host its host's name.
	ID, Host string
	// Beat is the time between two signs of life, 2s unless set. It is the same
	// in all of a fleet, and a watcher is stale after five without one.
	Beat time.Duration

	// State returns what this watcher publishes with each beat.
	State func() []byte
	// Handle serves a call, in a goroutine of its own, with as much time as the
	// caller had. Of from, only ID and Host are set.
	Handle func(ctx context.Context, from Peer, method string, body []byte) []byte
	// Offers receives the other watchers' postings by watcher id; see Listen.
	Offers func(map[string][]byte)
	// Notice receives host.lost and host.recovered, whose Host is the one that
	// they are about, on one watcher of the fleet, and one store.failed for each
	// fault that an admin should know of.
	Notice func(event.Event)
	// Size receives the number of watchers that are present, when that changes.
	Size func(int)
	// Outage receives an error when Redis goes, and nil when it is back.
	Outage func(error)
}

// A Node is one watcher's place in the fleet. It is safe for concurrent use.
type Node struct {
	opts   Options
	client redis.UniversalClient
	keys   keys
	// epoch names this run of the watcher, and boot this run of its machine.
	epoch, boot string

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	closed  chan struct{} // closed once it has left the fleet
	beatNow wakeup        // makes the next beat happen now

	clock    clock
	members  memberList
	filter   callFilter
	calls    calls
	poster   poster
	listener listener

	mu       sync.Mutex
	reported map[string]bool
}

// Join makes this watcher a member of the fleet. It returns at once, and the
// node goes on trying while Redis is away. Blocking reads keep two of the
// client's connections busy.
func Join(client redis.UniversalClient, o Options) *Node {
	n := newNode(client, o)
	n.start()
	return n
}

func newNode(client redis.UniversalClient, o Options) *Node {
	o.Beat = cmp.Or(o.Beat, defaultBeat)
	n := &Node{
		opts: o, client: client, keys: keysOf(o.Key), epoch: rand.Text(), boot: proc.Boot(),
		closed:   make(chan struct{}),
		beatNow:  newWakeup(),
		clock:    clock{tolerance: o.Beat},
		members:  memberList{byID: map[string]*member{}, cursor: streamStart},
		calls:    calls{waiting: map[uint64]waiter{}},
		poster:   poster{wake: newWakeup()},
		listener: listener{wake: newWakeup()},
		reported: map[string]bool{},
	}
	n.filter.reset()
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n
}

func (n *Node) start() {
	go (&heartbeat{Node: n}).loop()
	go n.readInbox()
	go n.keepPosted()
	go n.followPostings()
}

// Close leaves the fleet, so that the others see this watcher as stale at once and
// do not report it as lost. It waits two seconds at most, and leaves the
// client open.
func (n *Node) Close() {
	n.stop()
	select {
	case <-n.closed:
	case <-time.After(closeTimeout):
	}
}

// Announce publishes the state now, and not with the next beat. It never blocks.
func (n *Node) Announce() { n.beatNow.signal() }

func (n *Node) staleAfter() time.Duration { return staleBeats * n.opts.Beat }

// pause waits before another try, and reports whether the node is still open.
func (n *Node) pause() bool { return n.sleep(n.opts.Beat/4, nil) }

func (n *Node) sleep(d time.Duration, wake wakeup) bool {
	select {
	case <-wake:
	case <-n.ctx.Done():
	case <-time.After(d):
	}
	return n.ctx.Err() == nil
}

// A wakeup wakes a goroutine. Signals that it has not received yet count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}
