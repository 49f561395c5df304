package main

import (
	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

func newReleaseCommand(*app) *cobra.Command {
	var r model.LeaseRequest
	cmd := &cobra.Command{
		Use:   "release [LEASE…]",
		Short: "Give back GPUs that you have reserved",
		Long:  "End the leases of this script or shell. If it has none, and you have exactly one\nlease with a time limit (--ttl), end that one.",
		Example: `  gpuwatch release
  gpuwatch release --gpu-ids 0,1`,
		RunE: func(cmd *cobra.Command, ids []string) error {
			r.IDs = ids
			caller, _ := proc.Caller() // unknown, it holds nothing
			r.Holder = model.Process(caller)
			freed, err := api.Release.Call(cmd.Context(), client(), r)
			if err == nil {
				note(cmd, "released %s", text.GPUs(freed))
			}
			return err
		},
	}
	leaseFlags(cmd, &r)
	return cmd
}

func leaseFlags(cmd *cobra.Command, r *model.LeaseRequest) {
	cmd.Flags().Var((*indicesFlag)(&r.GPUs), "gpu-ids", "choose the leases by their GPUs")
	cmd.Flags().BoolVar(&r.All, "all", false, "choose all your leases, except those of jobs")
	exclusiveFlags(cmd, "gpu-ids", "all")
}
