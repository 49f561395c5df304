package fleet

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// directoryScript adds this fleet to the directory, and returns the name and a
// host of each other fleet that has done so lately.
const directoryScript script = luaNow + `
local directory, fleet, host, ttl = KEYS[1], unpack(ARGV)
local size = redis.pcall('HLEN', directory)
if type(size) ~= 'number' or size > 64 then redis.call('DEL', directory) end
local t, all, others = now(), redis.call('HGETALL', directory), {}
for i = 1, #all, 2 do
	local expiry, name = all[i + 1]:match('^(%d+) (.*)$')
	if not expiry or tonumber(expiry) < t then
		redis.call('HDEL', directory, all[i])
	elseif all[i] ~= fleet then
		table.insert(others, all[i]:sub(1, 64))
		table.insert(others, name:sub(1, 255))
	end
end
redis.call('HSET', directory, fleet, string.format('%d ', t + ttl) .. host)
redis.call('PEXPIRE', directory, ttl)
return others
`

// checkOtherFleets reports the watchers that this one cannot talk to. What they say
// there is not sealed, so it leads to nothing but a report.
func (h *heartbeat) checkOtherFleets(ctx context.Context) error {
	ttl := 2 * maintenanceBeats * h.opts.Beat
	others, err := directoryScript.run(ctx, h.client, []string{directoryKey}, h.keys.fleet, h.opts.Host, ttl.Milliseconds()).StringSlice()
	for ; len(others) >= 2; others = others[2:] {
		if problem := conflict(others[0], others[1]); problem != "" {
			h.reportAbout(others[0], problem)
		}
	}
	return err
}

// conflict says why a watcher here cannot work with one of another fleet. It is
// empty for junk, and where it is the other that must be upgraded.
func conflict(fleet, host string) string {
	var theirs int
	switch _, err := fmt.Sscanf(fleet, "v%d:", &theirs); {
	case err != nil || theirs < format:
		return ""
	case theirs > format:
		return fmt.Sprintf("the watcher on %s uses fleet format %d and this one format %d, so they cannot work together; upgrade gpuwatch here", host, theirs, format)
	}
	return fmt.Sprintf("the watcher on %s has another fleet key, so it cannot work with this one; copy one store.key_file to all hosts", host)
}

// Conflicts says what a watcher with this key would report of the others on this
// Redis. It writes nothing.
func Conflicts(ctx context.Context, client redis.Cmdable, key Key) ([]string, error) {
	now, err := client.Time(ctx).Result()
	if err != nil {
		return nil, err
	}
	directory, err := client.HGetAll(ctx, directoryKey).Result()
	delete(directory, keysOf(key).fleet)
	var problems []string
	for fleet, entry := range directory {
		until, host, _ := strings.Cut(entry, " ")
		expiry, _ := strconv.ParseInt(until, 10, 64) // junk has expired
		if problem := conflict(fleet, host); problem != "" && expiry >= now.UnixMilli() {
			problems = append(problems, problem)
		}
	}
	slices.Sort(problems)
	return problems, err
}
