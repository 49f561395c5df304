package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/daemon"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

func newStartCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "start",
		Short: "Start your watcher in the background, or restart it",
		Long: `Start your watcher in the background, with this shell's variables. If your watcher
is already running, it is restarted; its jobs keep running and its leases stay.
It uses the same config file unless you name another. If the config has errors,
the running watcher is not stopped.

This command never restarts a system watcher, or one that systemd runs.`,
		Example: `  gpuwatch start
  gpuwatch start --config lab.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.start(cmd) },
	}
}

func (a *app) start(cmd *cobra.Command) error {
	old, err := service.Ask(cmd.Context(), client(), "")
	if errors.Is(err, api.ErrNoWatcher) {
		return a.startWatcher(cmd)
	} else if err != nil {
		return err
	}
	return a.replaceWatcher(cmd, old)
}

// hasSystemConfig reports whether this host is meant to have one watcher for all.
func hasSystemConfig() bool {
	_, err := os.Stat(config.SystemPath)
	return err == nil
}

// startWatcher starts one where none runs.
func (a *app) startWatcher(cmd *cobra.Command) error {
	if hasSystemConfig() {
		return exitWith(exitUnavailable, fmt.Errorf(
			"no watcher is running; this host has %s, so ask root to start its service, or run your own with `gpuwatch watch`", config.SystemPath))
	}
	if runner.InJob() {
		return exitWith(exitUnavailable, errors.New("no watcher is running, and one started from a job would end with it; run `gpuwatch start` in a terminal, not in a job"))
	}
	cfg, err := a.watcherConfig()
	if err != nil {
		return err
	}
	return startInBackground(cmd, cfg)
}

func (a *app) replaceWatcher(cmd *cobra.Command, old service.Running) error {
	switch {
	case old.Kind == service.System:
		return exitWith(exitUnmet, fmt.Errorf("a system watcher serves all users here, and `start` does not replace it; %s", old.Kind.Restart()))
	case old.Kind != service.Personal:
		return exitWith(exitUnmet, fmt.Errorf("systemd runs this watcher, so `start` cannot restart it; %s", old.Kind.Restart()))
	case runner.InJob():
		return exitWith(exitUnmet, errors.New("a watcher that is started from a job would end with it; run `gpuwatch start` in a terminal, not in a job"))
	}
	if _, err := os.Stat(old.Config); err == nil && config.Named(a.configFlag) == "" {
		a.configFlag = old.Config
	}
	cfg, err := a.watcherConfig()
	if err != nil {
		note(cmd, "the running watcher is left as it is, because a new one cannot start with this config:")
		return err
	}
	if err := stopWatcher(cmd.Context()); err != nil {
		return err
	}
	note(cmd, "stopped the watcher that was running; its jobs go on")
	if paths.State(cfg.StateDir) != old.StateDir {
		note(cmd, "warning: its queue and history stay in %s, and the next watcher uses %s", old.StateDir, paths.State(cfg.StateDir))
	}
	return startInBackground(cmd, cfg)
}

func startInBackground(cmd *cobra.Command, cfg *config.Config) error {
	program, err := os.Executable()
	if err != nil {
		return exitWith(exitUnavailable, fmt.Errorf("cannot start a watcher: %w", err))
	}
	scope, noScope := daemon.OwnScope(cmd.Context())
	command := append(scope, program, "watch", "--"+service.BackgroundFlag, "--config="+cfg.Path)
	log, err := daemon.StartInBackground(cmd.Context(), command, paths.State(cfg.StateDir), client())
	if err != nil {
		return exitWith(exitUnavailable, fmt.Errorf("cannot start a watcher: %w", err))
	}
	note(cmd, "started a watcher in the background with %s; it logs to %s, and `gpuwatch stop` ends it", configName(cfg.Path, "the built-in config"), log)
	if noScope != nil {
		note(cmd, "warning: the watcher and its jobs belong to this login, so systemd may end them when you log out; %v", noScope)
	}
	if _, err := api.Snapshot.Call(cmd.Context(), client(), api.None{}); err != nil {
		note(cmd, "nothing starts on a GPU for now: %v", err)
	}
	warnOfProblems(cmd)
	return nil
}
