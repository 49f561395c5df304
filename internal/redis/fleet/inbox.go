package fleet

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// An inbox drops its oldest letters beyond maxLetters, and refuses a letter
	// above smallLetter once it holds maxInbox bytes. That bounds it at about
	// 64 MiB, and lets most letters travel without a script.
	maxLetters  = 2048
	smallLetter = 16 << 10
	maxInbox    = 32 << 20
	// inboxTTL is how long an inbox outlives its reader.
	inboxTTL = 10 * time.Minute

	// Letters that have been read are removed together, at one of these marks.
	sweepLetters = 128
	sweepBytes   = 1 << 20

	// Calls beyond these bounds on those being handled are refused as busy.
	maxHandlers = 1024
	maxHandled  = 64 << 20
)

// deliverScript does all that a plain XADD cannot: it makes an inbox that
// expires, replaces a broken one, and returns 0 if there is no room.
const deliverScript script = `
local inbox, from, letter, letters, bytes, ttl = KEYS[1], unpack(ARGV)
if redis.call('TYPE', inbox).ok == 'stream' then
	if redis.call('MEMORY', 'USAGE', inbox, 'SAMPLES', 0) + #letter > tonumber(bytes) then return 0 end
	local entry = redis.pcall('XADD', inbox, 'MAXLEN', '~', letters, '*', from, letter)
	if type(entry) == 'string' then return 1 end
	if not entry.err:find('exhausted') then return entry end
end
redis.call('DEL', inbox)
redis.call('XADD', inbox, '*', from, letter)
return redis.call('PEXPIRE', inbox, ttl)
`

func (n *Node) send(ctx context.Context, to string, l letter, body []byte) error {
	inbox, record := n.keys.inbox(to), seal(n.opts.Key, letterLabel(n.opts.ID, to), l, body)
	if len(record) <= smallLetter {
		err := n.client.XAdd(ctx, &redis.XAddArgs{
			Stream: inbox, NoMkStream: true, MaxLen: maxLetters, Approx: true, Values: []any{n.opts.ID, record},
		}).Err()
		if !errors.As(err, new(redis.Error)) { // which redis.Nil is too
			return err
		}
	}
	taken, err := deliverScript.run(ctx, n.client, []string{inbox}, n.opts.ID, record, maxLetters, maxInbox, inboxTTL.Milliseconds()).Bool()
	if err == nil && !taken {
		return ErrBusy
	}
	return err
}

// An inbox is the goroutine that reads this watcher's letters.
type inbox struct {
	*Node
	key string

	// These have been read, and are still in Redis.
	unswept []string
	bytes   int
	since   time.Time

	handlers, handled atomic.Int64
}

func (n *Node) readInbox() {
	in := &inbox{Node: n, key: n.keys.inbox(n.opts.ID)}
	for n.ctx.Err() == nil {
		if in.step() != nil { // the heart tells of failures
			n.pause()
		}
	}
}

// step reads from the origin after every sweep. So entry ids that went
// backwards delay a letter by a few beats at most.
func (in *inbox) step() error {
	cursor := origin
	if len(in.unswept) > 0 {
		cursor = in.unswept[len(in.unswept)-1]
	}
	entries, err := in.read(in.ctx, in.key, cursor, true)
	if in.ctx.Err() != nil {
		return nil // the letters may be for this watcher's next run
	}
	for _, e := range entries {
		if len(in.unswept) == 0 {
			in.since = time.Now()
		}
		in.unswept, in.bytes = append(in.unswept, e.id), in.bytes+len(e.record)
		in.open(e)
	}
	ctx, cancel := context.WithTimeout(in.ctx, patience)
	defer cancel()
	switch {
	case isWrongType(err):
		in.reportJunk()
		return in.client.Del(ctx, in.key).Err()
	case len(in.unswept) > 0 && (len(in.unswept) >= sweepLetters || in.bytes >= sweepBytes || time.Since(in.since) >= waitBeats*in.opts.Beat):
		return in.sweep(ctx)
	}
	return err
}

// sweep starts over even if it fails: the gate stops what is read twice.
func (in *inbox) sweep(ctx context.Context) error {
	_, err := in.client.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.XDel(ctx, in.key, in.unswept...)
		p.PExpire(ctx, in.key, inboxTTL)
		return nil
	})
	in.unswept, in.bytes = nil, 0
	return err
}

func (in *inbox) open(e entry) {
	l, body, ok := unseal[letter](in.opts.Key, letterLabel(e.author, in.opts.ID), e.record)
	switch {
	case !ok:
		in.reportJunk()
	case l.Outcome == "":
		in.receive(e.author, l, body)
	case l.Epoch == in.epoch:
		in.calls.answer(l.Number, e.author, reply{l.Outcome, body})
	}
}

// receive never waits for a handler, which may itself be waiting for a reply.
func (in *inbox) receive(from string, call letter, body []byte) {
	size := int64(len(body))
	switch admission := in.gate.admit(call); {
	case admission == repeated:
	case admission == misaddressed:
		in.answer(from, call, reply{outcome: restarted})
	case in.handlers.Load() >= maxHandlers || in.handled.Load()+size > maxHandled:
		in.answer(from, call, reply{outcome: busy})
	default:
		in.handlers.Add(1)
		in.handled.Add(size)
		go func() {
			defer in.handlers.Add(-1)
			defer in.handled.Add(-size)
			in.answer(from, call, in.handle(from, call, body))
		}()
	}
}

func (n *Node) handle(from string, call letter, body []byte) reply {
	ctx := n.ctx
	if call.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.Timeout)
		defer cancel()
	}
	if m, _ := n.roster.get(from); m.card.Epoch != call.Epoch {
		_ = n.refresh(ctx) // so that a call back need not fail once
	}
	var answer []byte
	if n.opts.Handle != nil {
		answer = n.opts.Handle(ctx, Peer{ID: from, Host: call.Host}, call.Method, body)
	}
	if len(answer) > MaxBody {
		return reply{outcome: tooLarge}
	}
	return reply{served, answer}
}

func (n *Node) answer(to string, call letter, r reply) {
	ctx, cancel := context.WithTimeout(n.ctx, patience)
	defer cancel()
	l := letter{Epoch: call.Epoch, Number: call.Number, Outcome: r.outcome}
	// Any other failure is left to the caller's deadline.
	if err := n.send(ctx, to, l, r.body); errors.Is(err, ErrBusy) {
		l.Outcome = busy
		_ = n.send(ctx, to, l, nil)
	}
}
