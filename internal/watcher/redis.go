package watcher

import (
	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/compat/lazydl"
	"github.com/gpuwatch/gpuwatch/internal/compat/pool"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/redis/claims"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
)

// openGuards makes those that the config asks for. A dry run has none, for
// they reap and write.
func (w *Watcher) openGuards() (err error) {
	add := func(key, url string, newGuard func(redis.UniversalClient) guard.Guard) {
		if url == "" || err != nil || w.options.DryRun {
			return
		}
		client, openErr := redisconn.Open(url)
		if openErr != nil {
			err = invalidf("%s: %v", key, openErr)
			return
		}
		w.guards.add(key, redisconn.Describe(url), newGuard(client))
	}
	add(sharedStore, w.cfg.Store.Redis, func(c redis.UniversalClient) guard.Guard { return claims.New(c, w.host, w.db.ID()) })
	if l := w.cfg.Compat.Lazydl; l != nil {
		add("compat.lazydl", l.Redis, func(c redis.UniversalClient) guard.Guard { return lazydl.NewGuard(c, l.Prefix, w.host) })
	}
	if p := w.cfg.Compat.Pool; p != nil {
		add("compat.pool", p.Redis, func(c redis.UniversalClient) guard.Guard { return pool.NewGuard(c, p.Prefix, w.host, w.db.ID()) })
	}
	return err
}

const sharedStore = "store.redis"
