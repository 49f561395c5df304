package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/cmdline"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

type submitFlags struct {
	model.SubmitRequest
	sweep           sweep.Options
	from            string
	shell           bool
	after, afterAny []string
	image           containerFlags
}

func newSubmitCommand(a *app) *cobra.Command {
	var f submitFlags
	cmd := &cobra.Command{
		Use:   "submit [flags] -- CMD…",
		Short: "Queue a command, to start when GPUs are free",
		Long: `Put CMD in the queue, and print the job's id. The job will run in the current folder,
with this shell's variables. No shell reads the command unless you give --shell, but
NAME=value before it sets a variable.

--param, --array and --from make a sweep: many jobs from one command. If one of its
jobs cannot be accepted, none is queued.`,
		Example: `  gpuwatch submit -- python train.py
  gpuwatch submit --gpus 2 --time 12h --notify mail -- python train.py
  gpuwatch submit --shell -- 'source env.sh && python train.py > run.log'
  gpuwatch submit --param lr=0.1,0.01 -- python train.py --lr {lr}
  gpuwatch submit --array 1-8 --max-running 2 -- ./fit.sh {index}
  gpuwatch submit --time 4h --signal USR1@5m --requeue -- python train.py
  gpuwatch submit --after 7 --gpus 0 -- python plot.py`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.fill(cmd, args); errors.Is(err, sweep.ErrTooLarge) {
				return exitWith(exitUnmet, err)
			} else if err != nil {
				return err
			}
			noteTime(cmd, "begin", f.Begin)
			if f.DryRun {
				return f.dryRun(cmd)
			}
			if len(f.Notify) > 0 {
				warnOfProblems(cmd)
			}
			first, err := callOrStart(a, cmd, api.Submit, f.SubmitRequest)
			if err != nil {
				return err
			}
			defer noteExpectedStart(cmd, first)
			defer noteDefaultTime(cmd, f.Need, "--time")
			defer f.noteRedirection(cmd, first)
			return terminal.JobIDs(cmd.OutOrStdout(), first, len(f.Commands), style(cmd))
		},
	}
	f.add(a, cmd)
	return cmd
}

// add declares the flags. Those that make no sweep are also edit's and retry's.
func (f *submitFlags) add(a *app, cmd *cobra.Command) {
	needFlags(cmd, &f.Need)
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	shellFlag(cmd, &f.shell)
	flags.StringVar(&f.sweep.Name, "name", "", "the job's name in the queue")
	flags.Var((*durationFlag)(&f.Need.Time), "time", "end it after this long; a short limit may let it start sooner")
	flags.Var((*timeFlag)(&f.Begin), "begin", "do not start it before then, such as 22:00 or +2h")
	flags.IntVar(&f.Retries, "retries", 0, "run it up to `N` more times if it fails")
	flags.StringArrayVar(&f.after, "after", nil, "start only once these `JOB`s have succeeded")
	flags.StringArrayVar(&f.afterAny, "after-any", nil, "start only once these `JOB`s have ended, in whatever way")
	warningFlags(cmd, &f.Terms)
	flags.StringVar(&f.sweep.Array, "array", "", "queue one job for each {index} in a `RANGE` such as 1-8")
	flags.StringArrayVar(&f.sweep.Params, "param", nil, "queue one job for each value in `NAME=A,B`, and put the value in place of {NAME}")
	flags.StringVar(&f.from, "from", "", "queue one shell command from each line of `FILE`; - reads stdin")
	flags.IntVar(&f.MaxRunning, "max-running", 0, "run at most `N` jobs of the sweep at once")
	f.image.add(cmd)
	flags.StringVar(&f.Host, "host", "", "run it on the host with this `NAME`; any means any host of the fleet")
	flags.StringVar(&f.sweep.Output, "output", "", "append its output to `FILE`")
	flags.StringSliceVar(&f.Notify, "notify", nil, "tell me through this `NOTIFIER` when it ends")
	flags.BoolVar(&f.DryRun, "dry-run", false, "print the commands, and queue nothing")
	a.completeNotifiers(cmd, "notify")
	_ = cmd.RegisterFlagCompletionFunc("after", completeJobs)
	_ = cmd.RegisterFlagCompletionFunc("after-any", completeJobs)
}

// setTerms has the flags read as if they had asked for these.
func (f *submitFlags) setTerms(t model.Terms) {
	f.Terms, f.after, f.afterAny = t, jobWords(t.After), jobWords(t.AfterAny)
	f.image.set(t.Container)
}

