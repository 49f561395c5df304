package leases

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

const runTable = effect.Table[model.EndedRun]("runs") // by the Number of its id

// keepRun remembers the run command whose lease ends, if it is one's.
func (t *Table) keepRun(l *entry) {
	if l.Run != 0 {
		t.runs[l.Run] = model.EndedRun{ID: l.Run, User: l.User, Name: l.Note, GPUs: l.GPUs, Started: l.Since, Ended: t.out.Now()}
		runTable.Put(t.out, effect.Number(l.Run), t.runs[l.Run])
	}
}

// EndedRun returns the run command that had this number, if it is kept.
func (t *Table) EndedRun(id int64) (model.EndedRun, bool) {
	run, ok := t.runs[id]
	return run, ok
}

// PruneRuns forgets those that ended more than keep ago.
func (t *Table) PruneRuns(keep time.Duration) {
	for id, run := range t.runs {
		if t.out.Due(run.Ended.Add(keep)) {
			delete(t.runs, id)
			runTable.DeleteLazily(t.out, effect.Number(id))
		}
	}
}
