package claims

import (
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
)

func FuzzRecord(f *testing.F) {
	const dead = `"keepers":[{"boot":"earlier","pid":1}]`
	f.Add(`{"version":1,"stamp":1,"claims":[{"id":"1","user":"bob","uuids":["GPU-0","GPU-9"],` + dead + `}]}`)
	f.Add(`{"version":1,"claims":[{"uuids":["GPU-0"],` + dead + `},{"uuids":["GPU-1"],"since":"2026-01-01T00:00:00+24:00"}]}`)
	f.Add(`{"version":1,"claims":[{"id":"\n","note":"\u001b[2J","uuids":["GPU-1"],"expires":"9999-12-31T23:00:00-02:00"}]}`)
	f.Add(`{"version":1,"stamp":9223372036854775807,"claims":[null]}`)
	f.Add(`{"version":2,"claims":"later"}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, value string) {
		g := New(nil, "gpu01", "me").(*redisGuard)
		w := guardkit.NewWatcher(t, g)
		g.own = append(g.own, w.Lease("mine", 3))
		g.applyHash(fields{"me": value, "other": value})
		g.others.observe(w.Now, false)

		for _, c := range g.others.active() {
			guardkit.CheckLease(t, g.others.lease(c, g.host))
		}
		p, err := g.plan()
		if err != nil {
			t.Fatalf("the value stops this watcher's writes: %v", err)
		}
		for field, written := range p.changes {
			if _, ok := decode(written); !ok && written != "" {
				t.Errorf("%s gets the unreadable value %q", field, written)
			}
		}
		if r, _ := decode(p.changes["me"]); g.versionErr == nil && (len(r.Claims) != 1 || r.Claims[0].ID != "mine") {
			t.Errorf("this watcher's record becomes %q", p.changes["me"])
		}
	})
}
