package lazydl

import (
	"slices"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/guardkit"
)

func FuzzEntry(f *testing.F) {
	f.Add("a", `{"task_id":"a","system_pid":"1","cuda_devices":"1,0,1"}`)
	f.Add("\x1b[2J", `{"system_pid":1,"processing_unit":[-1, 2]}`)
	f.Add("", `{"task_id":{"a":"\n"},"system_pid":1,"cuda":"cpu"}`)
	f.Add("\xff", `{"system_pid":4294967296}`)
	f.Add("", `null`)
	f.Fuzz(func(t *testing.T, field, value string) {
		g := NewGuard(nil, "", "gpu01").(*lazydlGuard)
		g.updateTasks([]rawEntry{{runningKey, field, value}})
		if events := g.news.Take(true); len(g.tasks)+len(events) != 1 {
			t.Fatalf("want a task or a warning, got %+v and %+v", g.tasks, events)
		}
		for _, task := range g.tasks {
			guardkit.CheckLease(t, task.lease)
			if task.process.PID <= 0 || !slices.IsSorted(task.lease.GPUs) {
				t.Errorf("the task is %+v", task)
			}
		}
	})
}
