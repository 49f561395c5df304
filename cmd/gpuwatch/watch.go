package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/daemon"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/reader"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
	"github.com/gpuwatch/gpuwatch/sampler/simulated"
)

type watchFlags struct {
	simulate           int
	dryRun, background bool
}

func newWatchCommand(a *app) *cobra.Command {
	var f watchFlags
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Run the watcher: rules, messages and the queue",
		Long: `Run the watcher in the foreground. It works without a config. It reads the config
again whenever you save it, and on SIGHUP.

If root runs the watcher, it serves all users. Otherwise it serves only you.
When it stops, jobs keep running and leases stay.

Simulated GPUs list the real processes that were given them, with made-up readings.
A rule that reaps can really stop those processes.`,
		Example: `  gpuwatch watch
  gpuwatch watch --simulate 4
  gpuwatch watch --dry-run --config new-rules.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.watch(a, cmd) },
	}
	cmd.Flags().IntVar(&f.simulate, "simulate", 0, "watch `N` simulated GPUs instead of the real ones")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what the rules would do, and do none of it")
	cmd.Flags().BoolVar(&f.background, service.BackgroundFlag, false, "")
	_ = cmd.Flags().MarkHidden(service.BackgroundFlag)
	return cmd
}

func (f *watchFlags) watch(a *app, cmd *cobra.Command) error {
	const maxSimulated = 64
	if cmd.Flags().Changed("simulate") && (f.simulate < 1 || f.simulate > maxSimulated) {
		return errors.New("--simulate takes from 1 to 64 GPUs")
	}
	if f.background {
		proc.CloseInherited()
	}
	syscall.Umask(0o022) // users must reach root's socket and history; what is private has its own mode
	// Neither a terminal nor a pipe that closes may end the watcher.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	cfg, err := a.watcherConfig()
	if err != nil {
		return err
	}
	if err := verifyCallers(); err != nil {
		return exitWith(exitUnavailable, err)
	}
	out := cmd.ErrOrStderr()
	eventStyle := terminal.StyleFor(out)
	o := daemon.Service{Socket: paths.Socket(), Options: daemon.Options{
		Config: cfg, Source: reader.New(self, readerRole), StateDir: paths.State(cfg.StateDir),
		Locks: guard.Locks(paths.Locks()), Supervisor: supervisorCommand, DryRun: f.dryRun,
		Show: func(e event.Event) { _ = terminal.Event(out, terminal.SeenFrom(cfg.Host, e), eventStyle) },
		Log:  func(line string) { note(cmd, "%s", line) },
	}}
	what := "the GPUs"
	if f.simulate > 0 {
		o.Source, what = simulated.New(cfg.Host, f.simulate), text.Count(f.simulate, "SIMULATED GPU")
	}
	state := "state in " + o.StateDir
	if f.dryRun {
		if o.StateDir, err = os.MkdirTemp("", "gpuwatch-dry-run-"); err != nil {
			return exitWith(exitUnavailable, err)
		}
		defer os.RemoveAll(o.StateDir)
		state = "dry run: nothing is sent, started or kept"
	}
	o.Ready = func(dashboard net.Addr) {
		note(cmd, "watching %s of %s with %s; %s", what, cfg.Host, cmp.Or(cfg.Path, "the built-in config"), state)
		if dashboard != nil {
			note(cmd, "the dashboard is at http://%s/", dashboard)
		}
		for _, n := range cfg.Blocked() {
			note(cmd, "warning: messages for notifier %q will wait: %s", n.Name, strings.ReplaceAll(n.Reason, "\n", "; "))
		}
		for _, warning := range cfg.Lint(nil) {
			fmt.Fprintln(out, warning)
		}
	}
	if err = o.Run(cmd.Context()); err != nil && !errors.As(err, new(*model.Error)) {
		return exitWith(exitUnavailable, err)
	}
	return err
}

// verifyCallers fails if a system watcher could not tell its users apart. A
// personal watcher need not, for only its user can reach its socket.
func verifyCallers() error {
	if os.Geteuid() != 0 {
		return nil
	}
	switch err := proc.VerifyPeers(self, peerRole); {
	case errors.Is(err, proc.ErrPeersUnknown):
		return fmt.Errorf("%w, so every user could act as root; upgrade gVisor, or run the watcher as a user other than root", err)
	case err != nil:
		return fmt.Errorf("testing whether the kernel says who is calling: %w", err)
	}
	return nil
}
