package daemon

import (
	"context"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// describeProcess checks the process that an alert is about, if any, and fills in
// what the kernel says of it.
func describeProcess(c model.Caller, p *model.AlertProcess) error {
	if p == nil {
		return nil
	}
	if !proc.ID(p.Process).Visible() {
		return model.Refused.Errorf("the watcher is in another PID namespace, and could not tell when PID %d ends; run this command outside the container", p.PID)
	}
	stat, _ := proc.ReadStat(p.PID)
	switch uid, err := proc.UID(p.PID); {
	case err != nil || stat.ID != proc.ID(p.Process):
		return model.Refused.Errorf("there is no process with PID %d", p.PID)
	case uid != c.UID && c.UID != 0:
		return model.Refused.Errorf("PID %d is %s's, and --pid is for your own; to hear when a GPU is free, use --when idle", p.PID, proc.UserName(uid))
	}
	*p = model.AlertProcess{Process: p.Process, Name: stat.Name, Started: stat.Started(), Idle: p.Idle}
	return nil
}

// watchAlerts waits for the processes that are new in the list, and stops waiting for
// those that have left it.
func (w *Watcher) watchAlerts(e effect.WatchAlerts) {
	before := w.watched
	w.watched = map[model.Process]context.CancelFunc{}
	for _, p := range e.Processes {
		if cancel, ok := before[p]; ok {
			w.watched[p] = cancel
			delete(before, p)
		} else if w.watched[p] == nil {
			w.watched[p] = w.awaitEnd(p)
		}
	}
	for _, cancel := range before {
		cancel()
	}
}

func (w *Watcher) awaitEnd(p model.Process) context.CancelFunc {
	ctx, cancel := context.WithCancel(w.ctx)
	go func() {
		if proc.ID(p).Wait(ctx) == nil {
			w.inputs.Put(core.ProcessEnded{Process: p})
		}
	}()
	return cancel
}
