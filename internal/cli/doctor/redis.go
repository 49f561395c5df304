package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/redis/fleet"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
)

// examineRedis looks at each server that the config names, and at the fleet's key.
func examineRedis(ctx context.Context, cfg *config.Config) []Row {
	if cfg == nil {
		return nil
	}
	if err := cfg.Unresolved("store", "compat"); err != nil {
		return []Row{{"redis", Warn, "it was not checked: " + oneLine(err.Error()), "run this in a shell that has the watcher's variables"}}
	}
	servers := cfg.RedisServers()
	if len(servers) == 0 {
		return []Row{ok("redis", "the config gives none")}
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	rows := make([][]Row, len(servers))
	var tasks sync.WaitGroup
	for i, server := range servers {
		tasks.Go(func() {
			client, err := redisconn.Open(server.URL)
			if err != nil {
				rows[i] = []Row{{"redis", Fail, err.Error(), "correct the URL at " + server.Place}}
				return
			}
			defer client.Close()
			if rows[i] = serverRows(ctx, client, server); !Failed(rows[i]) && server.URL == cfg.Store.Redis && cfg.Store.KeyFile != "" {
				rows[i] = append(rows[i], fleetRow(ctx, client, cfg.Store.KeyFile))
			}
		})
	}
	tasks.Wait()
	return slices.Concat(rows...)
}

func serverRows(ctx context.Context, client redis.UniversalClient, server config.RedisServer) (rows []Row) {
	const name = "redis"
	where := redisconn.Describe(server.URL)
	advice, err := redisconn.Advise(ctx, client)
	switch {
	case err != nil:
		return []Row{{name, Fail, fmt.Sprintf("%s cannot be used: %v", where, redisconn.Scrub(err, server.URL)), "start it, or correct the URL at " + server.Place}}
	case len(advice) == 0:
		return []Row{ok(name, "%s answers, and its settings are right", where)}
	}
	for _, line := range advice {
		row := failure(name, where+": "+line, "see docs/redis.md")
		row.Status = Warn
		rows = append(rows, row)
	}
	return rows
}

func fleetRow(ctx context.Context, client redis.UniversalClient, keyFile string) Row {
	const name, copyKey = "fleet key", "copy store.key_file from a host of the fleet"
	key, err := fleet.ReadKey(keyFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Row{name, Warn, keyFile + " does not exist, so a watcher would make a key and start a fleet of its own", "unless this is the first host, " + copyKey}
	case errors.Is(err, fs.ErrPermission):
		return Row{name, Warn, "you may not read " + keyFile + ", so it was not checked", "run this as the watcher's user"}
	case err != nil:
		return failure(name, err.Error(), copyKey)
	}
	switch conflicts, err := fleet.Conflicts(ctx, client, key); {
	case err != nil:
		return Row{name, Fail, fmt.Sprintf("the fleet cannot be looked at: %v", err), "give the Redis user the rules in docs/fleet.md"}
	case len(conflicts) > 0:
		return failure(name, conflicts[0], copyKey)
	}
	return ok(name, "every watcher on this Redis has the key in %s", keyFile)
}
