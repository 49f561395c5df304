package watcher

import (
	"context"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// An await is a caller who waits for jobs to end.
type await struct {
	// open drops jobs from its front as they end, so waiting costs no more than
	// one look at each.
	open []*job
	done chan struct{}
}

// longestAwait is how long Await waits before it reports progress.
const longestAwait = 500 * time.Millisecond

// A Tally is how some jobs stand.
type Tally struct {
	Counts map[model.State]int `json:"counts"`
	// Open counts those that are not over. A lost job is not while its processes run.
	Open int `json:"open"`
	// Failure is the first that is over and did not succeed.
	Failure *JobView `json:"failure"`
}

// Await returns when the jobs are over, or after a moment.
func (w *Watcher) Await(ctx context.Context, c Caller, r JobsRequest) (Tally, error) {
	a := &await{done: make(chan struct{})}
	jobs, err := read(ctx, w, c, func() (jobs []*job, err error) {
		if jobs, err = w.pickJobs(r.Jobs); err == nil {
			a.open, w.jobs.awaits[a] = jobs, true
		}
		return jobs, err
	})
	defer w.post(func() { delete(w.jobs.awaits, a) })
	if err != nil {
		return Tally{}, err
	}
	moment, cancel := context.WithTimeout(ctx, longestAwait)
	defer cancel()
	_, _ = receive(moment, w, a.done) // any other end than the moment's shows below
	return read(ctx, w, c, func() (Tally, error) {
		t := Tally{Counts: map[model.State]int{}}
		for _, j := range jobs {
			t.Counts[j.State]++
			if !j.over() {
				t.Open++
			} else if t.Failure == nil && j.State != model.Succeeded {
				t.Failure = new(w.jobView(j, c))
			}
		}
		return t, nil
	})
}

func (w *Watcher) answerAwaits() {
	for a := range w.jobs.awaits {
		for len(a.open) > 0 && a.open[0].over() {
			a.open = a.open[1:]
		}
		if len(a.open) == 0 {
			close(a.done)
			delete(w.jobs.awaits, a)
		}
	}
}
