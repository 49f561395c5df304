package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

func newDrainCommand(*app) *cobra.Command {
	var r model.DrainRequest
	var later plannedDrain
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Keep new work off GPUs",
		Long: `Start no new work on any GPU, or on those that you name, until you run
"gpuwatch undrain". Running jobs are not stopped.

Use --release-driver before you reset a GPU or upgrade the driver. The watcher then
closes the driver, so it reads no GPU and starts nothing on any until undrain.

To plan a drain, give --at, --for or --fleet. The command then prints an id, which
"gpuwatch book --cancel ID" takes. Before the drain begins, a job starts only if it
will end in time.`,
		Example: `  gpuwatch drain --gpu-ids 2 --reason 'fan is failing'
  gpuwatch drain --release-driver
  gpuwatch drain --at 'fri 8:00' --for 4h --fleet --reason 'driver upgrade'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if later != (plannedDrain{}) || cmd.Flags().Changed("for") {
				return later.book(cmd, r)
			}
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
	cmd.Flags().BoolVar(&r.CPUJobs, "cpu-jobs", false, "also start no jobs that need no GPU, until all GPUs are undrained")
	cmd.Flags().BoolVar(&r.ReleaseDriver, "release-driver", false, "also close the driver, for a GPU reset or a driver upgrade")
	cmd.Flags().Var((*timeFlag)(&later.at), "at", "when the drain begins, such as 'fri 8:00'")
	cmd.Flags().Var((*durationFlag)(&later.length), "for", "end by itself after this long")
	cmd.Flags().BoolVar(&later.fleet, "fleet", false, "on every host of the fleet")
	for _, planned := range []string{"at", "for", "fleet"} {
		exclusiveFlags(cmd, planned, "cpu-jobs")
		exclusiveFlags(cmd, planned, "release-driver")
	}
	return cmd
}

// A plannedDrain has the flags that make a drain a booking.
type plannedDrain struct {
	at     time.Time
	length time.Duration
	fleet  bool
}

func (d plannedDrain) book(cmd *cobra.Command, drain model.DrainRequest) error {
	span := model.Span{Start: cmp.Or(d.at, time.Now())}
	if cmd.Flags().Changed("for") {
		span.End = span.Start.Add(d.length)
	}
	r := model.BookRequest{Drain: true, GPUIDs: drain.GPUs, Note: drain.Reason, Times: []model.Span{span}}
	if err := r.Check(); err != nil {
		return err
	}
	noteTime(cmd, "at", d.at)
	return onHosts(cmd, d.fleet, api.Book, r, func(host string, booked model.Booked) {
		noteLines(cmd, host, booked.Lines)
		fmt.Fprintln(cmd.OutOrStdout(), strings.TrimPrefix(fmt.Sprintf("%s:%d", text.Line(host), booked.ID), ":"))
	})
}

func newUndrainCommand(*app) *cobra.Command {
	var r model.DrainRequest
	var fleet bool
	cmd := &cobra.Command{
		Use:   "undrain",
		Short: "Take GPUs back into service",
		Long: `Let new work start on GPUs that were drained, or that reported a hardware error
(an Xid). A GPU stays out of service while the driver still reports a fault.
To reset a GPU, wait until no program uses it, then run:

  gpuwatch drain --gpu-ids 2 --release-driver
  sudo nvidia-smi --gpu-reset -i 2
  gpuwatch undrain --gpu-ids 2`,
		Example: "  gpuwatch undrain\n  gpuwatch undrain --gpu-ids 2",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return onHosts(cmd, fleet, api.Undrain, r, func(host string, lines []string) {
				if !fleet {
					lines = append(lines, stillFaulty(cmd.Context(), r.GPUs)...)
				}
				if len(lines) == 0 {
					lines = []string{"none of these GPUs was out of service"}
				}
				noteLines(cmd, host, lines)
			})
		},
	}
	cmd.Flags().Var((*indicesFlag)(&r.GPUs), "gpu-ids", "only these GPUs")
	cmd.Flags().BoolVar(&fleet, "fleet", false, "on every host of the fleet")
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
