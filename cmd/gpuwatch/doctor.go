package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/doctor"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

func newDoctorCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host for problems, and say how to fix them",
		Long: `Check the driver and its speed, the config, the watcher and its folders, Redis,
the fleet's key and a Slack app's tokens. It also compares the readings with
those of nvidia-smi, and checks that jobs keep running after you log out.
It changes nothing and does not need root.

The output has no secrets, so you can put it in a bug report. The exit status is
1 if a check fails. Warnings do not change it.`,
		Example: `  gpuwatch doctor
  gpuwatch doctor --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			host := doctor.Host{Driver: nvml.New(), Watcher: client(), Locks: guard.Locks(paths.Locks()), Files: os.DirFS("/")}
			defer host.Driver.Close()
			host.Config, host.ConfigError = a.loadConfig("host")
			rows := host.Examine(cmd.Context())
			switch {
			case cmd.Context().Err() != nil:
				return cmd.Context().Err()
			case asJSON:
				err = printJSON(cmd, rows)
			default:
				err = doctor.Write(cmd.OutOrStdout(), rows, style(cmd))
			}
			if err == nil && doctor.Failed(rows) {
				return exitWith(exitUnmet, nil)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON: the name, status, detail and fix of each check")
	return cmd
}
