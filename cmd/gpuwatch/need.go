package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// countFlags say how many GPUs a command wants, or which.
func countFlags(cmd *cobra.Command, n *model.Need) {
	n.GPUs = 1
	cmd.Flags().Var((*gpuCountFlag)(&n.GPUs), "gpus", "how many GPUs: `N`")
	cmd.Flags().Var((*indicesFlag)(&n.GPUIDs), "gpu-ids", "exactly these GPUs")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		warnOfMistakes(cmd, n.When)
		switch ids := len(n.GPUIDs); {
		case n.GPUs < 0:
			return errors.New("--gpus cannot be negative")
		case ids > 0 && cmd.Flags().Changed("gpus") && n.GPUs != ids:
			return errors.New("--gpus and --gpu-ids disagree; give one of them")
		case ids > 0:
			n.GPUs = ids
		}
		return nil
	}
}

// warnOfMistakes points out a likely mistake in a condition, such as a wrong unit.
func warnOfMistakes(cmd *cobra.Command, when string) {
	if expr, err := rules.Compile(when, rules.GPU); err == nil && cmd.Flags().Changed("when") && when != "true" {
		var cards *sampler.Snapshot
		if !cmd.Flags().Changed("host") && !cmd.Flags().Changed("fleet") {
			cards, _ = api.Snapshot.Call(cmd.Context(), client(), api.None{}) // without them, it checks less
		}
		for _, warning := range expr.Lint(cards) {
			note(cmd, "warning: %s", warning)
		}
	}
}

// needFlags are those of every request that waits in the queue.
func needFlags(cmd *cobra.Command, n *model.Need) {
	countFlags(cmd, n)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&n.MIG, "mig", "", "one MIG instance instead of a whole GPU: a `PROFILE` such as 1g.10gb, or any")
	flags.StringVar(&n.When, "when", "", "an extra condition that each GPU must meet: `EXPR`")
	flags.Var((*sizeFlag)(&n.Memory), "memory", "how much memory must be free on each GPU")
	flags.BoolVar(&n.Share, "share", false, "with --memory: share a GPU with other jobs that use --share")
	flags.BoolVar(&n.BesideOutsiders, "beside-outsiders", false, "with --memory: also use a GPU that is used outside the queue, if it has room")
	flags.IntVar(&n.Priority, "priority", 0, "jobs with a higher `N` start first")
}

// noteReplacedGPUs tells one who has exported CUDA_VISIBLE_DEVICES that it chooses nothing.
func noteReplacedGPUs(cmd *cobra.Command, n model.Need) {
	if chosen := jobenv.OwnChoice(os.Environ()); chosen != "" && n.GPUs > 0 && chosen != text.Indices(n.GPUIDs) {
		note(cmd, "your CUDA_VISIBLE_DEVICES=%s is replaced by the GPUs that the command is given; to choose them, use --gpu-ids", chosen)
	}
}

// noteDefaultTime tells one who asked for no time limit of the one that they got.
func noteDefaultTime(cmd *cobra.Command, need model.Need, flag string) {
	if need.Time > 0 {
		return
	}
	// A watcher that does not know the question has no default.
	if limit, _ := api.DefaultTime.Call(cmd.Context(), client(), api.None{}); limit > 0 {
		note(cmd, "the time limit is %s, which is the default here; to choose another, use %s", units.FormatDuration(limit), flag)
	}
}
