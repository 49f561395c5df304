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
		Short: "Examine this host, and say what to fix",
		Long: `Examine the driver and its speed, the readings beside nvidia-smi's, the config,
the watcher, its folders, what a logout would do to jobs, Redis, the fleet's key
and a Slack app's tokens. It changes nothing and needs no root.

It shows no secret, so put its output in a bug report. The exit status is 1 if
a row fails. Warnings leave it 0.`,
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
	cmd.Flags().BoolVar(&asJSON, "json", false, "print an array of name, status, detail and fix")
	return cmd
}
