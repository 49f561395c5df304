package watcher

import (
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

func (w *Watcher) strays(l *lease) []proc.ID { return runner.Strays(l.Supervisor, l.ID, l.User.UID) }

// tendLost keeps a lost job's GPUs for as long as any of its processes lives, and
// does the dead supervisor's work on a cancel and at the time limit.
func (w *Watcher) tendLost(l *lease, j *job) {
	strays := w.strays(l)
	if l.unwatch != nil {
		l.unwatch()
	}
	if len(strays) == 0 {
		w.vacate(j)
		w.conclude(j, model.Lost, j.Reason)
		return
	}
	l.unwatch = w.onExit(strays[0], func() { w.tendLost(l, j) })
	if overdue := !l.Expires.IsZero() && time.Now().After(l.Expires); (j.Cancelling || overdue) && !l.ending {
		l.ending = true
		supervisor, token, uid := l.Supervisor, l.ID, l.User.UID
		go runner.End(w.ctx, w.cfg.Queue.Grace, func() []proc.ID { return runner.Strays(supervisor, token, uid) })
	}
}
