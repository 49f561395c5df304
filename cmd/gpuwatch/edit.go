package main

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

func newEditCommand(a *app) *cobra.Command {
	var f editFlags
	cmd := &cobra.Command{
		Use:   "edit JOB… [flags] [-- CMD…]",
		Short: "Change waiting jobs, or a running job's time",
		Long: `Change waiting jobs. Only what you name is changed: they keep their ids, their places
in the queue, their folder and their environment. In a sweep, {NAME} is replaced by
each job's own value.

For a running job you can change only --name and --time. The time counts from the
job's start.`,
		Example: `  gpuwatch edit 7 --gpus 2 --time 12h
  gpuwatch edit 19-30 -- python train.py --lr {lr} --batch 32`,
		ValidArgsFunction: completeJobs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !f.changes(cmd, args) {
				return errors.New("say which jobs and what to change, as in `gpuwatch edit 7 --time 12h` or `gpuwatch edit 7 -- CMD`")
			}
			return f.edit(cmd, args, model.EditRequest{}, "changed")
		},
	}
	f.add(a, cmd)
	return cmd
}

func newRetryCommand(a *app) *cobra.Command {
	const done = "queued again"
	var f editFlags
	var r model.JobsRequest
	cmd := controlCommand(api.Retry, &r, done, &cobra.Command{
		Use:   "retry JOB… | --failed [JOB…] [flags] [-- CMD…]",
		Short: "Run failed or cancelled jobs again, with changes if you like",
		Long: `Put jobs that did not succeed back in the queue. Jobs that were cancelled because
they waited for these are put back too.

A job keeps its folder and environment. You can change its flags or its command.
In a sweep, {NAME} is replaced by each job's own value.`,
		Example: `  gpuwatch retry 7
  gpuwatch retry --failed 19-48 --memory 60GiB
  gpuwatch retry 19,23 -- python train.py --lr {lr} --batch 32`,
	})
	unchanged := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.changes(cmd, args) {
			return f.edit(cmd, args, model.EditRequest{Pick: r, Retry: true}, done)
		}
		return unchanged(cmd, args)
	}
	cmd.Flags().BoolVar(&r.Failed, "failed", false, "retry the jobs that failed, timed out or were lost; with no JOB, all of yours")
	f.add(a, cmd)
	return cmd
}

// editFlags are those of submit that are about each job, and not about making a sweep.
type editFlags struct {
	submitFlags
	own      []*pflag.Flag
	defaults model.Terms
}

func (f *editFlags) add(a *app, cmd *cobra.Command) {
	var submit cobra.Command
	f.submitFlags.add(a, &submit)
	f.defaults, cmd.PreRunE, cmd.Flags().SortFlags = f.Terms, submit.PreRunE, false
	submit.Flags().VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"array", "param", "from", "dry-run"}, flag.Name) {
			f.own = append(f.own, flag)
			cmd.Flags().AddFlag(flag)
		}
	})
	cmd.Flag("begin").Value = (*newBeginFlag)(&f.Begin)
	cmd.Flag("gpus").DefValue = "0" // which the help leaves out
}

// splitAtDash returns the words before and after --.
func splitAtDash(cmd *cobra.Command, args []string) (jobs, command []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

func (f *editFlags) changes(cmd *cobra.Command, args []string) bool {
	_, command := splitAtDash(cmd, args)
	return len(command) > 0 || slices.ContainsFunc(f.own, func(flag *pflag.Flag) bool { return flag.Changed })
}

func (f *editFlags) edit(cmd *cobra.Command, args []string, r model.EditRequest, done string) error {
	words, command := splitAtDash(cmd, args)
	groups, err := pickedGroups(words, &r.Pick)
	if err == nil && (len(command) > 0 || f.shell) {
		err = checkCommandArgs(cmd, command, f.shell)
	}
	if err == nil {
		err = f.fillTerms(cmd, &r)
	}
	if err != nil {
		return err
	}
	noteTime(cmd, "begin", f.Begin)
	for _, g := range groups {
		r.Pick.Jobs = g.jobs
		edited, failure := f.editOn(cmd, client().On(g.host), r, command)
		if err = errors.Join(err, failure); failure == nil {
			noteDone(cmd, done, edited.IDs)
			noteSkipped(cmd, edited.Skipped)
		}
	}
	return err
}

func (f *editFlags) editOn(cmd *cobra.Command, c api.Client, r model.EditRequest, command []string) (model.Edited, error) {
	if len(command) > 0 || cmd.Flags().Changed("name") || cmd.Flags().Changed("output") {
		editable, err := api.Editable.Call(cmd.Context(), c, r)
		if err == nil {
			r.Commands, err = f.newCommands(cmd, c, &editable, command)
		}
		if err != nil {
			return model.Edited{}, err
		}
		// A job that has failed since then has no command here.
		r.Pick = model.JobsRequest{Jobs: model.Ranges(slices.Sorted(maps.Keys(r.Commands)))}
	}
	return api.Edit.Call(cmd.Context(), c, r)
}

// fillTerms puts into the request what the flags that were given ask for.
func (f *editFlags) fillTerms(cmd *cobra.Command, r *model.EditRequest) (err error) {
	flags := cmd.Flags()
	if r.Parents, err = jobsFlag(cmd, "after", f.after); err != nil {
		return err
	}
	if r.AnyParents, err = jobsFlag(cmd, "after-any", f.afterAny); err != nil {
		return err
	}
	if f.Container, err = f.image.container(cmd, f.Host != ""); err != nil {
		return err
	}
	if flags.Changed("host") {
		r.Host = &f.Host
	}
	r.Terms, r.Fields = f.Terms, f.Differences(f.defaults)
	// A flag may also ask for what a submit has by default. It is then known by the field that it sets.
	for name, field := range f.Fields() {
		sets := func(flag *pflag.Flag) bool {
			value := reflect.ValueOf(flag.Value)
			return flag.Changed && value.Kind() == reflect.Pointer && value.Pointer() == field.Addr().Pointer()
		}
		if slices.ContainsFunc(f.own, sets) {
			r.Fields = append(r.Fields, name)
		}
	}
	if flags.Changed("gpus") || flags.Changed("gpu-ids") { // each takes the place of both
		r.Fields = append(r.Fields, "gpus", "gpu_ids")
	}
	return nil
}

// jobsFlag returns nil if the flag was not given. An empty value names no job.
func jobsFlag(cmd *cobra.Command, name string, words []string) (*[]model.JobRange, error) {
	if !cmd.Flags().Changed(name) {
		return nil, nil
	}
	ranges, err := sweep.ParseJobs(slices.DeleteFunc(words, func(word string) bool { return word == "" }))
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", name, err)
	}
	return new(append([]model.JobRange{}, ranges...)), nil // in JSON, nil would read as not given
}

func noteSkipped(cmd *cobra.Command, reasons []string) {
	const maxShown = 3
	for _, reason := range reasons[:min(len(reasons), maxShown)] {
		note(cmd, "left out: %s", reason)
	}
	if more := len(reasons) - maxShown; more > 0 {
		note(cmd, "left out: %d more", more)
	}
}
