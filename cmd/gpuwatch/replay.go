package main

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/cli/replay"
	"github.com/gpuwatch/gpuwatch/internal/compat/logs"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/ui/progress"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
	"github.com/gpuwatch/gpuwatch/store/history"
)

type replayFlags struct {
	logFlags
	json bool
}

func newReplayCommand(a *app) *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay [FILE…]",
		Short: "Show when the config's rules would have fired",
		Long: `Run the config's rules over the watcher's history, or over the given logs of
gpuwatch, gpustat, gpu-status or nvidia-smi, and print the events that they
would have caused. Nothing is sent, started or signalled.

A summary on stderr says how often each rule fired, and which rules need a
reading that the log lacks.`,
		Example: `  gpuwatch replay --since 7d
  gpuwatch replay -c draft.yaml --json gpustat.jsonl
  gpuwatch replay --columns timestamp,index,utilization.gpu,memory.used smi.csv`,
		RunE: func(cmd *cobra.Command, paths []string) error { return f.run(a, cmd, paths) },
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print the events as JSON, one a line")
	return cmd
}

func (f *replayFlags) run(a *app, cmd *cobra.Command, paths []string) error {
	cfg, err := a.loadConfig("rules", "sampler")
	if err != nil {
		return err
	}
	bar := progress.New(cmd.ErrOrStderr())
	defer bar.Close()
	r := &replay.Replay{Rules: cfg.EngineRules(), Sampler: cfg.Sampler, Host: cfg.Host, Since: f.start()}
	if last := len(r.Rules) - 1; last > 0 && r.Rules[last].Name == config.BuiltInRule {
		r.Rules = r.Rules[:last] // it would crowd out the rules that are being tried
	}
	r.Emit = f.printer(bar.Above(cmd.OutOrStdout()), terminal.StyleFor(cmd.OutOrStdout()), cfg.Host)
	if len(paths) > 0 {
		err = f.logs(r, paths, bar)
	} else {
		err = replayHistory(cmd.Context(), a, r, bar)
	}
	if err == nil {
		printLines(bar, r.Summary())
	}
	return err
}

func replayHistory(ctx context.Context, a *app, r *replay.Replay, bar *progress.Bar) error {
	dir, err := a.historyDir(ctx)
	if err != nil {
		return err
	}
	logs.RelaxGC()
	r.Progress = func(done, total time.Duration) { bar.Set(int64(done), int64(total), "history") }
	return r.History(history.Read(dir, history.Query{Since: r.Since}))
}

func (f *replayFlags) logs(r *replay.Replay, paths []string, bar *progress.Bar) error {
	set, err := f.open(paths, bar)
	if err != nil {
		return err
	}
	defer set.Close()
	err = r.Log(set.Samples())
	printLines(bar, set.Notes())
	return err
}

func (f *replayFlags) printer(out io.Writer, style terminal.Style, localHost string) func(event.Event) error {
	if f.json {
		encoder := json.NewEncoder(out)
		return func(e event.Event) error { return encoder.Encode(e) }
	}
	return func(e event.Event) error { return terminal.Event(out, terminal.SeenFrom(localHost, e), style) }
}
