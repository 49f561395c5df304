package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/service"
)

func newServiceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "service",
		Short:   "Keep a watcher running with systemd",
		Example: "  gpuwatch service install --user",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newServiceInstallCommand(a))
	return cmd
}

func newServiceInstallCommand(a *app) *cobra.Command {
	var personal, printOnly, force bool
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Write a systemd unit for the watcher",
		Long: `Write a systemd unit that runs this binary's watcher, and print the commands
that start it. Restarting the unit leaves jobs running.

The system's unit needs root and serves every user. With --user it serves you
alone. A unit that someone has edited is left as it is.`,
		Example: `  sudo gpuwatch service install
  gpuwatch service install --user --config ~/lab/gpuwatch.yaml
  gpuwatch service install --print`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			unit, err := serviceUnit(a, personal)
			if err != nil {
				return exitWith(exitUsage, err)
			}
			if !printOnly {
				return installService(cmd, unit, force)
			}
			text, err := unit.Text()
			fmt.Fprint(cmd.OutOrStdout(), text)
			return err
		},
	}
	cmd.Flags().BoolVar(&personal, "user", false, "install a personal watcher, which needs no root")
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the unit and write nothing")
	cmd.Flags().BoolVar(&force, "force", false, "replace a unit that has been edited")
	return cmd
}

func installService(cmd *cobra.Command, unit service.Unit, force bool) error {
	outcome, err := unit.Install(force)
	switch {
	case errors.Is(err, service.ErrEdited):
		return exitWith(exitUnmet, fmt.Errorf("%w; compare it with --print, or replace it with --force", err))
	case errors.Is(err, fs.ErrPermission) && unit.User == "":
		return exitWith(exitUnmet, fmt.Errorf("%w; use sudo, or --user for a watcher of your own", err))
	case err != nil:
		return exitWith(exitUnmet, err)
	}
	fmt.Fprint(cmd.OutOrStdout(), unit.NextSteps(outcome))
	for _, warning := range unit.Warnings(os.DirFS("/")) {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
	return nil
}

// serviceUnit describes the watcher that `gpuwatch watch` would be in this shell.
func serviceUnit(a *app, personal bool) (unit service.Unit, err error) {
	unit.ConfigHome = "/etc"
	if personal {
		account, err := user.Current()
		if err != nil {
			return unit, fmt.Errorf("finding your user name: %w", err)
		}
		unit.User = account.Username
		if unit.ConfigHome, err = os.UserConfigDir(); err != nil {
			return unit, fmt.Errorf("finding your config folder: %w", err)
		}
	}
	if unit.Binary, err = os.Executable(); err != nil {
		return unit, fmt.Errorf("finding this binary: %w", err)
	}
	for _, name := range []string{"GPUWATCH_STATE_DIR", "GPUWATCH_SOCKET", "GPUWATCH_LOCK_DIR"} {
		if path := os.Getenv(name); path != "" {
			if path, err = filepath.Abs(path); err != nil {
				return unit, fmt.Errorf("resolving %s: %w", name, err)
			}
			unit.Environment = append(unit.Environment, name+"="+path)
		}
	}
	if config := cmp.Or(a.configFlag, os.Getenv("GPUWATCH_CONFIG")); config != "" {
		if _, err := os.Stat(config); err != nil {
			return unit, fmt.Errorf("finding the config: %w", err)
		}
		unit.Config, err = filepath.Abs(config)
	}
	return unit, err
}
