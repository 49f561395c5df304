package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func newShowCommand(a *app) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show [JOB…]",
		Short: "Show a job's details, and why it failed",
		Long: `Show a job's command, folder, git commit, needs and attempts, and its progress or
why it failed. With no JOB, show your latest job. Only the job's user and root
can see its command, its folder and lines from its log.`,
		Example:           "  gpuwatch show 7\n  gpuwatch show gpu02:5 --json",
		ValidArgsFunction: completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			refs, err := sweep.ParseJobs(args)
			if err != nil {
				return err
			}
			if len(refs) == 0 {
				refs = []model.JobRange{{}}
			}
			between := ""
			return eachJob(cmd, refs, func(c api.Client, id int64) error {
				d, err := api.Show.Call(cmd.Context(), c, id)
				switch {
				case err != nil:
					return err
				case asJSON:
					return printJSON(cmd, d)
				}
				fmt.Fprint(cmd.OutOrStdout(), between)
				between = "\n"
				return terminal.Details(cmd.OutOrStdout(), d, asFlags(a, &d), time.Now(), style(cmd))
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// asFlags words a job's terms as submit takes them.
func asFlags(a *app, d *model.JobDetails) (words []string) {
	var f submitFlags
	var cmd cobra.Command
	f.add(a, &cmd)
	if f.Need, f.Host = d.Need, d.OfferedTo; d.Terms != nil {
		f.setTerms(*d.Terms)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		switch {
		case value == "" || value == flag.DefValue && flag.Name != "gpus":
		case value == flag.NoOptDefVal:
			words = append(words, "--"+flag.Name)
		default:
			words = append(words, "--"+flag.Name, value)
		}
	})
	return words
}
