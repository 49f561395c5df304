package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/learn"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/progress"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

type forecastFlags struct {
	logFlags
	gpus int
	json bool
}

func newForecastCommand(a *app) *cobra.Command {
	var f forecastFlags
	cmd := &cobra.Command{
		Use:   "forecast [FILE…]",
		Short: "Say when busy GPUs are likely to be free",
		Long: `Show when each busy GPU is likely to be free, with an early and a late time.
The real time is between those two in about 8 cases out of 10.

The forecast uses time limits, and how long earlier runs took on this host.
If you give it log files that list processes, it uses those instead, and answers
for the time of their last sample.`,
		Example: `  gpuwatch forecast
  gpuwatch forecast --gpus 4
  gpuwatch forecast --json gpustat.log.gz`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if cmd.Flags().Changed("gpus") && f.gpus < 1 {
				return errors.New("--gpus must be at least 1")
			}
			if len(paths) > 0 {
				return f.fromLogs(cmd, paths)
			}
			here, err := f.ofThisHost(a, cmd)
			if err != nil {
				return err
			}
			if f.json {
				return f.writeJSON(cmd, here)
			}
			return terminal.Forecast(cmd.OutOrStdout(), here, style(cmd))
		},
	}
	cmd.Flags().IntVar(&f.gpus, "gpus", 0, "say when `N` GPUs will be free, counting the queue")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON: an array, or with --gpus one object")
	f.registerFormat(cmd)
	return cmd
}

func (f *forecastFlags) ofThisHost(a *app, cmd *cobra.Command) (model.Forecast, error) {
	ctx := cmd.Context()
	// A watcher that refuses is too old to forecast.
	if here, err := api.Forecast.Call(ctx, client(), model.ForecastRequest{GPUs: f.gpus}); !model.Gone.Is(err) && !model.Refused.Is(err) {
		if here.Learning {
			note(cmd, "the watcher is still reading its history, so ask again soon for a better answer")
		}
		return here, err
	}
	dir, err := a.historyDir(ctx)
	if err != nil {
		return model.Forecast{}, err
	}
	m, err := learn.History(ctx, dir)
	if errors.Is(err, context.Canceled) {
		return model.Forecast{}, err
	} else if err != nil {
		note(cmd, "some of the history was left out: %v", err)
	}
	s, err := a.observer().Snapshot(ctx)
	if err != nil {
		return model.Forecast{}, err
	}
	m.Observe(s)
	return m.Outlook(s, time.Now()).Forecast(f.gpus), nil
}

func (f *forecastFlags) fromLogs(cmd *cobra.Command, paths []string) error {
	bar := progress.New(cmd.ErrOrStderr())
	defer bar.Close()
	set, err := f.open(paths, bar)
	if err != nil {
		return err
	}
	defer set.Close()
	hosts, err := learn.Logs(set.Samples())
	bar.Close()
	defer printLines(cmd.ErrOrStderr(), set.Notes())
	if err != nil {
		return err
	}
	forecasts := make([]model.Forecast, len(hosts))
	for i, h := range hosts {
		forecasts[i] = h.Model.Outlook(h.Last, h.Last.Time).Forecast(f.gpus)
	}
	if f.json {
		return f.writeJSON(cmd, forecasts...)
	}
	for i, h := range hosts {
		title := "As of " + h.Last.Time.Local().Format("Mon 2 Jan 2006 15:04")
		if h.Last.Host != "" {
			title += " on " + text.Line(h.Last.Host)
		}
		fmt.Fprintln(cmd.OutOrStdout(), title+":")
		if err := terminal.Forecast(cmd.OutOrStdout(), forecasts[i], style(cmd)); err != nil {
			return err
		}
	}
	return nil
}

// writeJSON prints the busy GPUs of all hosts, or with --gpus the host that has them first.
func (f *forecastFlags) writeJSON(cmd *cobra.Command, hosts ...model.Forecast) error {
	if f.gpus > 0 {
		return printJSON(cmd, slices.MinFunc(hosts, func(a, b model.Forecast) int { return a.Count.Compare(b.Count.Estimate) }).Count)
	}
	rows := []model.GPUForecast{}
	for _, h := range hosts {
		rows = append(rows, h.Busy...)
	}
	return printJSON(cmd, rows)
}

// noteExpectedStart tells a person when the job that they have submitted is likely to start.
func noteExpectedStart(cmd *cobra.Command, id int64) {
	if out, ok := cmd.ErrOrStderr().(*os.File); !ok || !term.IsTerminal(int(out.Fd())) {
		return
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), time.Second) // a slow driver must not hold up the prompt
	defer cancel()
	standing, _ := api.WhyJob.Call(ctx, client(), id)
	if words := terminal.ExpectedStart(standing.Job.ExpectedStart, time.Now()); words != "" {
		note(cmd, "job %d is %s", id, words)
	}
}
