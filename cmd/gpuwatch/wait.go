package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/cmdline"
	"github.com/gpuwatch/gpuwatch/internal/cli/setup"
	"github.com/gpuwatch/gpuwatch/internal/cli/wait"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/notify"
)

type waitFlags struct {
	need    model.Need
	wish    wait.Wish
	timeout time.Duration
	notify  string
	jobs    []string
	all     bool
}

func newWaitCommand(a *app) *cobra.Command {
	var f waitFlags
	cmd := &cobra.Command{
		Use:   "wait [flags] [-- CMD…]",
		Short: "Wait for free GPUs, or for jobs to end",
		Long: `Wait until enough GPUs are free, or match --when. Then print their indices, or lock
them and run CMD on them. This needs no watcher and does not join the queue. To
wait your turn in the queue, use "gpuwatch run".

With --job or --all, wait until jobs have ended. For one job the exit status is
the job's, and for several it is 1 unless all succeeded.`,
		Example: `  gpuwatch wait --gpus 2 --for 5m --notify mail
  gpuwatch wait --when 'memory_used < 1000' --backoff 1m,2m,5m -- python train.py
  gpuwatch wait --job 3-14`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if f.timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, f.timeout)
				defer cancel()
			}
			var err error
			if len(f.jobs) > 0 || f.all {
				err = waitForJobs(ctx, cmd, append(f.jobs, args...), f.all)
			} else {
				err = f.waitForGPUs(ctx, a, cmd, args)
			}
			switch {
			case errors.Is(err, context.DeadlineExceeded):
				return exitWith(exitUnmet, fmt.Errorf("gave up after %s", units.FormatDuration(f.timeout)))
			case errors.Is(err, wait.ErrGaveUp):
				return exitWith(exitUnmet, err)
			}
			return err
		},
	}
	matchFlags(cmd, &f.need)
	flags := cmd.Flags()
	flags.Var((*durationFlag)(&f.wish.For), "for", "how long each GPU must have matched")
	flags.Var((*durationsFlag)(&f.wish.Backoff), "backoff", "the times to wait between checks; the last one is repeated")
	flags.IntVar(&f.wish.MaxTries, "max-tries", 0, "give up after `N` failed checks")
	flags.Var((*durationFlag)(&f.timeout), "timeout", "give up after this long")
	flags.StringVar(&f.notify, "notify", "", "send a message through this `NOTIFIER` when they match")
	flags.BoolVar(&f.wish.Fleet, "fleet", false, "wait for GPUs on any host of the fleet, and print HOST:0,1")
	flags.StringArrayVar(&f.jobs, "job", nil, "wait for these `JOB`s to end, instead of for GPUs")
	flags.BoolVar(&f.all, "all", false, "wait for all of your jobs that wait or run")
	a.completeNotifiers(cmd, "notify")
	_ = cmd.RegisterFlagCompletionFunc("job", completeJobs)
	for _, other := range []string{"gpus", "gpu-ids", "when", "for", "backoff", "max-tries", "notify"} {
		exclusiveFlags(cmd, "job", other)
		exclusiveFlags(cmd, "all", other)
	}
	return cmd
}

func (f *waitFlags) waitForGPUs(ctx context.Context, a *app, cmd *cobra.Command, command []string) error {
	if len(command) > 0 {
		if f.wish.Fleet {
			return errors.New("a command runs on this host; for any host, use `gpuwatch submit --host any`")
		}
		parsed, err := localCommand(cmd, cmdline.NewParser(".", os.Environ()), command, false, f.need)
		if err != nil {
			return err
		}
		command = parsed.Args
	}
	send, err := f.notifyFunc(a, cmd)
	if err != nil {
		return err
	}
	search, err := a.search(f.wish, f.need)
	if err != nil {
		return err
	}
	var found wait.Find
	var grant *model.Grant
	err = search.Until(ctx, func(find wait.Find) (taken bool, err error) {
		found = find
		if len(command) == 0 {
			return true, nil
		}
		if grant, err = find.Lock(f.need.GPUs, guard.Locks(paths.Locks()), supervisorCommand); err != nil {
			return false, exitWith(exitUnavailable, err)
		}
		return grant != nil, nil
	}, retrying(cmd))
	if err != nil {
		return err
	}
	send(found.Closest(f.need.GPUs).Message(grant != nil))
	if grant != nil {
		return become(command, jobenv.Apply(*grant, os.Environ()))
	}
	where := text.Indices(found.Closest(f.need.GPUs).GPUs)
	if f.wish.Fleet {
		where = text.Line(found.Snapshot.Host) + ":" + where
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), where)
	return err
}

// notifyFunc returns what serves --notify. A message that fails does not hold up the command.
func (f *waitFlags) notifyFunc(a *app, cmd *cobra.Command) (func(notify.Message), error) {
	if f.notify == "" {
		return func(notify.Message) {}, nil
	}
	cfg, err := a.loadConfig("notifiers." + f.notify)
	if err != nil {
		return nil, err
	}
	notifier, err := cfg.Notifier(f.notify)
	return func(m notify.Message) {
		ctx, cancel := context.WithTimeout(cmd.Context(), setup.SendTimeout)
		defer cancel()
		if err := notifier.Send(ctx, m); err != nil {
			note(cmd, "notifier %s could not send the message: %v", f.notify, err)
		}
	}, err
}
