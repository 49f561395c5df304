package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/repair"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/store"
)

func newRepairCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "repair",
		Short: "Repair the watcher's damaged state file, and say what is lost",
		Long: `Repair the file in which the watcher keeps its jobs and leases. The command saves
all that can still be read, and says what is lost.
Jobs that still run are found again, and the old file is kept.
Run it as the watcher's user, while the watcher is stopped.`,
		Example: "  gpuwatch repair",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.loadConfig("state_dir")
			if err != nil {
				return err
			}
			report, err := repair.Run(repair.Options{
				StateDir: paths.State(cfg.StateDir), Locks: guard.Locks(paths.Locks()), Supervisor: supervisorCommand,
			})
			switch {
			case errors.Is(err, store.ErrInUse):
				return exitWith(exitUnmet, err)
			case err != nil:
				return exitWith(exitUnavailable, err)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), report)
			return err
		},
	}
}
