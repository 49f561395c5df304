package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/ui/progress"
)

// waitForJobs serves wait --job and wait --all.
func waitForJobs(ctx context.Context, cmd *cobra.Command, words []string, all bool) error {
	groups, err := pickedGroups(words, &model.JobsRequest{All: all})
	if err != nil {
		return err
	}
	if all {
		counts, err := api.Await.Call(ctx, client(), model.JobsRequest{All: true})
		if err != nil {
			return err
		}
		if groups[0].jobs = counts.Picked; len(counts.Picked) == 0 {
			note(cmd, noJobsOpen)
			return nil
		}
	}
	bar := progress.New(cmd.ErrOrStderr())
	defer bar.Close()
	tallies := make([]model.JobCounts, len(groups))
	stuck := false
	for first, open := true, 1; open > 0; first = false {
		for i, g := range groups {
			request := model.JobsRequest{Jobs: g.jobs}
			if first {
				tallies[i], err = api.Await.Call(ctx, client().On(g.host), request)
			}
			if !first && tallies[i].Open > 0 || model.Gone.Is(err) && !errors.Is(err, api.ErrNoWatcher) {
				tallies[i], err = api.Await.Persist(ctx, client().On(g.host), request, retrying(cmd))
			}
			if err != nil {
				return err
			}
		}
		sum, total := addUp(tallies)
		open = sum.Open
		if paused := sum.Counts[model.Paused]; paused == open && open > 0 && !stuck {
			fmt.Fprintf(bar, "gpuwatch: still waiting, but all the remaining jobs are paused; `gpuwatch queue` says why\n")
			stuck = true
		}
		bar.Set(int64(total-open), int64(total), model.Tally(sum.Counts))
	}
	switch sum, total := addUp(tallies); {
	case sum.Failure == nil:
		return nil
	case total > 1:
		return exitWith(exitUnmet, fmt.Errorf("%s; see `gpuwatch queue --all --expand`", model.Tally(sum.Counts)))
	default:
		j, code := sum.Failure, exitUnmet
		if j.State == model.Failed && j.ExitCode != nil {
			code = *j.ExitCode
		}
		return exitWith(code, errors.New(strings.TrimSuffix(fmt.Sprintf("job %d has ended as %s: %s", j.ID, j.State, j.Reason), ": ")))
	}
}

func addUp(tallies []model.JobCounts) (sum model.JobCounts, total int) {
	sum.Counts = map[model.State]int{}
	for _, t := range tallies {
		sum.Open, sum.Failure = sum.Open+t.Open, cmp.Or(sum.Failure, t.Failure)
		for state, n := range t.Counts {
			sum.Counts[state] += n
			total += n
		}
	}
	return sum, total
}
