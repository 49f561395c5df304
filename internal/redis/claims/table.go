package claims

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
)

const (
	version = 1
	// keyTTL is how long the key of a host that no longer writes stays in Redis.
	keyTTL = 30 * 24 * time.Hour
	// maxRecordSize is far more than a watcher writes, even with every GPU shared.
	maxRecordSize = 4 << 20
)

// A record is all that one watcher holds. It stays for a while when empty,
// so that others can tell a released claim from one that Redis lost.
type record struct {
	Version int `json:"version"`
	// Stamp, in Unix microseconds, grows with every write by the record's watcher.
	Stamp  int64         `json:"stamp"`
	Claims []guard.Claim `json:"claims"`
}

// decode returns false for an invalid value. Of a newer record it reads only the version.
func decode(value string) (record, bool) {
	var r record
	var head struct{ Version int }
	if len(value) > maxRecordSize || json.Unmarshal([]byte(value), &head) != nil || head.Version < 1 {
		return r, false
	}
	if head.Version > version {
		return record{Version: head.Version}, true
	}
	return r, json.Unmarshal([]byte(value), &r) == nil
}

// fields is a hash: encoded records, by the id of their watcher.
type fields map[string]string

// A table is the one hash that the watchers of a host share.
type table struct {
	client  redis.UniversalClient
	breaker *redisconn.Breaker
	script  *redis.Script
	key     string
}

func newTable(client redis.UniversalClient, host string) table {
	key := "gpuwatch:claims:{" + host + "}"
	return table{client, redisconn.NewBreaker(client, key), redis.NewScript(swapScript), key}
}

// wrongType stands for a key that is no hash. No watcher has an empty id.
const wrongType = ""

func (t table) read(ctx context.Context) (found fields, err error) {
	err = t.breaker.Do(func() error {
		found, err = t.client.HGetAll(ctx, t.key).Result()
		return err
	})
	if redis.HasErrorPrefix(err, "WRONGTYPE") {
		return fields{wrongType: ""}, nil
	}
	return found, err
}

// swapScript changes the hash only if it still is as the caller saw it, so all
// deciding can be done in Go, and a repeat of the same call changes nothing.
// ARGV is the key's time to live, the number of fields seen, those fields with
// their values, and then the changes, where an empty value deletes. It returns
// whether it made them, and the hash.
const swapScript = `
local key, last = KEYS[1], 2 + 2 * ARGV[2]
local found = redis.pcall('HGETALL', key)
local wrongType = found.err and redis.call('TYPE', key).ok ~= 'hash'
if wrongType then found = {'', ''} elseif found.err then return found end

local seen = {}
for i = 3, last, 2 do seen[ARGV[i]] = ARGV[i + 1] end
local same = #found == last - 2
for i = 1, #found, 2 do same = same and seen[found[i]] == found[i + 1] end
if not same then table.insert(found, 1, 'stale') return found end

if wrongType then redis.call('DEL', key) end
for i = last + 1, #ARGV, 2 do
	if ARGV[i + 1] == '' then redis.call('HDEL', key, ARGV[i]) else redis.call('HSET', key, ARGV[i], ARGV[i + 1]) end
end
redis.call('PEXPIRE', key, ARGV[1])
found = redis.call('HGETALL', key)
table.insert(found, 1, 'done')
return found`

// swap makes the changes if the hash is still seen, and returns it as it is now.
func (t table) swap(ctx context.Context, seen, changes fields) (found fields, done bool, err error) {
	args := []string{fmt.Sprint(keyTTL.Milliseconds()), fmt.Sprint(len(seen))}
	for _, hash := range []fields{seen, changes} {
		for field, value := range hash {
			args = append(args, field, value)
		}
	}
	var reply []string
	if err := t.breaker.Do(func() error {
		reply, err = t.script.Run(ctx, t.client, []string{t.key}, args).StringSlice()
		return err
	}); err != nil {
		return nil, false, err
	}
	found = fields{}
	for i := 1; i+1 < len(reply); i += 2 {
		found[reply[i]] = reply[i+1]
	}
	return found, len(reply) > 0 && reply[0] == "done", nil
}
