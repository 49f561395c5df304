package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

func newAcquireCommand(a *app) *cobra.Command {
	var r watcher.AcquireRequest
	var pid int
	cmd := &cobra.Command{
		Use:   "acquire",
		Short: "Take a lease of GPUs, and print their indices",
		Long: `Wait your turn for GPUs, and print their indices. The lease ends with release, or
when its holder does: the script or shell that calls this, --pid, or --ttl.

With --pid and --gpu-ids it also covers a run that is on those GPUs already.`,
		Example: `  export CUDA_VISIBLE_DEVICES=$(gpuwatch acquire --gpus 2)
  gpuwatch acquire --ttl 3h --note notebook
  gpuwatch acquire --pid 4184 --gpu-ids 0`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			switch {
			case r.Need.GPUs < 1:
				return errors.New("--gpus must be at least 1")
			case cmd.Flags().Changed("pid"):
				if r.Holder, err = proc.Find(pid); err != nil {
					return exitWith(exitUnmet, fmt.Errorf("no process of yours has PID %d", pid))
				}
			case !cmd.Flags().Changed("ttl"):
				if r.Holder, err = proc.Caller(); err != nil {
					return fmt.Errorf("%w; give --pid or --ttl", err)
				}
			}
			grant, err := a.acquire(cmd, r)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), text.Indices(grant.GPUs))
			}
			return err
		},
	}
	waiterFlags(cmd, &r)
	cmd.Flags().IntVar(&pid, "pid", 0, "hold it until the process with this `PID` exits")
	cmd.Flags().Var((*durationFlag)(&r.Need.Time), "ttl", "hold it for this long")
	cmd.Flags().StringVar(&r.Note, "note", "", "tell others what it is for: `TEXT`")
	exclusiveFlags(cmd, "pid", "ttl")
	return cmd
}

// waiterFlags are those of the commands that wait in the queue themselves.
func waiterFlags(cmd *cobra.Command, r *watcher.AcquireRequest) {
	needFlags(cmd, &r.Need)
	cmd.Flags().BoolVar(&r.NoWait, "no-wait", false, "exit with 1 unless the GPUs can be had now")
	cmd.Flags().Var((*durationFlag)(&r.Timeout), "timeout", "give up after this long")
}

// acquire keeps waiting over a restart of the watcher, and leaves nothing behind
// if it gives up.
func (a *app) acquire(cmd *cobra.Command, r watcher.AcquireRequest) (jobenv.Grant, error) {
	ctx, began := cmd.Context(), time.Now()
	r.Lease = event.NewID()
	r.NoWait = r.NoWait || cmd.Flags().Changed("timeout") && r.Timeout == 0
	slow := time.AfterFunc(time.Second, func() { note(cmd, "waiting for %s; `gpuwatch queue` says why", text.Count(r.Need.GPUs, "GPU")) })
	defer slow.Stop()
	grant, err := callOrStart(a, cmd, api.Acquire, r)
	if api.Is(err, watcher.Gone) && !r.NoWait {
		if r.Timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, began.Add(r.Timeout))
			defer cancel()
		}
		grant, err = api.Acquire.Persist(ctx, client(), r, retrying(cmd))
	}
	if ctx.Err() == nil {
		return grant, err
	}
	// The grant may have crossed the giving up.
	_, _ = api.Release.Call(context.WithoutCancel(ctx), client(), watcher.LeaseRequest{IDs: []string{r.Lease}})
	return grant, cmp.Or(cmd.Context().Err(), exitWith(exitUnmet, fmt.Errorf("no GPU after %s", units.FormatDuration(r.Timeout))))
}
