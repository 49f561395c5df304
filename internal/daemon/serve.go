package daemon

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/events"
	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/version"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A handler does what needs the world, such as a user's groups or another host, in the
// goroutine of its request. All that needs the state is the core's.
func (w *Watcher) handleRoutes() {
	s := &w.server
	s.Serves = func(name string) bool { return name == w.self.Host || name == w.self.ID }
	s.Forward = w.forward
	api.Info.Handle(s, w.info)
	api.Stop.Handle(s, w.shutDown)
	api.Snapshot.Handle(s, w.snapshot)
	api.Follow.Handle(s, w.follow)
	api.Hosts.Handle(s, w.hosts)
	api.Forecast.Handle(s, w.forecast)
	report.Route.Handle(s, w.summarize)
	events.Route.Handle(s, w.events)
	api.Drain.Handle(s, w.drain)
	api.Undrain.Handle(s, w.undrain)

	api.Submit.Handle(s, w.submit)
	api.Queue.Handle(s, w.queue)
	api.Cancel.Handle(s, w.control(core.Cancel))
	api.Retry.Handle(s, w.control(core.Retry))
	api.Pause.Handle(s, w.control(core.Pause))
	api.Resume.Handle(s, w.control(core.Resume))
	api.Await.Handle(s, w.await)
	api.Log.Handle(s, w.log)
	api.WhyJob.Handle(s, w.whyJob)
	api.Show.Handle(s, w.show)
	api.Edit.Handle(s, w.edit)
	api.Editable.Handle(s, w.editable)
	api.Inspect.Handle(s, w.inspect)

	api.DefaultTime.Handle(s, w.defaultTime)
	api.Acquire.Handle(s, w.acquire)
	api.Reserve.Handle(s, w.reserve)
	api.AnswerWarning.Handle(s, w.answerWarning)
	api.Release.Handle(s, w.release)
	api.Renew.Handle(s, w.renew)
	api.Leases.Handle(s, w.leases)

	api.Book.Handle(s, w.book)
	api.CancelBooking.Handle(s, w.cancelBooking)
	api.Bookings.Handle(s, w.bookings)

	api.WhyRule.Handle(s, w.whyRule)
	api.AddAlert.Handle(s, w.addAlert)
	api.Alerts.Handle(s, w.alerts)
	api.CancelAlert.Handle(s, w.cancelAlert)
}

// ClientFor returns a client inside this process, whose requests count as the caller's.
func (w *Watcher) ClientFor(c model.Caller) api.Client { return w.server.ClientFor(c) }

// info answers once the history holds all events so far.
func (w *Watcher) info(ctx context.Context, c model.Caller, _ api.None) (api.WatcherInfo, error) {
	var latest *sampler.Snapshot
	info, err := read(ctx, w, c, func(s *core.State) (info api.WatcherInfo, _ error) {
		info.Config, info.ConfigState = s.Config()
		latest, _ = s.Snapshot()
		return info, nil
	})
	if err != nil {
		return info, err
	}
	info.PID, info.Host, info.User, info.StateDir = os.Getpid(), w.self.Host, w.self.User.Name, w.options.StateDir
	info.Version, info.Locks, info.Cursor = version.String(), w.options.Locks.State(latest), w.journal.Flush(ctx)
	return info, nil
}

func (w *Watcher) shutDown(_ context.Context, c model.Caller, _ api.None) (proc.ID, error) {
	if err := w.self.Permit(c, model.ToAdminister("stop the watcher")); err != nil {
		return proc.ID{}, err
	}
	w.stop()
	return proc.ID(w.self.Process), nil
}

// snapshot samples the host now.
func (w *Watcher) snapshot(ctx context.Context, c model.Caller, _ api.None) (*sampler.Snapshot, error) {
	if err := w.awaitSample(ctx); err != nil {
		return nil, err
	}
	s, err := read(ctx, w, c, (*core.State).Snapshot)
	w.launcher.Reveal(s)
	return s, err
}

// Overview takes no new sample.
func (w *Watcher) Overview(ctx context.Context) (model.Overview, error) {
	w.inputs.Put(core.Viewed{})
	o, err := read(ctx, w, model.Visitor(), func(s *core.State) (model.Overview, error) { return s.Overview(), nil })
	w.launcher.Reveal(o.Snapshot)
	return o, err
}

func (w *Watcher) follow(ctx context.Context, c model.Caller, cursor int64) (api.News, error) {
	if err := w.self.Permit(c, model.ToLook()); err != nil {
		return api.News{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-w.closed:
			cancel(errStopped)
		case <-ctx.Done():
		}
	}()
	return w.journal.Follow(ctx, cursor)
}

// summarize sums this host's history for a report on the fleet.
func (w *Watcher) summarize(ctx context.Context, c model.Caller, q report.Query) (*report.Sums, error) {
	if err := w.self.Permit(c, model.ToLook()); err != nil {
		return nil, err
	}
	w.journal.Flush(ctx)
	return report.Summarize(paths.History(w.options.StateDir), q)
}

// events reads this host's history for one who asks the fleet.
func (w *Watcher) events(ctx context.Context, c model.Caller, f events.Filter) (events.Page, error) {
	if err := w.self.Permit(c, model.ToLook()); err != nil {
		return events.Page{}, err
	}
	w.journal.Flush(ctx)
	return events.ReadPage(paths.History(w.options.StateDir), f), nil
}

func (w *Watcher) defaultTime(ctx context.Context, c model.Caller, _ api.None) (time.Duration, error) {
	return read(ctx, w, c, func(s *core.State) (time.Duration, error) { return s.DefaultTime(c.Name), nil })
}

func (w *Watcher) drain(ctx context.Context, c model.Caller, r model.DrainRequest) ([]int, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return nil, err
	}
	reply, err := w.request(ctx, c, func(from core.From) core.Input { return core.Drain{From: from, Request: r} })
	return reply.GPUs, err
}

func (w *Watcher) undrain(ctx context.Context, c model.Caller, r model.DrainRequest) ([]string, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return nil, err
	}
	reply, err := w.request(ctx, c, func(from core.From) core.Input { return core.Undrain{From: from, Request: r} })
	return reply.Lines, err
}

func (w *Watcher) whyRule(ctx context.Context, c model.Caller, name string) (rules.Explanation, error) {
	if err := w.awaitSample(ctx); err != nil {
		return rules.Explanation{}, err
	}
	return read(ctx, w, c, func(s *core.State) (rules.Explanation, error) { return s.WhyRule(name) })
}

func (w *Watcher) addAlert(ctx context.Context, c model.Caller, r model.AlertRequest) (model.Alert, error) {
	if err := cmp.Or(describeProcess(c, r.Process), w.awaitGPUs(ctx)); err != nil {
		return model.Alert{}, err
	}
	reply, err := w.request(ctx, c, func(from core.From) core.Input { return core.AddAlert{From: from, Request: r} })
	return reply.Alert, err
}

func (w *Watcher) alerts(ctx context.Context, c model.Caller, _ api.None) ([]model.Alert, error) {
	return read(ctx, w, c, func(s *core.State) ([]model.Alert, error) { return s.Alerts(c), nil })
}

func (w *Watcher) cancelAlert(ctx context.Context, c model.Caller, id int64) (api.None, error) {
	_, err := w.request(ctx, c, func(from core.From) core.Input { return core.CancelAlert{From: from, ID: id} })
	return api.None{}, err
}
