package main

import (
	"cmp"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

func newRunCommand(a *app) *cobra.Command {
	var r watcher.AcquireRequest
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD…",
		Short: "Wait your turn for GPUs, then run a command in this terminal",
		Long: `Wait in the same queue as submitted jobs, then become CMD. Ctrl-C, job control
and the exit status are as without gpuwatch. The GPUs are held until CMD exits.`,
		Example: `  gpuwatch run -- python train.py
  gpuwatch run --gpus 2 --time 4h -- bash`,
		Args: needsCommand,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := checkProgram(args[0]); err != nil {
				return err
			}
			if r.Holder, err = proc.Find(os.Getpid()); err != nil {
				return err
			}
			r.Run, r.Note = true, cmp.Or(r.Note, jobName(args))
			grant, err := a.acquire(cmd, r)
			if err != nil {
				return err
			}
			return become(args, grant.Apply(os.Environ()))
		},
	}
	waiterFlags(cmd, &r)
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&r.Note, "name", "", "what others see it as")
	cmd.Flags().Var((*durationFlag)(&r.Need.Time), "time", "end the command after this long")
	return cmd
}

// checkProgram refuses a command that does not exist before anything waits for it.
func checkProgram(name string) error {
	if _, err := runner.LookPath(name, ".", os.Environ()); err != nil {
		return exitWith(runner.StartFailureCode(err), err)
	}
	return nil
}

// become returns only if the command could not be started.
func become(command, env []string) error {
	signal.Reset() // what the shell had ignored is ignored again
	err := runner.Become(command, env)
	return exitWith(runner.StartFailureCode(err), err)
}

// jobName names a command for all to see, so it shows no argument but a script's name.
func jobName(args []string) string {
	name := filepath.Base(args[0])
	if len(args) > 1 && slices.Contains([]string{".py", ".sh", ".R", ".jl", ".ipynb"}, filepath.Ext(args[1])) && !strings.ContainsAny(args[1], " =") {
		name = filepath.Base(args[1])
	}
	return name[:min(len(name), 100)]
}
