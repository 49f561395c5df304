package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

func newQueueCommand(*app) *cobra.Command {
	var r model.QueueRequest
	var o terminal.QueueOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "queue",
		Short:   "List jobs, with their progress or why they wait or failed",
		Example: "  gpuwatch queue\n  gpuwatch queue --mine --state failed --expand\n  gpuwatch queue --fleet --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r.Sweeps, o.Now = !asJSON && !o.Expand, time.Now()
			r.Fold = r.Sweeps
			r.All = r.All || slices.ContainsFunc(r.States, model.State.Ended)
			defer warnOfProblems(cmd)
			jobs, err := listJobs(cmd, r, o.Fleet)
			addFindings(cmd, jobs, r.Sweeps)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd, jobs)
			case len(jobs) == 0 && len(r.Features()) > 0:
				note(cmd, "no job matches")
				return nil
			case len(jobs) == 0 && r.All:
				note(cmd, "there is no job")
				return nil
			case len(jobs) == 0:
				note(cmd, "no jobs are waiting or running; add --all to list those that have ended")
				return nil
			}
			return terminal.Queue(cmd.OutOrStdout(), jobs, o, style(cmd))
		},
	}
	cmd.Flags().BoolVarP(&r.All, "all", "a", false, "also list jobs that have ended")
	cmd.Flags().Var((*textFlag)(&r.User), "user", "only the jobs of the user with this `NAME`")
	cmd.Flags().BoolVar(&r.Mine, "mine", false, "only your own jobs")
	cmd.Flags().Var((*statesFlag)(&r.States), "state", "only the jobs in these states, such as running or failed")
	exclusiveFlags(cmd, "user", "mine")
	cmd.Flags().BoolVar(&o.Expand, "expand", false, "give each job of a sweep its own row")
	cmd.Flags().BoolVar(&o.Fleet, "fleet", false, "include every host of the fleet")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// A statesFlag takes the states of jobs: failed,lost.
type statesFlag []model.State

func (*statesFlag) Type() string   { return "S,S…" }
func (*statesFlag) String() string { return "" }

func (f *statesFlag) Set(s string) error {
	for word := range strings.SplitSeq(s, ",") {
		state := model.State(strings.ToLower(strings.TrimSpace(word)))
		if !slices.Contains(model.States(), state) {
			return fmt.Errorf("%q is not a job state; the states are %s", word, strings.Join(model.Convert[string](model.States()), ", "))
		}
		*f = append(*f, state)
	}
	return nil
}

func listJobs(cmd *cobra.Command, r model.QueueRequest, fleet bool) ([]model.JobView, error) {
	if !fleet {
		return api.Queue.Call(cmd.Context(), client(), r)
	}
	jobs := []model.JobView{}
	r.Limit = maxJobsPerHost
	err := askFleet(cmd.Context(), api.Queue, r, false, func(h model.Host, theirs []model.JobView, err error) {
		if err != nil {
			note(cmd, "the jobs of %s are missing: %v", h.Name, err)
		} else if len(theirs) >= r.Limit {
			note(cmd, "%s has more jobs than are listed; `gpuwatch queue` there lists them all", h.Name)
		}
		// A guest is in its owner's list.
		jobs = append(jobs, slices.DeleteFunc(theirs, func(j model.JobView) bool { return j.GuestOf != "" })...)
	})
	return jobs, err
}

// maxJobsPerHost keeps a list within what may cross Redis at once.
const maxJobsPerHost = 5000
