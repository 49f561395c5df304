package lazydl

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	infoKeyStart = "GPU info --> "
	// namesKey holds the name of each GPU's info key, which changes with its readings.
	namesKey = "gpuwatch:lazydl:names"

	// publishInterval keeps a burst of Syncs from writing the same again and again.
	publishInterval = 500 * time.Millisecond
	// publishedTTL is how long readings stay once nothing refreshes them.
	publishedTTL = time.Minute
	// scanInterval is the time between two searches for info keys that others wrote.
	scanInterval = time.Minute
)

// publishScript replaces the keys of all GPUs in one step, so that a reader
// never finds two info keys for a GPU, or none. KEYS are the hash of names and
// then info keys to delete. ARGV is a time to live and the start of all info
// keys, and then for each GPU its info key and value, and its process key and value.
const publishScript = `
local names = redis.pcall('HKEYS', KEYS[1])
for _, name in ipairs(names) do
	if name:sub(1, #ARGV[2]) == ARGV[2] then redis.call('DEL', name) end
end
for _, key in ipairs(KEYS) do redis.call('DEL', key) end
for i = 3, #ARGV, 4 do
	redis.call('SET', ARGV[i], ARGV[i + 1], 'PX', ARGV[1])
	redis.call('HSET', KEYS[1], ARGV[i], '')
	if ARGV[i + 3] == '' then redis.call('DEL', ARGV[i + 2]) else redis.call('SET', ARGV[i + 2], ARGV[i + 3], 'PX', ARGV[1]) end
end
return redis.call('PEXPIRE', KEYS[1], ARGV[1])`

// A publisher writes the GPUs' state to Redis.
type publisher struct {
	client redis.UniversalClient
	prefix string
	// published and scanned are the times of snapshots.
	published, scanned time.Time
}

func (p *publisher) publish(ctx context.Context, now *sampler.Snapshot) error {
	if now == nil || now.Time.Sub(p.published).Abs() < publishInterval {
		return nil
	}
	keys := []string{p.prefix + namesKey}
	scan := now.Time.Sub(p.scanned).Abs() >= scanInterval
	if scan {
		found := p.client.Scan(ctx, 0, escapeGlob(p.prefix)+infoKeyStart+"* utilization *", 1000).Iterator()
		keys = slices.AppendSeq(keys, found.Vals(ctx))
		if err := found.Err(); err != nil {
			return err
		}
	}

	args := []string{fmt.Sprint(publishedTTL.Milliseconds()), p.prefix + infoKeyStart}
	for _, gpu := range now.GPUs {
		info := describeGPU(gpu)
		// Neither can fail to encode: they hold only strings and integers.
		infoValue, _ := json.Marshal(info)
		var processValue []byte
		if len(gpu.Processes) > 0 {
			processValue, _ = json.Marshal(describeProcesses(gpu, now.Time))
		}
		args = append(args,
			fmt.Sprintf("%s%s%d utilization %s  Free memory %s", p.prefix, infoKeyStart, gpu.Index, info.Util, info.Free), string(infoValue),
			fmt.Sprintf("%sGPU %d processes", p.prefix, gpu.Index), string(processValue))
	}
	if err := p.client.Eval(ctx, publishScript, keys, args).Err(); err != nil {
		return err
	}
	if p.published = now.Time; scan {
		p.scanned = now.Time
	}
	return nil
}

func escapeGlob(s string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`).Replace(s)
}
