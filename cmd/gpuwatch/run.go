package main

import (
	"cmp"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/cmdline"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

func newRunCommand(a *app) *cobra.Command {
	var r model.AcquireRequest
	var shell bool
	var image containerFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD…",
		Short: "Wait your turn for GPUs, then run a command in this terminal",
		Long: `Wait in the same queue as submitted jobs, then run CMD in this terminal. Ctrl-C,
Ctrl-Z and the exit status work as they do without gpuwatch. The GPUs are yours
until CMD exits.`,
		Example: `  gpuwatch run -- python train.py
  gpuwatch run --gpus 2 --time 4h -- bash`,
		Args: func(cmd *cobra.Command, args []string) error { return checkCommandArgs(cmd, args, shell) },
		RunE: func(cmd *cobra.Command, args []string) error {
			container, err := image.container(cmd, false)
			if err != nil {
				return err
			}
			parser := cmdline.NewParser(".", os.Environ())
			if container != nil {
				parser = cmdline.NewImageParser()
			}
			command, err := localCommand(cmd, parser, args, shell, r.Need)
			if err != nil {
				return err
			}
			self, err := proc.Find(os.Getpid())
			if r.Holder = model.Process(self); err != nil {
				return err
			}
			r.Run, r.Note = true, cmp.Or(r.Note, command.Name)
			if len(r.Notify) > 0 {
				warnOfProblems(cmd)
			}
			grant, err := a.acquire(cmd, r)
			if err != nil {
				return err
			}
			noteDefaultTime(cmd, r.Need, "--time")
			env := jobenv.Apply(grant, os.Environ())
			if container != nil {
				return becomeContainer(container, command.Args, env)
			}
			return become(command.Args, env)
		},
	}
	waiterFlags(cmd, &r)
	cmd.Flags().SetInterspersed(false)
	shellFlag(cmd, &shell)
	cmd.Flags().StringVar(&r.Note, "name", "", "the name that others see in the queue")
	cmd.Flags().Var((*durationFlag)(&r.Need.Time), "time", "end the command after this long")
	image.add(cmd)
	cmd.Flags().StringSliceVar(&r.Notify, "notify", nil, "tell me through this `NOTIFIER` when it ends")
	a.completeNotifiers(cmd, "notify")
	return cmd
}

// localCommand reads a command that this process is to become, and refuses one
// that cannot run before anything waits for it.
func localCommand(cmd *cobra.Command, parser *cmdline.Parser, args []string, shell bool, need model.Need) (cmdline.Command, error) {
	command, err := parseCommand(parser, args, shell)
	if err != nil {
		return command, err
	}
	if err := parser.Check(command); err != nil {
		return command, exitWith(runner.StartFailureCode(err), err)
	}
	warn(cmd, command.Warnings)
	noteReplacedGPUs(cmd, need)
	return command, nil
}

// become returns only if the command could not be started.
func become(command, env []string) error {
	signal.Reset() // what the shell had ignored is ignored again
	err := runner.Become(command, env)
	return exitWith(runner.StartFailureCode(err), err)
}