// fill completes the request from the flags and this process's surroundings.
func (f *submitFlags) fill(cmd *cobra.Command, args []string) (err error) {
	if f.from == "" {
		err = checkCommandArgs(cmd, args, f.shell)
	} else {
		f.sweep.Lines, err = readLines(cmd, f.from)
	}
	if err != nil {
		return err
	}
	members, err := sweep.Expand(args, f.sweep)
	if err != nil {
		return err
	}
	if len(f.after) > 0 {
		if f.Parents, err = sweep.ParseJobs(f.after); err != nil {
			return fmt.Errorf("--after: %w", err)
		}
	}
	if f.AnyParents, err = sweep.ParseJobs(f.afterAny); err != nil {
		return fmt.Errorf("--after-any: %w", err)
	}
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("the current folder no longer exists, so a job cannot start in it: %w", err)
	}
	env := os.Environ()
	f.Dir, f.Env, f.Umask = model.Raw(dir), model.Convert[model.Raw](env), syscall.Umask(0)
	syscall.Umask(f.Umask)
	f.OpenFiles, f.Checkout = proc.OpenFiles(), cmdline.Checkout(cmd.Context(), dir)
	if f.Container, err = f.image.container(cmd, f.Host != ""); err != nil {
		return err
	}
	parser := cmdline.NewParser(dir, env)
	if parser.Remote = f.Host != ""; f.Container != nil {
		parser = cmdline.NewImageParser()
	}
	return f.addCommands(cmd, parser, members)
}

func (f *submitFlags) addCommands(cmd *cobra.Command, parser *cmdline.Parser, members []sweep.Member) error {
	var warnings cmdline.Warnings
	for _, m := range members {
		parsed, err := parseCommand(parser, m.Args, f.shell || f.from != "")
		if err != nil && m.Line > 0 {
			err = fmt.Errorf("--from %s: line %d: %w", f.from, m.Line, err)
		}
		if err != nil {
			return err
		}
		if err := parser.Check(parsed); err != nil {
			return exitWith(exitUnmet, err)
		}
		warnings.Add(m.Line, parsed.Warnings)
		c := model.Command{Name: cmp.Or(m.Name, parsed.Name), Args: model.Convert[model.Raw](parsed.Args), Output: model.Raw(m.Output), Index: m.Index}
		c.Line, c.Params, c.Script, c.Digest = m.Line, m.Params(), model.Raw(parsed.Script), parsed.Digest
		if m.Output != "" && !filepath.IsAbs(m.Output) {
			c.Output = f.Dir + "/" + c.Output
		}
		f.Commands = append(f.Commands, c)
	}
	warn(cmd, warnings.Summary())
	noteReplacedGPUs(cmd, f.Need)
	noteIdleWarning(cmd, &f.Terms)
	return nil
}

// noteRedirection is for one who typed `submit -- cmd > file`, whose shell gave
// the file to submit and not to the job.
func (f *submitFlags) noteRedirection(cmd *cobra.Command, id int64) {
	out, ok := cmd.OutOrStdout().(*os.File)
	if !ok || f.sweep.Output != "" || f.from != "" || runner.InJob() {
		return
	}
	if info, err := out.Stat(); err == nil && info.Mode().IsRegular() {
		note(cmd, "only the job's id was written to your file; its output goes to its log, which `gpuwatch logs %d` prints, or to --output FILE", id)
	}
}

func readLines(cmd *cobra.Command, path string) ([]sweep.Line, error) {
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("--from: %w", err)
		}
		defer file.Close()
		in = file
	}
	lines, err := sweep.ReadLines(in)
	if err != nil {
		return nil, fmt.Errorf("--from %s: %w", path, err)
	}
	return lines, nil
}

// dryRun has a running watcher check the request, and starts none.
func (f *submitFlags) dryRun(cmd *cobra.Command) error {
	if _, err := api.Submit.Call(cmd.Context(), client(), f.SubmitRequest); err != nil && !errors.Is(err, api.ErrNoWatcher) {
		return err
	}
	out := bufio.NewWriter(cmd.OutOrStdout())
	for _, c := range f.Commands {
		fmt.Fprintln(out, text.Line(text.Shell(model.Convert[string](c.Args))))
	}
	defer note(cmd, "dry run: %s would be queued", text.Count(len(f.Commands), "job"))
	return out.Flush()
}
