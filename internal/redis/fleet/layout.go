package fleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
)

const (
	namespace = "gpuwatch:fleet:"
	// lobbyKey is the one key that all formats and all fleet keys share. Its
	// layout can never change: a hash from "vFORMAT:FINGERPRINT" to "EXPIRY HOST".
	lobbyKey = namespace + "lobby"
)

// keys names what a fleet keeps in Redis. Each format and fleet key has names
// of its own, so a record that does not open is junk, never a stranger's.
type keys struct {
	fleet string // vFORMAT:FINGERPRINT
	// These share a hash tag, for the scripts.
	index  string // hash: the era, each watcher's entry on each board, and who told what
	beats  string // sorted set: present watchers, by their last beat
	pulses string // hash: a pulse by watcher
	cards  string // board
	posts  string // board
}

func keysOf(k Key) keys {
	fleet := fmt.Sprintf("v%d:%s", format, k.fingerprint())
	p := namespace + "{" + fleet + "}:"
	return keys{fleet, p + "index", p + "beats", p + "pulses", p + "cards", p + "posts"}
}

// inbox has no hash tag, so that calls spread over a Cluster.
func (k keys) inbox(id string) string { return namespace + k.fleet + ":inbox:" + id }

// A script is Lua that is safe to run twice.
type script string

var compiled sync.Map // script to *redis.Script, filled on first use

func (s script) run(ctx context.Context, client redis.Scripter, keys []string, args ...any) *redis.Cmd {
	c, ok := compiled.Load(s)
	if !ok {
		c, _ = compiled.LoadOrStore(s, redis.NewScript(string(s)))
	}
	return c.(*redis.Script).Run(ctx, client, keys, args...)
}

// run runs a script that starts with the prelude.
func (n *Node) run(ctx context.Context, s script, args ...any) *redis.Cmd {
	k := n.keys
	return s.run(ctx, n.client, []string{k.index, k.beats, k.pulses, k.cards, k.posts},
		append(args, rand.Text(), (ForgetAfter*2).Milliseconds())...)
}

const luaNow = `
local function now()
	local t = redis.call('TIME')
	return t[1] * 1000 + math.floor(t[2] / 1000)
end
`

// A board is a stream that holds only each watcher's latest record, so one read
// from any cursor brings a reader up to date. The era changes whenever a board
// starts afresh, which makes all cursors void.
const prelude = luaNow + `
local index, beats, pulses, cards, posts = unpack(KEYS)
local ttl, random = table.remove(ARGV), table.remove(ARGV)

local function field(board, id) return (board == cards and 'card:' or 'post:') .. id end

local function unpin(board, id)
	local entry = redis.call('HGET', index, field(board, id))
	if entry then redis.pcall('XDEL', board, entry) end
end

local function pin(board, id, record)
	unpin(board, id)
	local entry = redis.pcall('XADD', board, 'NOMKSTREAM', '*', id, record)
	if type(entry) == 'table' and not entry.err:find('exhausted') then error(entry) end
	if type(entry) ~= 'string' then
		redis.call('DEL', board)
		entry = redis.call('XADD', board, '*', id, record)
		redis.call('PEXPIRE', board, ttl)
		redis.call('HSET', index, 'era', random)
	end
	redis.call('HSET', index, field(board, id), entry)
	return entry
end

local function beatSince(id, cutoff)
	local score = redis.call('ZSCORE', beats, id)
	return score and tonumber(score) > tonumber(cutoff)
end
`

const clockScript script = prelude + `return now()`

// beatScript returns the time, the era, the latest card's entry, which of the
// watcher's two entries are still there, and then who is overdue.
const beatScript script = prelude + `
local id, pulse, card, post, staleAfter = unpack(ARGV)
local function has(board, entry)
	return entry ~= '' and redis.call('XRANGE', board, entry, entry)[1] and entry or ''
end
local t = now()
redis.call('HSET', pulses, id, pulse)
redis.call('ZADD', beats, t, id)
local top = redis.call('XREVRANGE', cards, '+', '-', 'COUNT', 1)[1]
return {
	string.format('%d', t), redis.call('HGET', index, 'era') or '', top and top[1] or '0-0',
	has(cards, card), has(posts, post),
	unpack(redis.call('ZRANGEBYSCORE', beats, '-inf', t - staleAfter, 'LIMIT', 0, 32))}
`

const (
	cardScript script = prelude + `return pin(cards, ARGV[1], ARGV[2])`
	postScript script = prelude + `return pin(posts, ARGV[1], ARGV[2])`
)

// absentScript pins a watcher's card, or returns 1 if it has beaten since the cutoff.
const absentScript script = prelude + `
local id, card, cutoff = unpack(ARGV)
if beatSince(id, cutoff) then return 1 end
pin(cards, id, card)
unpin(posts, id)
redis.call('ZREM', beats, id)
return 0
`

// forgetScript removes all trace of a watcher that has not beaten since the cutoff.
const forgetScript script = prelude + `
local id, cutoff = unpack(ARGV)
if beatSince(id, cutoff) then return 0 end
unpin(cards, id)
unpin(posts, id)
redis.call('HDEL', index, field(cards, id), field(posts, id), 'host.lost:' .. id, 'host.recovered:' .. id)
redis.call('HDEL', pulses, id)
return redis.call('ZREM', beats, id)
`

// tellScript returns 1 to the first watcher that asks to tell of an occasion.
const tellScript script = prelude + `
local topic, occasion, teller = unpack(ARGV)
local told = redis.call('HGET', index, topic) or ''
if told:sub(1, #occasion) ~= occasion then
	told = occasion .. teller
	redis.call('HSET', index, topic, told)
end
return told == occasion .. teller and 1 or 0
`

// enrolScript makes overdue those of these watchers that have no beat, or one
// from the future.
const enrolScript script = prelude + `
redis.call('ZREMRANGEBYSCORE', beats, now() + 1, '+inf')
for _, id in ipairs(ARGV) do redis.call('ZADD', beats, 'NX', 0, id) end
return 0
`

// renewScript keeps the keys from expiring, as they do once the fleet is gone.
const renewScript script = prelude + `
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, ttl) end
return 0
`

// repairScript removes the keys of a wrong type.
const repairScript script = prelude + `
for i, want in ipairs{'hash', 'zset', 'hash', 'stream', 'stream'} do
	local got = redis.call('TYPE', KEYS[i]).ok
	if got ~= want and got ~= 'none' then
		redis.call('DEL', KEYS[i])
		redis.call('HSET', index, 'era', random)
	end
end
return 0
`
