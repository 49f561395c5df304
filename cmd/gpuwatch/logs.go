package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
)

func newLogsCommand(*app) *cobra.Command {
	var follow bool
	var lines int
	cmd := &cobra.Command{
		Use:               "logs [JOB…]",
		Short:             "Print a job's output",
		Long:              "Print a job's output. With no JOB, print the output of your latest job.",
		Example:           "  gpuwatch logs 7\n  gpuwatch logs -f --tail 20\n  gpuwatch logs -f gpu02:5",
		ValidArgsFunction: completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			var tail *int
			if cmd.Flags().Changed("tail") {
				tail = &lines
			}
			if lines < 0 {
				return errors.New("--tail cannot be negative")
			}
			if len(args) == 0 {
				return printLog(cmd, client(), api.LogRequest{Tail: tail}, follow)
			}
			refs, err := sweep.ParseJobs(args)
			if err != nil {
				return err
			}
			return eachJob(cmd, refs, func(c api.Client, id int64) error {
				if len(refs) > 1 || refs[0].From != refs[0].To {
					note(cmd, "job %d:", id)
				}
				return printLog(cmd, c, api.LogRequest{Job: id, Tail: tail}, follow)
			})
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the job has ended")
	cmd.Flags().IntVarP(&lines, "tail", "n", 0, "begin with the last `N` lines")
	return cmd
}

func printLog(cmd *cobra.Command, c api.Client, first api.LogRequest, follow bool) error {
	ctx := cmd.Context()
	chunk, err := api.Log.Call(ctx, c, first)
	switch empty := err == nil && chunk.Next.Offset == 0; {
	case empty && chunk.Over && chunk.Reason != "":
		note(cmd, "job %d has no output, and has ended as %s: %s", chunk.Next.Job, chunk.State, chunk.Reason)
	case empty && chunk.State.Waiting():
		job := strings.TrimPrefix(fmt.Sprintf("%s:%d", c.Host, chunk.Next.Job), ":")
		note(cmd, "job %s has not started; `gpuwatch why %s` says why", job, job)
	}
	file := logFile{client: c}
	for err == nil {
		if _, err := cmd.OutOrStdout().Write(chunk.Data); err != nil {
			return err
		}
		if chunk.Next.Offset, err = file.copyRest(ctx, cmd.OutOrStdout(), chunk); err != nil {
			return err
		}
		switch idle := len(chunk.Data) == 0; {
		case idle && (chunk.Over || !follow):
			return nil
		case !follow:
			chunk, err = api.Log.Call(ctx, c, chunk.Next)
			continue
		case idle:
			time.Sleep(200 * time.Millisecond)
		}
		chunk, err = api.Log.Persist(ctx, c, chunk.Next, retrying(cmd))
	}
	return err
}
