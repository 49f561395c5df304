package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// An editor carries out one request to edit jobs.
type editor struct {
	*Watcher
	caller  model.Caller
	request *model.EditRequest
	picked  []int64
	// env is that of the submission which was looked at last.
	submission int64
	env        model.JobEnvironment
	// offers spares the other hosts a question for each job of a sweep.
	offers map[offerKey]*model.Offer
}

type offerKey struct {
	submission int64
	kind       string
}

func (w *Watcher) newEditor(ctx context.Context, c model.Caller, r *model.EditRequest) (e *editor, err error) {
	if err := cmp.Or(w.self.Permit(c, model.ToUse()), r.Check(), w.awaitGPUs(ctx)); err != nil {
		return nil, err
	}
	verb := core.Change
	if r.Retry {
		verb = core.Retry
	}
	e = &editor{Watcher: w, caller: c, request: r, offers: map[offerKey]*model.Offer{}}
	e.picked, err = read(ctx, w, c, func(s *core.State) ([]int64, error) { return s.PickFor(c, verb, r.Pick) })
	return e, err
}

// visit calls f with each of some jobs, while e.env is that job's.
func (e *editor) visit(ctx context.Context, ids []int64, f func(*jobs.Job) error) error {
	found, err := read(ctx, e.Watcher, e.caller, func(s *core.State) ([]jobs.Job, error) { return s.OwnJobs(e.caller, ids), nil })
	for i := 0; i < len(found) && err == nil; i++ {
		if j := &found[i]; j.Submission != e.submission {
			e.submission = j.Submission
			e.env, err = e.environment(j.Submission)
		}
		if err == nil {
			err = f(&found[i])
		}
	}
	return err
}

func (w *Watcher) editable(ctx context.Context, c model.Caller, r model.EditRequest) (model.Editable, error) {
	all := model.Editable{Places: map[int64]model.Place{}}
	e, err := w.newEditor(ctx, c, &r)
	if err != nil {
		return all, err
	}
	for part := range slices.Chunk(e.picked, jobsPerStep) {
		if err := e.visit(ctx, part, func(j *jobs.Job) error {
			all.Places[j.Submission] = e.env.Place()
			all.Jobs = append(all.Jobs, model.EditableJob{
				ID: j.ID, Submission: j.Submission, Command: j.Command, Offered: j.Of.Offer != nil, InImage: j.Of.Container != nil,
			})
			return nil
		}); err != nil {
			return all, err
		}
	}
	return all, nil
}

// edit changes no job unless the change passes the checks for all that it suits.
func (w *Watcher) edit(ctx context.Context, c model.Caller, r model.EditRequest) (done model.Edited, _ error) {
	e, err := w.newEditor(ctx, c, &r)
	if err != nil {
		return done, err
	}
	var steps []core.Edit
	for part := range slices.Chunk(e.picked, jobsPerStep) {
		step := core.Edit{Request: &r, IDs: part, Picked: e.picked, Offers: map[int64]*model.Offer{}, DryRun: true}
		if err := e.visit(ctx, part, func(j *jobs.Job) error { return e.check(ctx, j, step.Offers) }); err != nil {
			return done, err
		}
		reply, err := w.requestEdit(ctx, c, step)
		if err != nil {
			return done, err
		}
		step.IDs, step.DryRun = reply.IDs, false
		steps, done.Skipped = append(steps, step), append(done.Skipped, reply.Lines...)
	}
	ctx = context.WithoutCancel(ctx) // once begun, it is seen through even if the caller goes away
	for i, step := range steps {
		step.Changed, step.More = done.IDs, i < len(steps)-1
		if err := e.carryOut(ctx, step, &done); err != nil {
			_, _ = w.requestEdit(ctx, c, core.Edit{Request: &r, Changed: done.IDs}) // what was done is still reported
			return done, err
		}
	}
	if w.launcher.Flush(); len(done.IDs) == 0 {
		return done, model.Refused.Errorf("%s", append(done.Skipped, "all of these jobs have ended; `gpuwatch retry` takes the same flags")[0])
	}
	return done, nil
}

func (w *Watcher) requestEdit(ctx context.Context, c model.Caller, in core.Edit) (effect.Reply, error) {
	return w.request(ctx, c, func(from core.From) core.Input { in.From = from; return in })
}

// check does for one job what the handler of a submit does, and adds its offer to offers.
func (e *editor) check(ctx context.Context, j *jobs.Job, offers map[int64]*model.Offer) error {
	r := e.request
	command, changed := r.Commands[j.ID]
	if !changed {
		command = j.Command
	}
	asked := model.SubmitRequest{Terms: j.Of.With(r.Terms, r.Fields), Commands: []model.Command{command}, Dir: e.env.Dir, Env: e.env.Env}
	if err := asked.Check(); err != nil || j.State == model.Running || j.State.Ended() != r.Retry {
		return err
	}
	if r.Host != nil {
		asked.Host = *r.Host
	} else if j.Of.Offer != nil {
		asked.Host = j.Of.Offer.Host
	}
	if asked.Host == "" {
		offers[j.ID] = nil
		return nil
	}
	kind := model.JobKind{Offer: model.Offer{Host: asked.Host}, Need: asked.Need, Program: asked.Program(&command), Features: asked.Features()}
	key := offerKey{j.Submission, kind.Key()}
	if _, known := e.offers[key]; !known {
		offer, err := e.offerFor(ctx, model.Caller{User: j.Of.User}, &asked)
		if err != nil {
			return err
		}
		e.offers[key] = offer
	}
	offers[j.ID] = e.offers[key]
	return nil
}

// carryOut leaves out the running jobs whose new limit cannot be passed on.
func (e *editor) carryOut(ctx context.Context, step core.Edit, done *model.Edited) error {
	var ids []int64
	err := e.visit(ctx, step.IDs, func(j *jobs.Job) error {
		if j.State == model.Running && slices.Contains(e.request.Fields, model.TimeField) {
			if err := e.passLimit(ctx, j, e.request.Terms.Need.Time); err != nil {
				done.Skipped = append(done.Skipped, fmt.Sprintf("%s keeps its --time: %v", j, err))
				return nil
			}
		}
		ids = append(ids, j.ID)
		return nil
	})
	if err != nil {
		return err
	}
	step.IDs = ids
	reply, err := e.requestEdit(ctx, e.caller, step)
	done.IDs, done.Skipped = append(done.IDs, reply.IDs...), append(done.Skipped, reply.Lines...)
	return err
}

// passLimit gives a running job's new limit to the other host that runs it. For a job
// of this host, it makes sure that the supervisor will hear of it.
func (w *Watcher) passLimit(ctx context.Context, j *jobs.Job, limit time.Duration) error {
	if away := j.Away; away != nil {
		if _, err := askHost(ctx, w.fleet, limitMethod, *away, newLimit{away.Token, limit}); err != nil {
			return fmt.Errorf("on %s, %w", away.Host, err)
		}
		return nil
	}
	supervisor, err := read(ctx, w, model.Visitor(), func(s *core.State) (model.Process, error) { return s.Supervisor(j.ID), nil })
	if err == nil && !runner.TakesLimits(proc.ID(supervisor)) {
		err = model.Refused.Errorf("its supervisor does not answer; if an older gpuwatch has started the job, its time cannot change")
	}
	return err
}
