package leases

import (
	"cmp"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
)

const usageTable = effect.Table[placement.Usage]("usage")

// ChargeUsage adds the time that leases have been held to their users' use.
func (t *Table) ChargeUsage() {
	const saveEvery = time.Minute // so that a long job costs one commit a minute
	for _, l := range t.byAge {
		if !l.Draft {
			t.charge(l)
		}
	}
	if len(t.byAge) > 0 && t.out.Now().Sub(t.usageSaved) > saveEvery {
		t.saveUsage()
	}
}

func (t *Table) charge(l *entry) {
	t.usage.Charge(l.User.Name, l.Size(), l.charged, t.out.Now())
	l.charged = t.out.Now()
}

func (t *Table) saveUsage() {
	t.usageSaved = t.out.Now()
	usageTable.PutLazily(t.out, effect.Only, t.usage)
}

// Usage returns each user's recent GPU-seconds.
func (t *Table) Usage() map[string]float64 { return t.usage.At(t.out.Now()) }

// HeldBy counts the GPUs that a user holds or is about to. A shared one counts once,
// and that of a preemptible job not at all.
func (t *Table) HeldBy(user string) (gpus float64) {
	counted := map[string]bool{}
	for _, l := range t.byAge {
		for _, uuid := range l.UUIDs {
			if l.User.Name == user && !l.Preemptible && !counted[uuid] {
				counted[uuid], gpus = true, gpus+cmp.Or(l.Fraction, 1)
			}
		}
	}
	return gpus
}
