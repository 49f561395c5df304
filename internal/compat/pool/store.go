package pool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxEvents is how many of the newest events stay in the log.
const maxEvents = 10000

// stateScript reads the pool with the prefix ARGV[1]. If that gives the digest
// ARGV[2], it runs the commands in ARGV[3] and returns nothing; otherwise it
// returns the digest and the state. So all deciding is done in Go, each change
// is one step, and a repeat of the same call changes nothing.
const stateScript = `
local prefix, rows = ARGV[1], {}
local function read(kind, key, ...)
	local found = redis.call('TYPE', key).ok
	if found == kind then return redis.call(...) end
	if found ~= 'none' then rows[#rows + 1] = {'broken', key} end
	return {}
end
local function list(row, key)
	for _, item in ipairs(read('list', key, 'LRANGE', key, 0, -1)) do row[#row + 1] = item end
	rows[#rows + 1] = row
	return row
end

if redis.call('EXISTS', prefix .. '_INIT') == 1 then rows[1] = {'init', ''} end
list({'idle', ''}, prefix .. '_IDLE')
local managed = list({'managed', ''}, prefix .. '_MANAGED')
for i = 3, #managed do
	local e = redis.pcall('HMGET', prefix .. '_GPU' .. managed[i], 'PID', 'TIME', 'GPUWATCH')
	rows[#rows + 1] = {'entry', managed[i], e[1] or '', e[2] or '', e[3] or ''}
end
local waiters = read('hash', prefix .. '_WAITING', 'HGETALL', prefix .. '_WAITING')
for i = 1, #waiters, 2 do list({'waiter', waiters[i], waiters[i + 1]}, prefix .. '_WAITING_' .. waiters[i]) end

local state = cjson.encode(rows)
local digest = redis.sha1hex(state)
if digest ~= ARGV[2] then return {digest, state} end

local events = prefix .. '_EVENTS'
if redis.call('TYPE', events).ok ~= 'list' then redis.call('DEL', events) end
for _, command in ipairs(cjson.decode(ARGV[3])) do redis.call(unpack(command)) end
return {}`

// keys is the prefix of a pool's keys.
type keys string

func (k keys) managed() string           { return string(k) + "_MANAGED" }
func (k keys) idle() string              { return string(k) + "_IDLE" }
func (k keys) init() string              { return string(k) + "_INIT" }
func (k keys) events() string            { return string(k) + "_EVENTS" }
func (k keys) host() string              { return string(k) + "_HOST" }
func (k keys) waiting() string           { return string(k) + "_WAITING" }
func (k keys) given(token string) string { return string(k) + "_WAITING_" + token }
func (k keys) entry(gpu string) string   { return string(k) + "_GPU" + gpu }

// A store is a pool's keys in one Redis.
type store struct {
	keys
	client redis.UniversalClient
	script *redis.Script
}

func newStore(client redis.UniversalClient, prefix string) store {
	return store{keys(prefix), client, redis.NewScript(stateScript)}
}

// update calls decide with the current state, and applies its change if the
// state is still the same. Otherwise decide is called again.
func (st store) update(ctx context.Context, decide func(*state, *change)) error {
	var digest string
	var commands []byte
	for {
		reply, err := st.script.Run(ctx, st.client, nil, string(st.keys), digest, commands).StringSlice()
		if err != nil || len(reply) < 2 {
			return err
		}
		var rows [][]string
		if err := json.Unmarshal([]byte(reply[1]), &rows); err != nil {
			return fmt.Errorf("reading the pool: %w", err)
		}
		digest = reply[0]
		c := &change{keys: st.keys, state: parseState(rows), time: time.Now().Format(timeLayout)}
		if decide(c.state, c); len(c.commands) == 0 || c.err != nil {
			return c.err
		}
		commands, _ = json.Marshal(c.commands) // strings always encode
	}
}

// A change is a list of commands that run as one step. It keeps its state in
// line with them, so that one decision can build on another.
type change struct {
	keys
	state    *state
	time     string
	commands [][]string
	err      error
}

func (c *change) do(command ...string) { c.commands = append(c.commands, command) }

func (c *change) log(format string, args ...any) {
	c.do("LPUSH", c.events(), c.time+": "+fmt.Sprintf(format, args...))
	c.do("LTRIM", c.events(), "0", strconv.Itoa(maxEvents-1))
}

// take removes a GPU from the idle list, where the script's double release may
// have put it twice, and names its holder.
func (c *change) take(gpu string, m holderInfo) {
	m.Version = version
	raw, err := json.Marshal(m)
	c.err = errors.Join(c.err, err)
	e := entry{pid: m.pid(), time: c.time, info: m, rawInfo: string(raw)}
	c.remove(gpu)
	c.do("HSET", c.entry(gpu), "TIME", e.time, infoField, e.rawInfo)
	if e.pid != "" {
		c.do("HSET", c.entry(gpu), "PID", e.pid)
	}
	c.state.entries[gpu] = e
}

// makeIdle takes a GPU from its holder, and puts it on the idle list.
func (c *change) makeIdle(gpu string) {
	c.remove(gpu)
	c.do("LPUSH", c.idle(), gpu)
	c.state.idle = append([]string{gpu}, c.state.idle...)
}

// remove takes a GPU out of every place that it can be in.
func (c *change) remove(gpu string) {
	without := func(gpus []string) []string {
		return slices.DeleteFunc(gpus, func(g string) bool { return g == gpu })
	}
	c.do("DEL", c.entry(gpu))
	delete(c.state.entries, gpu)
	c.do("LREM", c.idle(), "0", gpu)
	c.state.idle = without(c.state.idle)
	for token, w := range c.state.waiters {
		if slices.Contains(w.given, gpu) {
			c.do("LREM", c.given(token), "0", gpu)
			w.given = without(w.given)
			c.state.waiters[token] = w
		}
	}
}

// removeWaiter forgets a waiter, and gives back what it was given.
func (c *change) removeWaiter(token string) {
	w, ok := c.state.waiters[token]
	if !ok {
		return
	}
	delete(c.state.waiters, token)
	c.do("HDEL", c.waiting(), token)
	c.do("DEL", c.given(token))
	for _, gpu := range w.given {
		if c.state.isManaged(gpu) {
			c.makeIdle(gpu)
		}
	}
}

// removeDeadWaiters removes the waiters that were killed.
func (c *change) removeDeadWaiters() {
	for token, w := range c.state.waiters {
		if w.Version <= version && !w.Process.Alive() {
			c.removeWaiter(token)
		}
	}
}
