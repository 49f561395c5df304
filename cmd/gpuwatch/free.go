package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/wait"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

func newFreeCommand(a *app) *cobra.Command {
	var need model.Need
	cmd := &cobra.Command{
		Use:   "free",
		Short: "Print the GPUs that are free now",
		Long: `Print the indices of the GPUs that are free, or that match --when. With --gpus N,
print only N of them. If there are too few, print nothing and exit with 1.
The GPUs are not reserved for you.`,
		Example: `  gpuwatch free
  gpuwatch free --gpus 2 --when 'memory_free > 40GiB'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			search, err := a.search(wait.Wish{}, need)
			if err != nil {
				return err
			}
			finds, err := search.Look(cmd.Context())
			if err != nil {
				return err
			}
			if len(finds) == 0 && search.NeedsTime() {
				return exitWith(exitUnmet, errors.New("this condition needs readings over time, and `free` reads the GPUs only once; use `gpuwatch wait`"))
			}
			if len(finds) == 0 {
				return exitWith(exitUnmet, nil)
			}
			if cmd.Flags().Changed("gpus") {
				finds[0] = finds[0].Closest(need.GPUs)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), text.Indices(finds[0].GPUs))
			return err
		},
	}
	matchFlags(cmd, &need)
	return cmd
}

// matchFlags are those of the commands that look for GPUs without the queue.
func matchFlags(cmd *cobra.Command, need *model.Need) {
	countFlags(cmd, need)
	cmd.Flags().StringVar(&need.When, "when", "idle", "the condition on each GPU: `EXPR`")
}

func (a *app) search(wish wait.Wish, need model.Need) (*wait.Search, error) {
	if need.GPUs < 1 {
		return nil, errors.New("--gpus must be at least 1")
	}
	wish.Name, wish.When, wish.MinGPUs, wish.GPUIDs = "wait", need.When, need.GPUs, need.GPUIDs
	return wait.NewSearch(wish, a.observer())
}
