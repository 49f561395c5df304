package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

func newDrainCommand(*app) *cobra.Command {
	var r model.DrainRequest
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Keep new work off GPUs",
		Long: `Keep new work off all GPUs, or the named ones, until undrain. What runs goes on.
With --release-driver the watcher also lets go of NVML, as a reset or an upgrade
needs; until undrain it then reads no GPU and starts nothing on any.`,
		Example: "  gpuwatch drain --gpu-ids 2 --reason 'fan is failing'\n  gpuwatch drain --release-driver",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			gpus, err := api.Drain.Call(cmd.Context(), client(), r)
			if err != nil {
				return err
			}
			done := "drained " + text.GPUs(gpus)
			if r.CPUJobs {
				done += ", and the jobs that need no GPU"
			}
			if r.ReleaseDriver {
				done += ", and let go of the driver"
			}
			note(cmd, "%s", done)
			return nil
		},
	}
	cmd.Flags().Var((*indicesFlag)(&r.GPUs), "gpu-ids", "only these GPUs")
	cmd.Flags().StringVar(&r.Reason, "reason", "", "tell others why: `TEXT`")
	cmd.Flags().BoolVar(&r.CPUJobs, "cpu-jobs", false, "also keep jobs from starting that need no GPU, until all GPUs are undrained")
	cmd.Flags().BoolVar(&r.ReleaseDriver, "release-driver", false, "also let go of the driver")
	return cmd
}

func newUndrainCommand(*app) *cobra.Command {
	var r model.DrainRequest
	cmd := &cobra.Command{
		Use:   "undrain",
		Short: "Take GPUs back into service",
		Long: `Undo drain, and clear the fault of a GPU that reported an Xid. A fault that the
driver still reports stays. To reset a GPU, wait until no program uses it, then:

  gpuwatch drain --gpu-ids 2 --release-driver
  sudo nvidia-smi --gpu-reset -i 2
  gpuwatch undrain --gpu-ids 2`,
		Example: "  gpuwatch undrain\n  gpuwatch undrain --gpu-ids 2",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			lines, err := api.Undrain.Call(cmd.Context(), client(), r)
			if err != nil {
				return err
			}
			lines = append(lines, stillFaulty(cmd.Context(), r.GPUs)...)
			if len(lines) == 0 {
				lines = []string{"none of these GPUs was out of service"}
			}
			for _, line := range lines {
				note(cmd, "%s", line)
			}
			return nil
		},
	}
	cmd.Flags().Var((*indicesFlag)(&r.GPUs), "gpu-ids", "only these GPUs")
	return cmd
}

// stillFaulty has a line for each of these GPUs, or of all, that has a fault.
func stillFaulty(ctx context.Context, indices []int) (lines []string) {
	s, err := api.Snapshot.Call(ctx, client(), api.None{})
	if err != nil {
		return nil // the undrain is done, and status says what is wrong
	}
	for _, gpu := range s.GPUs {
		if gpu.Fault != "" && (len(indices) == 0 || slices.Contains(indices, gpu.Index)) {
			lines = append(lines, fmt.Sprintf("GPU %d is still out of service: %s", gpu.Index, gpu.Fault))
		}
	}
	return lines
}
