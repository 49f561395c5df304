package redisconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// Advise returns a warning for each setting of the server, or of any master
// of a Cluster, that would hurt. An error means that Redis cannot be used.
func Advise(ctx context.Context, client redis.UniversalClient) ([]string, error) {
	nodes, isCluster := client.(*redis.ClusterClient)
	if !isCluster {
		return advise(ctx, client, false)
	}
	// Unlike the nodes' own clients, this one explains its errors.
	if err := nodes.Ping(ctx).Err(); err != nil {
		return nil, err
	}
	var (
		mu  sync.Mutex
		all []string
	)
	err := nodes.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		warnings, err := advise(ctx, node, true)
		mu.Lock()
		defer mu.Unlock()
		all = append(all, warnings...)
		return err
	})
	slices.Sort(all)
	return slices.Compact(all), err
}

// advise reads INFO, because hosted servers and careful ACLs forbid CONFIG.
func advise(ctx context.Context, node redis.UniversalClient, wantCluster bool) ([]string, error) {
	info := redis.NewInfoCmd(ctx, "info")
	switch err := node.Process(ctx, info); {
	case redis.IsPermissionError(err):
		return []string{"this Redis user may not run INFO, so persistence and eviction were not checked"}, nil
	case err != nil:
		return nil, err
	case info.Item("Server", "redis_mode") == "sentinel":
		return nil, errors.New("this server is a Sentinel: write the URL as redis+sentinel://HOST:PORT/MASTER")
	case info.Item("Cluster", "cluster_enabled") == "1" && !wantCluster:
		return nil, errors.New(clusterHint)
	}

	var warnings []string
	if info.Item("Persistence", "aof_enabled") != "1" {
		warnings = append(warnings, "Redis has appendonly off, so a crash loses its latest writes or all of them; set appendonly yes")
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" && policy != "" {
		warnings = append(warnings, fmt.Sprintf(
			"Redis has maxmemory-policy %s, so it may drop keys when memory is short; set maxmemory-policy noeviction", text.Line(policy)))
	}
	if info.Item("Persistence", "rdb_last_bgsave_status") == "err" || info.Item("Persistence", "aof_last_write_status") == "err" {
		warnings = append(warnings, "Redis failed to write to its disk, and may refuse changes until it can; see its log")
	}
	if info.Item("Replication", "role") == "slave" {
		warnings = append(warnings, "this Redis is a replica, which takes no writes; name its master, or use redis+sentinel://")
	}
	return warnings, nil
}
