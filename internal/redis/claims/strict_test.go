package claims

import (
	"errors"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// strictBesideAnother returns a strict watcher that is ready to grant.
func strictBesideAnother(t *testing.T) (server *redisserver.Server, strict, other *guardkit.Watcher) {
	t.Parallel()
	server = redisserver.Start(t)
	strict = guardkit.NewWatcher(t, NewStrict(server.Client(), "gpu01", "strict"))
	awaitsRefill(t, strict)
	return server, strict, watcher(t, server.Client(), "other")
}

// awaitsRefill checks that nothing is granted although Redis works, and skips the wait.
func awaitsRefill(t *testing.T, w *guardkit.Watcher) {
	t.Helper()
	w.Recover()
	w.Recover()
	if err := w.Claim(w.Lease("early", 1)); !errors.Is(err, errRefilling) {
		t.Fatalf("a claim before the others' are back gave %v", err)
	}
	g := w.Guard.(*redisGuard)
	g.recovered = g.recovered.Add(-refillTime)
}

func TestStrictGrantsNothingUntilRedisIsBackAndFilled(t *testing.T) {
	for name, fault := range map[string]struct{ begin, end func(*redisserver.Server) }{
		"down":    {(*redisserver.Server).Kill, (*redisserver.Server).Restart},
		"emptied": {func(s *redisserver.Server) { s.Do("flushall") }, func(*redisserver.Server) {}},
		"read-only": {
			func(s *redisserver.Server) { s.Do("config", "set", "min-replicas-to-write", "1") },
			func(s *redisserver.Server) { s.Do("config", "set", "min-replicas-to-write", "0") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, strict, other := strictBesideAnother(t)
			other.Granted(other.Lease("never seen", 0))
			fault.begin(server)
			for gpu := range 2 {
				if strict.Claim(strict.Lease("meanwhile", gpu)) == nil {
					t.Fatalf("GPU %d was granted", gpu)
				}
			}
			fault.end(server)
			awaitsRefill(t, strict)
			other.Recover()
			strict.Held(strict.Lease("1", 0))
			strict.Granted(strict.Lease("2", 1))
			other.Sees("1")
		})
	}
}

func TestStrictHonoursALostClaimWhileItsHolderLives(t *testing.T) {
	server, strict, other := strictBesideAnother(t)
	other.Granted(other.Lease("never put back", 0))
	strict.Sees("0")
	server.Do("flushall")
	awaitsRefill(t, strict)
	strict.Pass(2 * lostClaimTimeout)
	strict.Sees("0")
	strict.Held(strict.Lease("1", 0))
}
