package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func newLeasesCommand(a *app) *cobra.Command {
	var asJSON, fleet bool
	cmd := &cobra.Command{
		Use:     "leases",
		Short:   "List who holds which GPUs",
		Example: "  gpuwatch leases\n  gpuwatch leases --fleet --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			leases, err := a.leases(cmd, fleet)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd, leases)
			case len(leases) == 0:
				note(cmd, "no GPU is leased")
				return nil
			}
			return terminal.Leases(cmd.OutOrStdout(), leases, fleet, time.Now(), style(cmd))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&fleet, "fleet", false, "include every host of the fleet")
	return cmd
}

func (a *app) leases(cmd *cobra.Command, fleet bool) ([]sampler.Lease, error) {
	if !fleet {
		return api.Leases.Call(cmd.Context(), client(), api.None{})
	}
	hosts, err := a.observer().Hosts(cmd.Context(), true)
	leases := []sampler.Lease{}
	for _, h := range hosts {
		leases = append(leases, h.Snapshot.Leases...)
		if h.Stale {
			note(cmd, "the leases of %s may be out of date: %s", h.Name, h.Problem)
		}
	}
	return leases, err
}
