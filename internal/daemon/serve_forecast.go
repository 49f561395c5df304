package daemon

import (
	"context"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/cli/learn"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/forecast"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
)

// learnHistory is for a watcher that has no forecast model stored.
func (w *Watcher) learnHistory(ctx context.Context) {
	m, err := learn.History(ctx, paths.History(w.options.StateDir))
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		w.journal.Log("forecasts leave out some of the history: " + err.Error())
	}
	w.inputs.Put(core.HistoryLearned{Model: *m})
}

func (w *Watcher) forecast(ctx context.Context, c model.Caller, r model.ForecastRequest) (model.Forecast, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return model.Forecast{}, err
	}
	if w.fleet != nil { // a quota counts the other hosts, which are not read while nothing waits
		w.inputs.Put(core.Surveyed{Hosts: w.fleet.list(ctx).hosts})
	}
	var scene *forecast.Scene
	var wish forecast.Request
	learning, err := read(ctx, w, c, func(s *core.State) (bool, error) {
		if scene, wish = s.Scene(c.Name, max(r.GPUs, 0)); scene == nil {
			return false, model.Unavailable.Errorf("the watcher has no recent reading of the GPUs; `gpuwatch status` says why")
		}
		return s.Learning(), nil
	})
	if err != nil {
		return model.Forecast{}, err
	}
	outlook := scene.Outlook()
	f := outlook.Forecast(0)
	if f.Learning = learning; r.GPUs > 0 {
		f.Count = outlook.Count(wish, scene.Queue)
	}
	return f, nil
}

// expectStarts sets those of the jobs that wait. It leaves them unset if the watcher does not answer.
func (w *Watcher) expectStarts(ctx context.Context, jobs []model.JobView) {
	if !slices.ContainsFunc(jobs, func(j model.JobView) bool { return j.State == model.Queued }) {
		return
	}
	scene, _ := read(ctx, w, model.Visitor(), func(s *core.State) (*forecast.Scene, error) {
		scene, _ := s.Scene("", 0)
		return scene, nil
	})
	scene.Expect(jobs)
}

// expectStart is expectStarts for one job.
func (w *Watcher) expectStart(ctx context.Context, job *model.JobView) {
	jobs := []model.JobView{*job}
	w.expectStarts(ctx, jobs)
	*job = jobs[0]
}
