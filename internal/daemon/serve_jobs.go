package daemon

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// submit accepts all of the jobs or none, and returns the id of the first.
func (w *Watcher) submit(ctx context.Context, c model.Caller, r model.SubmitRequest) (int64, error) {
	if err := cmp.Or(w.self.Permit(c, model.ToUse()), r.Check(), w.awaitGPUs(ctx)); err != nil {
		return 0, err
	}
	c.Groups = w.groupsOf(c)
	offer, err := w.offerFor(ctx, c, &r)
	if err != nil {
		return 0, err
	}
	reply, err := w.request(ctx, c, func(from core.From) core.Input { return core.Submit{From: from, Request: r, Offer: offer} })
	if err != nil {
		return 0, err
	}
	return reply.IDs[0], nil
}

// groupsOf returns the groups that the caller has now, and those that a fresh login
// would give. A personal watcher's jobs keep its own.
func (w *Watcher) groupsOf(c model.Caller) []int {
	if !w.self.System() {
		return nil
	}
	groups := slices.Clone(c.Groups)
	if account, err := runner.Lookup(c.Name); err == nil && account.UID == c.UID {
		groups = append(groups, account.Groups...)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

func (w *Watcher) queue(ctx context.Context, c model.Caller, r model.QueueRequest) ([]model.JobView, error) {
	if err := w.awaitGPUs(ctx); err != nil {
		return nil, err
	}
	jobs := []model.JobView{}
	for more := true; more; { // other users are served between the pages
		page, err := read(ctx, w, c, func(s *core.State) ([]model.JobView, error) { return s.Queue(c, r), nil })
		if err != nil {
			return nil, err
		}
		for i := range page {
			r.After = max(r.After, page[i].ID, page[i].LastAlike)
		}
		jobs, more = append(jobs, page...), r.Limit <= 0 && len(page) >= core.QueuePage
	}
	w.expectStarts(ctx, jobs)
	return jobs, nil
}

// jobsPerStep is how many jobs one step changes, so that other users are served in between.
const jobsPerStep = 500

// control returns the handler that applies a verb to each of the jobs that it suits,
// and returns their ids. It touches none unless the caller may touch all.
func (w *Watcher) control(verb core.Verb) func(context.Context, model.Caller, model.JobsRequest) ([]int64, error) {
	return func(ctx context.Context, c model.Caller, r model.JobsRequest) (done []int64, unsuited error) {
		if err := w.self.Permit(c, model.ToUse()); err != nil {
			return nil, err
		}
		ids, err := read(ctx, w, c, func(s *core.State) ([]int64, error) { return s.PickFor(c, verb, r) })
		if err != nil {
			return nil, err
		}
		// Once begun, it is seen through even if the caller goes away.
		for part := range slices.Chunk(ids, jobsPerStep) {
			reply, err := w.request(context.WithoutCancel(ctx), c, func(from core.From) core.Input {
				return core.Control{From: from, Verb: verb, IDs: part, Force: r.Force}
			})
			if err != nil && !model.Refused.Is(err) {
				w.launcher.Flush()
				return nil, err
			}
			done, unsuited = append(done, reply.IDs...), cmp.Or(unsuited, err)
		}
		if err := w.until(ctx, func(s *core.State) bool { return !s.Behind() }); err != nil {
			return nil, err
		}
		if w.launcher.Flush(); len(done) == 0 {
			return nil, unsuited
		}
		slices.Sort(done)
		return done, nil
	}
}

// maxAwait is how long await waits before it reports progress.
const maxAwait = 500 * time.Millisecond

// await returns when the jobs are over, or after a moment.
func (w *Watcher) await(ctx context.Context, c model.Caller, r model.JobsRequest) (model.JobCounts, error) {
	ids, err := read(ctx, w, c, func(s *core.State) ([]int64, error) { return s.Pick(c, r) })
	if err != nil {
		return model.JobCounts{}, err
	}
	moment, cancel := context.WithTimeout(ctx, maxAwait)
	defer cancel()
	open := ids
	_ = w.until(moment, func(s *core.State) bool { open = s.SkipOver(open); return len(open) == 0 }) // any other end than the moment's shows below
	counts, err := read(ctx, w, c, func(s *core.State) (model.JobCounts, error) { return s.CountJobs(c, ids), nil })
	if r.All {
		counts.Picked = model.Ranges(ids)
	}
	return counts, err
}

// whyJob explains a job or a waiting command, and asks the other hosts that might run it.
func (w *Watcher) whyJob(ctx context.Context, c model.Caller, id int64) (model.JobStanding, error) {
	if err := w.awaitSample(ctx); err != nil {
		return model.JobStanding{}, err
	}
	var offered *model.JobKind
	standing, err := read(ctx, w, c, func(s *core.State) (standing model.JobStanding, err error) {
		standing, offered, err = s.WhyJob(c, id)
		return standing, err
	})
	if w.expectStart(ctx, &standing.Job); err != nil || w.fleet == nil {
		return standing, err
	}
	return w.fleet.explain(ctx, standing, offered)
}
