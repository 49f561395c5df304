package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

func newCancelCommand(*app) *cobra.Command {
	var r model.JobsRequest
	cmd := controlCommand(api.Cancel, &r, "cancelled", &cobra.Command{
		Use:   "cancel JOB… | --all",
		Short: "Cancel jobs, with all their processes",
		Long: `Cancel jobs. A running job gets the signal TERM. If it still runs after its grace
time (queue.grace), it gets KILL. Its GPUs are free again when its last process
has ended. Write JOB as 7, 3-9 or HOST:7.`,
		Example: "  gpuwatch cancel 7\n  gpuwatch cancel 3-14 gpu02:5\n  gpuwatch cancel --all",
	})
	cmd.Flags().BoolVar(&r.All, "all", false, "cancel all the jobs that you have submitted on this host")
	cmd.Flags().BoolVar(&r.Force, "force", false, "cancel even if the job's server does not answer")
	return cmd
}

func newPauseCommand(*app) *cobra.Command {
	return controlCommand(api.Pause, &model.JobsRequest{}, "paused", &cobra.Command{
		Use: "pause JOB…", Short: "Keep waiting jobs from starting", Example: "  gpuwatch pause 3-14",
	})
}

func newResumeCommand(*app) *cobra.Command {
	return controlCommand(api.Resume, &model.JobsRequest{}, "resumed", &cobra.Command{
		Use: "resume JOB…", Short: "Let paused jobs start again; they keep their places in the queue", Example: "  gpuwatch resume 3-14",
	})
}

// controlCommand completes one of the commands that differ only in their verb.
func controlCommand(route api.Route[model.JobsRequest, []int64], r *model.JobsRequest, done string, cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = completeJobs
	cmd.RunE = func(cmd *cobra.Command, words []string) (err error) {
		groups, err := pickedGroups(words, r)
		if err != nil {
			return err
		}
		for _, g := range groups {
			r.Jobs = g.jobs
			ids, failure := route.Call(cmd.Context(), client().On(g.host), *r)
			if err = errors.Join(err, failure); failure == nil {
				noteDone(cmd, done, ids)
			}
		}
		return err
	}
	return cmd
}

// pickedGroups returns one group without jobs if a flag picks them.
func pickedGroups(words []string, r *model.JobsRequest) ([]jobGroup, error) {
	switch {
	case len(words) > 0 && r.All:
		return nil, errors.New("--all means all of your jobs; give either --all or job ids, not both")
	case len(words) == 0 && (r.All || r.Failed):
		return []jobGroup{{}}, nil
	}
	return jobsByHost(words)
}

func noteDone(cmd *cobra.Command, done string, ids []int64) {
	switch len(ids) {
	case 0:
		note(cmd, noJobsOpen)
	case 1:
		note(cmd, "%s: job %d", done, ids[0])
	default:
		note(cmd, "%s: %s (%s)", done, text.Count(len(ids), "job"), strings.Join(jobWords(ids), ","))
	}
}

const noJobsOpen = "you have no waiting or running jobs"

// jobWords writes ids that are in order as commands take them.
func jobWords(ids []int64) (words []string) {
	for _, r := range model.Ranges(ids) {
		if r.From == r.To {
			words = append(words, fmt.Sprint(r.From))
		} else {
			words = append(words, fmt.Sprintf("%d-%d", r.From, r.To))
		}
	}
	return words
}

// A jobGroup is the jobs of one host, where the empty host is this one.
type jobGroup struct {
	host string
	jobs []model.JobRange
}

func jobsByHost(words []string) (groups []jobGroup, err error) {
	if len(words) == 0 {
		return nil, errors.New("say which jobs, as in 7, 3-9 or HOST:7")
	}
	refs, err := sweep.ParseJobs(words)
	for _, ref := range refs {
		i := slices.IndexFunc(groups, func(g jobGroup) bool { return g.host == ref.Host })
		if i < 0 {
			i, groups = len(groups), append(groups, jobGroup{host: ref.Host})
		}
		groups[i].jobs = append(groups[i].jobs, ref)
	}
	return groups, err
}

// eachJob calls f with every job that refs name, and the client for its host.
// Like a single id, a range is for the watcher to refuse if it holds none.
func eachJob(cmd *cobra.Command, refs []model.JobRange, f func(c api.Client, id int64) error) error {
	for _, ref := range refs {
		c, ids := client().On(ref.Host), []int64(nil)
		if ref.From != ref.To {
			jobs, err := api.Queue.Call(cmd.Context(), c, model.QueueRequest{All: true})
			if err != nil {
				return err
			}
			for _, j := range jobs {
				if ref.From <= j.ID && j.ID <= ref.To {
					ids = append(ids, j.ID)
				}
			}
		}
		if ids == nil {
			ids = []int64{ref.From}
		}
		for _, id := range ids {
			if err := f(c, id); err != nil {
				return err
			}
		}
	}
	return nil
}

func completeJobs(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	jobs, _ := api.Queue.Call(cmd.Context(), client(), model.QueueRequest{All: slices.Contains([]string{"retry", "logs", "show"}, cmd.Name()), Limit: 500})
	var choices []cobra.Completion
	for _, j := range jobs {
		choices = append(choices, cobra.CompletionWithDesc(fmt.Sprint(j.ID), text.Line(fmt.Sprintf("%s, %s", j.Name, j.State))))
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}
