package fleet

import (
	"context"
	"fmt"
)

// lobbyScript signs the lobby, and returns the fleet and host of each stranger
// that has done so lately.
const lobbyScript script = luaNow + `
local lobby, fleet, host, ttl = KEYS[1], unpack(ARGV)
local size = redis.pcall('HLEN', lobby)
if type(size) ~= 'number' or size > 64 then redis.call('DEL', lobby) end
local t, all, strangers = now(), redis.call('HGETALL', lobby), {}
for i = 1, #all, 2 do
	local expiry, name = all[i + 1]:match('^(%d+) (.*)$')
	if not expiry or tonumber(expiry) < t then
		redis.call('HDEL', lobby, all[i])
	elseif all[i] ~= fleet then
		table.insert(strangers, all[i]:sub(1, 64))
		table.insert(strangers, name:sub(1, 255))
	end
end
redis.call('HSET', lobby, fleet, string.format('%d ', t + ttl) .. host)
redis.call('PEXPIRE', lobby, ttl)
return strangers
`

// visitLobby reports the watchers that this one cannot talk to. What they say
// there is not sealed, so it leads to nothing but a report.
func (h *heart) visitLobby(ctx context.Context) error {
	ttl := 2 * choreBeats * h.opts.Beat
	strangers, err := lobbyScript.run(ctx, h.client, []string{lobbyKey}, h.keys.fleet, h.opts.Host, ttl.Milliseconds()).StringSlice()
	for ; len(strangers) >= 2; strangers = strangers[2:] {
		fleet, host := strangers[0], strangers[1]
		var theirs int
		switch _, err := fmt.Sscanf(fleet, "v%d:", &theirs); {
		case err != nil || theirs < format:
		case theirs > format:
			h.reportAbout(fleet, fmt.Sprintf(
				"the watcher on %s uses fleet format %d and this one format %d, so they cannot work together; upgrade gpuwatch here", host, theirs, format))
		default:
			h.reportAbout(fleet, fmt.Sprintf(
				"the watcher on %s has another fleet key, so it cannot work with this one; copy one store.key_file to all hosts", host))
		}
	}
	return err
}
