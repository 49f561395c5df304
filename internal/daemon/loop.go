package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/store"
)

// loop steps the core until the watcher stops. It waits on nothing but the commit.
func (w *Watcher) loop() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var queries []*query
	var heap heapPolicy
	for w.ctx.Err() == nil {
		// What has come meanwhile shares one step, and so one commit. The queries are
		// taken first, so that each sees all that was posted before it.
		asked := w.queries.Take()
		inputs := w.inputs.Take()
		if len(asked) > 0 {
			queries, inputs = append(queries, asked...), append(inputs, core.Flush{})
		}
		out := w.step(inputs...)
		if out.Settled {
			w.fleet.publish(w.state)
			queries = slices.DeleteFunc(queries, func(q *query) bool { return q.try(w.state) })
		}
		if needed, forAWhile := w.state.NeedsSupervisor(); forAWhile {
			w.launcher.Expect(needed)
		}
		heap.follow(w.state.Waiting())

		timer.Reset(time.Until(out.Wake))
		select {
		case <-w.inputs.Ready():
		case <-w.queries.Ready():
		case <-timer.C:
		case <-w.ctx.Done():
		}
	}
}

// step returns once the core has nothing to commit.
func (w *Watcher) step(inputs ...core.Input) core.Output {
	for {
		out := w.state.Step(time.Now(), inputs...)
		for _, e := range out.Effects {
			w.do(e)
		}
		if !out.Commit {
			return out
		}
		var change store.Change
		for _, write := range out.Writes {
			change.Set(write.Table, write.Key, write.Value)
		}
		w.commitErr = w.db.Commit(&change)
		inputs = []core.Input{core.Committed{Err: w.commitErr}}
	}
}

// do hands an effect to its worker.
func (w *Watcher) do(e effect.Effect) {
	switch e := e.(type) {
	case effect.Reply:
		w.calls.answer(e)
	case effect.Sample:
		w.sampler.Order(e)
	case effect.SyncGuards:
		w.guards.Sync(e)
	case effect.Publish:
		w.journal.Event(e.Event)
	case effect.RecordSample:
		w.journal.Sample(e.Snapshot)
	case effect.Log:
		w.journal.Log(e.Text)
	case effect.Send:
		w.outbox.Add(e.Delivery)
	case effect.UseConfig:
		w.useNotifiers(e.Config)
	case effect.RunHook:
		w.start(func(ctx context.Context) { w.runHook(ctx, e) })
	case effect.Summarize:
		w.start(func(ctx context.Context) { w.makeReport(ctx, e.Order) })
	case effect.Stop:
		w.start(func(ctx context.Context) { w.stopProcesses(ctx, e) })
	case effect.WatchAlerts:
		w.watchAlerts(e)
	case effect.RemoveFolders:
		w.start(func(context.Context) { w.removeFolders(e) })
	case effect.Post, effect.Listen, effect.Invite, effect.Vet, effect.Bid, effect.Inquire, effect.Report, effect.Survey:
		w.fleet.do(e)
	default:
		w.launcher.Do(e)
	}
}

// start runs a task in a goroutine that the watcher's end waits for, unless that has begun.
func (w *Watcher) start(task func(context.Context)) {
	if w.ctx.Err() == nil {
		w.tasks.Go(func() { task(w.ctx) })
	}
}
