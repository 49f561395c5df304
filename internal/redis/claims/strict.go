package claims

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
)

// refillTime is how long the other watchers get to put their claims back. Each looks
// once a second, and may first lose two to a call that hangs.
const refillTime = 5 * time.Second

var errRefilling = errors.New("store.strict is set, so no GPU is granted until Redis has worked for 5 seconds and the other watchers' claims are back")

// NewStrict returns a guard that grants only what Redis has stored, and only once
// Redis is sure to know of the other watchers' claims.
//
// It keeps a record even without claims, and so notices when Redis is emptied. What
// happened just before its start it cannot know, so it begins as after a failure.
func NewStrict(client redis.UniversalClient, host, watcherID string) guard.Guard {
	g := newGuard(client, host, watcherID)
	g.strict, g.others.keepLost, g.failed = true, true, true
	return g
}

// refilling reports whether a strict guard has to wait for the others' claims.
func (g *redisGuard) refilling() bool {
	return g.strict && (g.failed || time.Since(g.recovered) < refillTime)
}
