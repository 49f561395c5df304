package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

func newRenewCommand(*app) *cobra.Command {
	var r model.LeaseRequest
	cmd := &cobra.Command{
		Use:   "renew --ttl DURATION [LEASE…]",
		Short: "Change when a lease with a time limit ends",
		Example: `  gpuwatch renew --ttl 2h
  gpuwatch renew --ttl 30m --gpu-ids 1`,
		RunE: func(cmd *cobra.Command, ids []string) error {
			r.IDs = ids
			leases, err := api.Renew.Call(cmd.Context(), client(), r)
			for _, l := range leases {
				note(cmd, "the lease of %s lasts until %s", text.GPUs(l.GPUs), l.Expires.Local().Format(time.DateTime))
			}
			return err
		},
	}
	leaseFlags(cmd, &r)
	cmd.Flags().Var((*durationFlag)(&r.TTL), "ttl", "how long it lasts from now")
	return cmd
}
