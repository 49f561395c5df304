package fleet

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// An inbox drops its oldest messages beyond maxMessages, and refuses a message
	// above smallMessage once it holds maxInbox bytes. That bounds it at about
	// 64 MiB, and lets most messages travel without a script.
	maxMessages  = 2048
	smallMessage = 16 << 10
	maxInbox     = 32 << 20
	// inboxTTL is how long an inbox outlives its reader.
	inboxTTL = 10 * time.Minute

	// Messages that have been read are removed together, at one of these limits.
	deleteAfterMessages = 128
	deleteAfterBytes    = 1 << 20

	// Calls beyond these bounds on those being handled are refused as busy.
	maxHandlers     = 1024
	maxHandlerBytes = 64 << 20
)

// deliverScript does all that a plain XADD cannot: it makes an inbox that
// expires, replaces a broken one, and returns 0 if there is no room.
const deliverScript script = `
local inbox, from, message, messages, bytes, ttl = KEYS[1], unpack(ARGV)
if redis.call('TYPE', inbox).ok == 'stream' then
	if redis.call('MEMORY', 'USAGE', inbox, 'SAMPLES', 0) + #message > tonumber(bytes) then return 0 end
	local entry = redis.pcall('XADD', inbox, 'MAXLEN', '~', messages, '*', from, message)
	if type(entry) == 'string' then return 1 end
	if not entry.err:find('exhausted') then return entry end
end
redis.call('DEL', inbox)
redis.call('XADD', inbox, '*', from, message)
return redis.call('PEXPIRE', inbox, ttl)
`

func (n *Node) send(ctx context.Context, to string, l message, body []byte) error {
	inbox, record := n.keys.inbox(to), seal(n.opts.Key, messageLabel(n.opts.ID, to), l, body)
	if len(record) <= smallMessage {
		err := n.client.XAdd(ctx, &redis.XAddArgs{
			Stream: inbox, NoMkStream: true, MaxLen: maxMessages, Approx: true, Values: []any{n.opts.ID, record},
		}).Err()
		if !errors.As(err, new(redis.Error)) { // which redis.Nil is too
			return err
		}
	}
	taken, err := deliverScript.run(ctx, n.client, []string{inbox}, n.opts.ID, record, maxMessages, maxInbox, inboxTTL.Milliseconds()).Bool()
	if err == nil && !taken {
		return ErrBusy
	}
	return err
}

// An inbox is the goroutine that reads this watcher's messages.
type inbox struct {
	*Node
	key string

	// These have been read, and are still in Redis.
	readIDs []string
	bytes   int
	since   time.Time

	handlers, handlerBytes atomic.Int64
}

func (n *Node) readInbox() {
	in := &inbox{Node: n, key: n.keys.inbox(n.opts.ID)}
	for n.ctx.Err() == nil {
		if in.step() != nil { // the heartbeat reports failures
			n.pause()
		}
	}
}

// step reads from the start after every deletion. So entry ids that went
// backwards delay a message by a few beats at most.
func (in *inbox) step() error {
	cursor := streamStart
	if len(in.readIDs) > 0 {
		cursor = in.readIDs[len(in.readIDs)-1]
	}
	entries, err := in.read(in.ctx, in.key, cursor, true)
	if in.ctx.Err() != nil {
		return nil // the messages may be for this watcher's next run
	}
	for _, e := range entries {
		if len(in.readIDs) == 0 {
			in.since = time.Now()
		}
		in.readIDs, in.bytes = append(in.readIDs, e.id), in.bytes+len(e.record)
		in.open(e)
	}
	ctx, cancel := context.WithTimeout(in.ctx, commandTimeout)
	defer cancel()
	switch {
	case isWrongType(err):
		in.reportInvalidData()
		return in.client.Del(ctx, in.key).Err()
	case len(in.readIDs) > 0 && (len(in.readIDs) >= deleteAfterMessages || in.bytes >= deleteAfterBytes || time.Since(in.since) >= waitBeats*in.opts.Beat):
		return in.deleteRead(ctx)
	}
	return err
}

// deleteRead starts over even if it fails: the call filter stops what is read twice.
func (in *inbox) deleteRead(ctx context.Context) error {
	_, err := in.client.Pipelined(ctx, func(p redis.Pipeliner) error {
		p.XDel(ctx, in.key, in.readIDs...)
		p.PExpire(ctx, in.key, inboxTTL)
		return nil
	})
	in.readIDs, in.bytes = nil, 0
	return err
}

func (in *inbox) open(e entry) {
	l, body, ok := unseal[message](in.opts.Key, messageLabel(e.author, in.opts.ID), e.record)
	switch {
	case !ok:
		in.reportInvalidData()
	case l.Outcome == "":
		in.receive(e.author, l, body)
	case l.Epoch == in.epoch:
		in.calls.answer(l.Number, e.author, reply{l.Outcome, body})
	}
}

// receive never waits for a handler, which may itself be waiting for a reply.
func (in *inbox) receive(from string, call message, body []byte) {
	size := int64(len(body))
	switch result := in.filter.check(call); {
	case result == repeated:
	case result == wrongFilterID:
		in.answer(from, call, reply{outcome: restarted})
	case in.handlers.Load() >= maxHandlers || in.handlerBytes.Load()+size > maxHandlerBytes:
		in.answer(from, call, reply{outcome: busy})
	default:
		in.handlers.Add(1)
		in.handlerBytes.Add(size)
		go func() {
			defer in.handlers.Add(-1)
			defer in.handlerBytes.Add(-size)
			in.answer(from, call, in.handle(from, call, body))
		}()
	}
}

func (n *Node) handle(from string, call message, body []byte) reply {
	ctx := n.ctx
	if call.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, call.Timeout)
		defer cancel()
	}
	if m, _ := n.members.get(from); m.registration.Epoch != call.Epoch {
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

func (n *Node) answer(to string, call message, r reply) {
	ctx, cancel := context.WithTimeout(n.ctx, commandTimeout)
	defer cancel()
	l := message{Epoch: call.Epoch, Number: call.Number, Outcome: r.outcome}
	// Any other failure is left to the caller's deadline.
	if err := n.send(ctx, to, l, r.body); errors.Is(err, ErrBusy) {
		l.Outcome = busy
		_ = n.send(ctx, to, l, nil)
	}
}
