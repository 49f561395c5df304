package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/daemon"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/ui/demo"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func newDemoCommand(*app) *cobra.Command {
	o := demo.Options{Watch: watchForDemo}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Try gpuwatch on simulated GPUs",
		Long: `Run the real watcher on simulated GPUs: a job waits, a card frees up, the messages
are shown, and the job starts. It needs no GPU, config or account, sends nothing,
and leaves nothing behind.`,
		Example: `  gpuwatch demo
  gpuwatch demo --keep`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A terminal or pipe that closes must not keep it from tidying up.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			o.Out = cmd.OutOrStdout()
			file, isFile := o.Out.(*os.File)
			o.Style, o.Paced = terminal.StyleFor(o.Out), isFile && term.IsTerminal(int(file.Fd()))
			switch err := demo.Run(ctx, o); {
			case err == nil || errors.Is(err, syscall.EPIPE):
				return nil
			case ctx.Err() != nil:
				return context.Canceled
			default:
				return exitWith(exitUnavailable, err)
			}
		},
	}
	cmd.Flags().BoolVar(&o.Keep, "keep", false, "leave the watcher and its dashboard running until Ctrl-C")
	return cmd
}

func watchForDemo(ctx context.Context, w demo.Watcher) error {
	return daemon.Service{Socket: w.Socket, FixedConfig: true, Ready: w.Ready, Options: daemon.Options{
		Config: w.Config, Source: w.Source, StateDir: w.StateDir, Locks: guard.Locks(w.LockDir),
		Supervisor: supervisorCommand, Show: func(event.Event) {}, Log: func(string) {},
	}}.Run(ctx)
}
