package daemon

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon/outbox"
	"github.com/gpuwatch/gpuwatch/internal/host/hook"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// This file has the work that is too small for a worker of its own.

func (w *Watcher) useNotifiers(cfg *config.Config) {
	notifiers := map[string]notify.Notifier{}
	for name, n := range cfg.Notifiers {
		notifiers[name] = n.Notifier
	}
	w.outbox.SetNotifiers(notifiers)
	w.slack.SetConfig(cfg)
}

func (w *Watcher) delivered(r outbox.Result) {
	w.inputs.Put(core.Delivered{Delivery: r.Item, Err: r.Err, Delayed: r.Status == outbox.Delayed, FirstFailure: r.FirstFailure})
}

func (w *Watcher) runHook(ctx context.Context, e effect.RunHook) {
	w.inputs.Put(core.HookEnded{Rule: e.Event.Rule, Err: hook.Run(ctx, e.Command, e.Dir, e.Timeout, e.Event)})
}

func (w *Watcher) stopProcesses(ctx context.Context, e effect.Stop) {
	var known []proc.ID
	for _, p := range e.Processes {
		known = append(known, proc.ID(p))
	}
	find := func() []proc.ID {
		return slices.DeleteFunc(slices.Clone(known), func(id proc.ID) bool { return !id.Alive() })
	}
	if e.Family {
		family := runner.Family(known...)
		find = func() []proc.ID {
			found := family()
			if slices.ContainsFunc(found, func(id proc.ID) bool { return !slices.Contains(known, id) }) {
				known = slices.Clone(found)
				w.saveStop(ctx, e.ID, known)
			}
			return found
		}
	}
	if runner.End(ctx, time.Until(e.KillAt), find); ctx.Err() == nil {
		w.inputs.Put(core.Stopped{Stop: e.ID})
	}
}

// saveStop ignores a failure: a full disk must not keep a process alive.
func (w *Watcher) saveStop(ctx context.Context, id string, ids []proc.ID) {
	grown := core.StopGrew{Stop: id}
	for _, id := range ids {
		grown.Processes = append(grown.Processes, model.Process(id))
	}
	_, _ = w.call(ctx, func(call effect.Call) core.Input { grown.Call = call; return grown })
}

func (w *Watcher) removeFolders(e effect.RemoveFolders) {
	for _, job := range e.Jobs {
		if err := os.RemoveAll(string(w.launcher.Folder(job))); err != nil {
			w.journal.Log("cannot remove an old job's folder: " + err.Error())
		}
	}
}

// maxFillWait is how long a watcher that starts waits for its rules' windows to be
// filled. After that it serves, and a window is unknown until it is full.
const maxFillWait = 500 * time.Millisecond

// fillWindows reads from the history what the rules look back on.
func (w *Watcher) fillWindows() {
	engine := w.state.WindowEngine()
	if engine == nil {
		return
	}
	filled := make(chan struct{})
	w.start(func(ctx context.Context) {
		defer close(filled)
		// From a little earlier, so that the window's start is covered.
		since := time.Now().Add(-engine.Window() - 3*w.options.Config.History.Every)
		for record, err := range history.Read(paths.History(w.options.StateDir), history.Query{Since: since, Samples: true}) {
			if ctx.Err() != nil {
				return
			}
			if err == nil {
				engine.Prefill(record.Sample)
			}
		}
		w.inputs.Put(core.WindowsFilled{Engine: engine})
	})
	select {
	case <-filled:
	case <-time.After(maxFillWait):
	}
}
