package launcher

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// prepareJob reads a job's environment, and makes its folder.
func (k *Launcher) prepareJob(l *lease, job, submission int64) error {
	env, err := k.Environment(submission)
	if err != nil {
		return err
	}
	l.account = k.Account(l.User, &env)
	if err := k.Folder(job).Make(l.account); err != nil {
		return fmt.Errorf("cannot make its folder: %w", err)
	}
	l.env = &env
	return nil
}

func (k *Launcher) startJob(e effect.StartJob) {
	l, j := k.leases[e.Lease.ID], &e.Job
	l.Lease = e.Lease
	if l.env == nil { // another host's job was not known when its GPUs were claimed
		if err := k.prepareJob(l, j.ID, j.Submission); err != nil {
			k.Post(core.AttemptEnded{Lease: l.ID, NeverBegan: true, Cause: err.Error()})
			return
		}
	}
	supervisor, account, env, locks := l.ready, l.account, l.env, l.locks.Files()
	l.ready, l.env, l.ordered = nil, nil, true
	go func() {
		job := runner.Job{
			Attempt: j.Attempt, Token: e.Lease.ID, Args: model.Convert[string](j.Args), Output: string(j.Output),
			Heading: e.Heading, Script: string(j.Script), ScriptDigest: j.Digest,
			Env: jobenv.Apply(e.Grant, model.Convert[string](env.Env)), Dir: string(env.Dir), Umask: env.Umask, OpenFiles: env.OpenFiles,
			Limit: e.Limit, Grace: e.Grace, Tail: e.Tail, Warning: unix.SignalNum("SIG" + e.Warning.Signal), WarnBefore: e.Warning.Before,
		}
		if e.Container != nil {
			contain(&job, e.Container, account)
		}
		result, err := supervisor.Run(job, k.Folder(j.ID), locks)
		if err != nil {
			supervisor.Dismiss()
			k.awaitOutcome(l.ctx, e.Lease, effect.Attempt{Number: j.Attempt, Submission: j.Submission, Container: e.Container}, err.Error())
			return
		}
		l.finished.Store(supervisor)
		k.Post(core.AttemptEnded{Lease: e.Lease.ID, Result: resultOf(result)})
	}()
}

func (k *Launcher) setLimit(e effect.SetLimit) {
	supervisor := proc.ID(e.Lease.Supervisor)
	err := runner.SetLimit(supervisor, runner.Limit{Token: e.Lease.ID, Limit: e.Limit, WarnBefore: e.Warning.Before})
	if err != nil && supervisor.Alive() {
		k.Log(fmt.Sprintf("job %d keeps its old --time, because its supervisor does not answer: %v", e.Lease.Job, err))
	}
}

// stopJob ignores errors, for a supervisor that is gone is being seen to.
func (k *Launcher) stopJob(e effect.StopJob) {
	k.leases[e.Lease.ID].stopped = true
	if supervisor := proc.ID(e.Lease.Supervisor); e.Unsaved {
		_ = runner.Interrupt(supervisor)
	} else {
		_ = runner.Stop(supervisor, k.Folder(e.Lease.Job), e.Attempt)
	}
}

// giveWay ignores errors as stopJob does. The lease may have ended during the commit.
func (k *Launcher) giveWay(e effect.GiveWay) {
	if l := k.leases[e.Lease.ID]; l != nil {
		l.stopped = true
		_ = runner.GiveWay(proc.ID(e.Lease.Supervisor))
	}
}

// awaitOutcome reads from a job's folder what its supervisor will not say. Without a
// result, the attempt lasts for as long as any of its processes does.
func (k *Launcher) awaitOutcome(ctx context.Context, l model.Lease, attempt effect.Attempt, cause string) {
	if proc.ID(l.Supervisor).Wait(ctx) != nil {
		return
	}
	begun, result := k.Folder(l.Job).Outcome(attempt.Number)
	if result != nil {
		k.Post(core.AttemptEnded{Lease: l.ID, Result: resultOf(result)})
		return
	}
	for left := strays(&l); len(left) > 0; left = strays(&l) {
		begun = true
		k.Post(core.AttemptEnded{Lease: l.ID, Strays: true})
		if left[0].Wait(ctx) != nil {
			return
		}
	}
	if k.removeContainer(ctx, &l, attempt); ctx.Err() != nil {
		return
	}
	k.Post(core.AttemptEnded{Lease: l.ID, NeverBegan: !begun, Cause: cause})
}

func strays(l *model.Lease) []proc.ID { return runner.Strays(proc.ID(l.Supervisor), l.ID, l.User.UID) }

func resultOf(r *runner.Result) *model.Result {
	return &model.Result{
		ExitCode: r.ExitCode, Reason: r.Reason(), TimedOut: r.TimedOut, Ended: r.Ended, Tail: r.Tail,
		Warned: r.Warned, Preempted: r.Preempted, KilledByWarning: r.KilledByWarning,
	}
}
