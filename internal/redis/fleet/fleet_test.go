package fleet

import (
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// commandsNeeded is all that an ACL must allow.
const commandsNeeded = "+eval +evalsha +time +type +del +pexpire +memory|usage +hget +hgetall +hset +hdel +hlen " +
	"+zadd +zrem +zscore +zrangebyscore +zremrangebyscore +xadd +xread +xdel +xrange +xrevrange"

func TestAFleetWorksOnEveryKindOfRedis(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) string{
		"single":   func(t testing.TB) string { return redisserver.Start(t).URL() },
		"sentinel": func(t testing.TB) string { return redisserver.StartSentinel(t).URL() },
		"cluster":  func(t testing.TB) string { return redisserver.StartCluster(t).URL() },
		"acl": func(t testing.TB) string {
			return redisserver.StartACL(t, "alice", "secret", strings.Fields("~gpuwatch:fleet:* +ping "+commandsNeeded)...).URL()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, start(t))
			a, b, c := l.join("a"), l.join("b"), l.join("c")
			a.awaitPeers("a b c")
			a.call("b", "greet", "hello")
			c.call("c", "greet", "")
			b.call("a", "carry", strings.Repeat("x", MaxBody-100))

			a.Post([]byte("own"))
			b.Post([]byte("one"))
			a.Listen(true)
			a.awaitOffers("b=one")
			c.Post([]byte("two"))
			b.Post(nil)
			a.awaitOffers("c=two")

			c.crash()
			l.awaitNotice(event.HostLost, "c", "silent for")
			a.awaitOffers("")
			a.awaitPeers("a b c(stale)")
			l.join("c")
			l.awaitNotice(event.HostRecovered, "c", "")
			a.reach("c")
			l.wantNotices(0, event.StoreFailed, "a", "")
		})
	}
}
