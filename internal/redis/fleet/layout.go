package fleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"
)

// The names in Redis and the labels of records are fixed by the format, and some
// differ from the Go names: "card" is a registration, "pulse" a state, "letter"
// a message, "era" the generation and "lobby" the directory.
const (
	namespace = "gpuwatch:fleet:"
	// directoryKey is the one key that all formats and all fleet keys share. Its
	// layout can never change: a hash from "vFORMAT:FINGERPRINT" to "EXPIRY HOST".
	directoryKey = namespace + "lobby"
)

// keys names what a fleet keeps in Redis. Each format and fleet key has names
// of its own, so a record that does not open is invalid, never another fleet's.
type keys struct {
	fleet string // vFORMAT:FINGERPRINT
	// These share a hash tag, for the scripts.
	index         string // hash: the generation, each watcher's entry on each stream, and who sent which notice
	beats         string // sorted set: present watchers, by their last beat
	states        string // hash: a state record by watcher
	registrations string // stream
	posts         string // stream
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
	return s.run(ctx, n.client, []string{k.index, k.beats, k.states, k.registrations, k.posts},
		append(args, rand.Text(), (ForgetAfter*2).Milliseconds())...)
}

const luaNow = `
local function now()
	local t = redis.call('TIME')
	return t[1] * 1000 + math.floor(t[2] / 1000)
end
`

// The streams of registrations and posts hold only each watcher's latest record,
// so one read from any cursor brings a reader up to date. The generation changes
// whenever a stream starts afresh, which makes all cursors invalid.
const prelude = luaNow + `
local index, beats, states, registrations, posts = unpack(KEYS)
local ttl, random = table.remove(ARGV), table.remove(ARGV)

local function field(stream, id) return (stream == registrations and 'card:' or 'post:') .. id end

local function remove(stream, id)
	local entry = redis.call('HGET', index, field(stream, id))
	if entry then redis.pcall('XDEL', stream, entry) end
end

local function put(stream, id, record)
	remove(stream, id)
	local entry = redis.pcall('XADD', stream, 'NOMKSTREAM', '*', id, record)
	if type(entry) == 'table' and not entry.err:find('exhausted') then error(entry) end
	if type(entry) ~= 'string' then
		redis.call('DEL', stream)
		entry = redis.call('XADD', stream, '*', id, record)
		redis.call('PEXPIRE', stream, ttl)
		redis.call('HSET', index, 'era', random)
	end
	redis.call('HSET', index, field(stream, id), entry)
	return entry
end

local function beatSince(id, cutoff)
	local score = redis.call('ZSCORE', beats, id)
	return score and tonumber(score) > tonumber(cutoff)
end
`

const clockScript script = prelude + `return now()`

// beatScript returns the time, the generation, the latest registration's entry,
// which of the watcher's two entries are still there, and then who is overdue.
const beatScript script = prelude + `
local id, state, registration, post, staleAfter = unpack(ARGV)
local function has(stream, entry)
	return entry ~= '' and redis.call('XRANGE', stream, entry, entry)[1] and entry or ''
end
local t = now()
redis.call('HSET', states, id, state)
redis.call('ZADD', beats, t, id)
local newest = redis.call('XREVRANGE', registrations, '+', '-', 'COUNT', 1)[1]
return {
	string.format('%d', t), redis.call('HGET', index, 'era') or '', newest and newest[1] or '0-0',
	has(registrations, registration), has(posts, post),
	unpack(redis.call('ZRANGEBYSCORE', beats, '-inf', t - staleAfter, 'LIMIT', 0, 32))}
`

const (
	registerScript script = prelude + `return put(registrations, ARGV[1], ARGV[2])`
	postScript     script = prelude + `return put(posts, ARGV[1], ARGV[2])`
)

// absentScript writes a watcher's registration, or returns 1 if it has beaten
// since the cutoff.
const absentScript script = prelude + `
local id, registration, cutoff = unpack(ARGV)
if beatSince(id, cutoff) then return 1 end
put(registrations, id, registration)
remove(posts, id)
redis.call('ZREM', beats, id)
return 0
`

// forgetScript removes all trace of a watcher that has not beaten since the cutoff.
const forgetScript script = prelude + `
local id, cutoff = unpack(ARGV)
if beatSince(id, cutoff) then return 0 end
remove(registrations, id)
remove(posts, id)
redis.call('HDEL', index, field(registrations, id), field(posts, id), 'host.lost:' .. id, 'host.recovered:' .. id)
redis.call('HDEL', states, id)
return redis.call('ZREM', beats, id)
`

// notifyOnceScript returns 1 to the first watcher that asks to send the notice of
// a loss or its end.
const notifyOnceScript script = prelude + `
local topic, loss, sender = unpack(ARGV)
local sent = redis.call('HGET', index, topic) or ''
if sent:sub(1, #loss) ~= loss then
	sent = loss .. sender
	redis.call('HSET', index, topic, sent)
end
return sent == loss .. sender and 1 or 0
`

// expectBeatsScript makes overdue those of these watchers that have no beat, or one
// from the future.
const expectBeatsScript script = prelude + `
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
