package pool

import (
	"slices"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
)

func FuzzState(f *testing.F) {
	const noon = "2026-01-01 12:00:00"
	f.Add("1", noon, "", "")
	f.Add("4294967296", "9999-12-31 23:59:59", "null", `{"version":2}`)
	f.Add("7", noon, `{"version":1,"request":"r","holder":{"boot":"earlier","pid":7}}`, `{"version":1,"process":{"pid":-1}}`)
	f.Add("", noon, `{"version":1,"leases":[{"watcher":"b","claim":{"id":"\n","user":"\u001b[2J","shared":true}}]}`, "[")
	f.Add("", noon, `{"version":1,"leases":[{"watcher":"b","claim":{"shared":true,"since":"2026-01-01T00:00:00+24:00"}}]}`, "")
	f.Add("", "", `{"version":2,"leases":"later"}`, "")
	f.Fuzz(func(t *testing.T, pid, since, info, waiter string) {
		g := NewGuard(nil, "", "gpu01", "me").(*poolGuard)
		w := guardkit.NewWatcher(t, g)
		g.state = parseState([][]string{{"managed", "", "0", "1"}, {"entry", "0", pid, since, info}, {"waiter", "token", waiter, "1"}})
		view, _ := g.view(nil) // the error names a newer format
		for _, lease := range view.Leases {
			guardkit.CheckLease(t, lease)
		}

		c := &change{keys: g.store.keys, state: g.state}
		c.removeDeadWaiters()
		g.reap(c, 0, w.Now, map[entryKey]time.Time{})
		claim := w.Shared("mine", 0)
		granted := g.refusal(c.state, 0, claim) == nil
		g.reconcile(c, 0, []guard.Claim{claim})
		if c.err != nil {
			t.Fatalf("the entry stops all changes to the pool: %v", c.err)
		}
		mine := func(l watcherLease) bool { return l.Watcher == "me" && l.Claim.ID == "mine" }
		if granted && !slices.ContainsFunc(c.state.leases("0"), mine) {
			t.Errorf("the claim is granted, but is not in the entry %+v", c.state.entries["0"])
		}
	})
}
