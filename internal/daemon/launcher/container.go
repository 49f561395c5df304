package launcher

import (
	"cmp"
	"context"
	"fmt"
	"syscall"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/container"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// contain turns a job into the engine's command that runs it.
func contain(job *runner.Job, c *model.Container, account *runner.Account) {
	run := container.Run{Container: *c, ID: job.Token, User: container.Self(), Dir: job.Dir, Env: job.Env}
	if account != nil {
		run.User = model.Account{UID: account.UID, GID: account.GID, Groups: account.Groups}
	}
	job.Args, job.Env = run.Command(job.Args)
	job.Messenger, job.Cleanup = run.Signal(cmp.Or(job.Warning, syscall.SIGTERM)), run.Removal()
}

// removeContainer does for an attempt what its supervisor did not live to do.
func (k *Launcher) removeContainer(ctx context.Context, l *model.Lease, a effect.Attempt) {
	if a.Container == nil {
		return
	}
	env, err := k.Environment(a.Submission)
	run := container.Run{Container: *a.Container, ID: l.ID, Dir: string(env.Dir), Env: model.Convert[string](env.Env)}
	if removal := run.Removal(); removal != nil && err == nil {
		err = runner.CleanUp(ctx, k.Supervisor, k.Account(l.User, &env), removal)
	}
	if err != nil && ctx.Err() == nil {
		k.Log(fmt.Sprintf("cannot remove the container of %s: %v", l, err))
	}
}
