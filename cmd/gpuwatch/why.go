package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func newWhyCommand(*app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "why JOB|RULE",
		Short:             "Say why a job waits, or why a rule has not fired",
		Example:           "  gpuwatch why 7\n  gpuwatch why gpu-free",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if refs, notAJob := sweep.ParseJobs(args); notAJob == nil {
				return eachJob(cmd, refs, func(c api.Client, id int64) error { return whyJob(cmd, c, id, asJSON) })
			}
			explanation, err := api.WhyRule.Call(cmd.Context(), client(), args[0])
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd, explanation)
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), explanation)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func whyJob(cmd *cobra.Command, c api.Client, id int64, asJSON bool) error {
	standing, err := api.WhyJob.Call(cmd.Context(), c, id)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(cmd, standing)
	}
	return terminal.Standing(cmd.OutOrStdout(), standing)
}
