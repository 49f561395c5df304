package runs

import (
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestARunIsIdleOnlyIfTheReadingsSaySo(t *testing.T) {
	run, known := model.Process{PID: 7, Start: 1}, sampler.Known
	info := map[int]model.ProcessInfo{8: {Lineage: []model.Process{{PID: 8, Start: 1}, run}}}
	child := func(util sampler.Reading) []sampler.Process {
		return []sampler.Process{{PID: 8, StartTicks: 1, Util: util}}
	}
	for name, c := range map[string]struct {
		gpu           sampler.GPU
		busy, unknown bool
	}{
		"it waits beside a busy stranger": {gpu: sampler.GPU{Util: known(90), Processes: child(known(0))}},
		"a stranger has the only GPU":     {gpu: sampler.GPU{Util: known(90), Processes: []sampler.Process{{PID: 9, StartTicks: 1, Util: known(90)}}}},
		"only the card has a reading":     {gpu: sampler.GPU{Util: known(90), Processes: child(sampler.Reading{})}, busy: true},
		"its lease's container computes":  {gpu: sampler.GPU{Processes: []sampler.Process{{PID: 9, StartTicks: 1, Lease: "l", Util: known(3)}}}, busy: true},
		"there is no reading":             {gpu: sampler.GPU{Processes: child(sampler.Reading{})}, unknown: true},
		"the card cannot be read":         {unknown: true},
		"the list hides who is busy":      {gpu: sampler.GPU{Util: known(90), Processes: []sampler.Process{}}, unknown: true},
		"a PID is of another namespace":   {gpu: sampler.GPU{Util: known(90), Processes: []sampler.Process{{PID: 9}}}, unknown: true},
	} {
		u := useOf(run, &sampler.Snapshot{GPUs: []sampler.GPU{c.gpu}, Leases: []sampler.Lease{{ID: "l", PID: &run.PID}}}, info)
		if u.busy != c.busy || (u.unknown != "") != c.unknown {
			t.Errorf("%s: %+v", name, u)
		}
	}
}
