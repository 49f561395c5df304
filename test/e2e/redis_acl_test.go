package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

func TestTheDocumentedACLIsEnoughForAClusterOfRedis62(t *testing.T) {
	t.Parallel()
	// Redis 6.2 counts all of CLUSTER as dangerous, and later ones only parts of it.
	rules := documentedFleetACL(t)[1:]
	rules = slices.Insert(rules, slices.Index(rules, "-@dangerous"), "-cluster")
	cluster := redisserver.StartCluster(t)
	for _, node := range cluster.Nodes {
		node.Do(append([]string{"acl", "setuser"}, rules...)...)
	}
	f := newFleetLab(t, strings.Replace(cluster.URL(), "://", "://gpuwatch:PASSWORD@", 1), "")
	owner := f.machine(1)
	if r := owner.Try("check"); strings.Contains(r.Stderr, "NOPERM") {
		t.Fatalf("check says %+v", r)
	}
	owner.Watch()
	f.join(1)
	owner.AwaitJob(fleetJob(owner, "gpu02", "true"), "succeeded")
	if failures := owner.Events(event.StoreFailed); len(failures) > 0 {
		t.Errorf("the watcher says %+v", failures)
	}
}
