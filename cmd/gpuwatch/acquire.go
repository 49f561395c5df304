package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

func newAcquireCommand(a *app) *cobra.Command {
	var r model.AcquireRequest
	var pid int
	var uuids bool
	cmd := &cobra.Command{
		Use:   "acquire",
		Short: "Reserve GPUs for a script or for a time, and print their indices",
		Long: `Wait your turn for GPUs, and print their indices. This gives you a lease: the GPUs
are yours until you run "gpuwatch release", or until the script or shell that ran
this command ends. To end the lease with another process, use --pid. To end it
after a time, use --ttl.

If your program is already running on GPUs, give both --pid and --gpu-ids.`,
		Example: `  export CUDA_VISIBLE_DEVICES=$(gpuwatch acquire --gpus 2)
  gpuwatch acquire --ttl 3h --note notebook
  gpuwatch acquire --pid 4184 --gpu-ids 0`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var holder proc.ID
			switch {
			case r.Need.GPUs < 1:
				return errors.New("--gpus must be at least 1")
			case cmd.Flags().Changed("pid"):
				if holder, err = proc.Find(pid); err != nil {
					return exitWith(exitUnmet, fmt.Errorf("you have no process with PID %d", pid))
				}
			case !cmd.Flags().Changed("ttl"):
				if holder, err = proc.Caller(); err != nil {
					return fmt.Errorf("%w; give --pid or --ttl", err)
				}
			}
			r.Holder = model.Process(holder)
			grant, err := a.acquire(cmd, r)
			if err != nil {
				return err
			}
			noteDefaultTime(cmd, r.Need, "--ttl, or `gpuwatch renew`")
			names := text.Indices(grant.GPUs)
			if uuids || r.Need.MIG != "" { // CUDA knows an instance by its UUID alone
				names = strings.Join(grant.UUIDs, ",")
			} else if grant.ByUUID {
				note(cmd, "warning: CUDA may number this host's GPUs differently; for CUDA_VISIBLE_DEVICES, use --uuids")
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), names)
			return err
		},
	}
	waiterFlags(cmd, &r)
	cmd.Flags().IntVar(&pid, "pid", 0, "keep the GPUs until the process with this `PID` exits")
	cmd.Flags().Var((*durationFlag)(&r.Need.Time), "ttl", "keep the GPUs for this long")
	cmd.Flags().StringVar(&r.Note, "note", "", "tell others what it is for: `TEXT`")
	cmd.Flags().BoolVar(&uuids, "uuids", false, "print the GPUs' UUIDs instead of their indices")
	exclusiveFlags(cmd, "pid", "ttl")
	return cmd
}

// waiterFlags are those of the commands that wait in the queue themselves.
func waiterFlags(cmd *cobra.Command, r *model.AcquireRequest) {
	needFlags(cmd, &r.Need)
	cmd.Flags().BoolVar(&r.NoWait, "no-wait", false, "do not wait: exit with 1 if the GPUs are not free now")
	cmd.Flags().Var((*durationFlag)(&r.Timeout), "timeout", "give up after this long")
}

// acquire keeps waiting over a restart of the watcher, and leaves nothing behind
// if it gives up.
func (a *app) acquire(cmd *cobra.Command, r model.AcquireRequest) (model.Grant, error) {
	ctx, began := cmd.Context(), time.Now()
	r.Lease = event.NewID()
	r.NoWait = r.NoWait || cmd.Flags().Changed("timeout") && r.Timeout == 0
	slow := time.AfterFunc(time.Second, func() { note(cmd, "waiting for %s; `gpuwatch queue` says why", text.Count(r.Need.GPUs, "GPU")) })
	defer slow.Stop()
	grant, err := callOrStart(a, cmd, api.Acquire, r)
	if model.Gone.Is(err) && !r.NoWait {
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
	_, _ = api.Release.Call(context.WithoutCancel(ctx), client(), model.LeaseRequest{IDs: []string{r.Lease}})
	return grant, cmp.Or(cmd.Context().Err(), exitWith(exitUnmet, fmt.Errorf("no GPU after %s", units.FormatDuration(r.Timeout))))
}
