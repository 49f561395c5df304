package main

import (
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// addFindings gives the caller's jobs that run their progress, and those that have failed
// their cause. If sweeps are folded, it reads only the logs that their rows tell of.
func addFindings(cmd *cobra.Command, jobs []model.JobView, folded bool) {
	var asking sync.WaitGroup
	for owner, rows := range rowsWithFindings(jobs, folded) {
		if len(rows) > api.MaxInspected {
			note(cmd, "only the latest %d logs were read; `gpuwatch show JOB` reads any other", api.MaxInspected)
			rows = rows[len(rows)-api.MaxInspected:]
		}
		asking.Go(func() {
			ids := make([]int64, len(rows))
			for i, j := range rows {
				ids[i] = j.ID
			}
			found, _ := api.Inspect.Call(cmd.Context(), client().On(owner), ids) // the list is of use without them
			for _, j := range rows {
				j.Cause, j.Progress = found[j.ID].Cause, found[j.ID].Progress
			}
		})
	}
	asking.Wait()
}

// rowsWithFindings returns them by their owner, with those that run last.
func rowsWithFindings(jobs []model.JobView, folded bool) map[string][]*model.JobView {
	byOwner := map[string][]*model.JobView{}
	for _, state := range []model.State{model.Failed, model.Running} {
		for i := range jobs {
			j := &jobs[i]
			rows := byOwner[j.Owner]
			sameRow := func(other *model.JobView) bool { return other.Sweep == j.Sweep && other.State == state }
			if j.State == state && j.Command != nil && (!folded || j.Sweep == 0 || !slices.ContainsFunc(rows[max(0, len(rows)-1):], sameRow)) {
				byOwner[j.Owner] = append(rows, j)
			}
		}
	}
	return byOwner
}
