package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/cli/events"
	"github.com/gpuwatch/gpuwatch/internal/cli/sweep"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

type eventsFlags struct {
	follow, json, fleet bool
	filter              events.Filter
	types, jobs         []string
	since, until        string
}

func newEventsCommand(a *app) *cobra.Command {
	var f eventsFlags
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Print what has happened",
		Example: `  gpuwatch events --since 1d
  gpuwatch events --user alice --type job.cancelled --since tue --until wed --fleet
  gpuwatch events -f --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.fill(cmd); err != nil {
				return err
			}
			return f.print(a, cmd)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.follow, "follow", "f", false, "keep printing new events as they happen")
	flags.BoolVar(&f.json, "json", false, "print JSON, one event on each line")
	flags.Var((*textFlag)(&f.since), "since", "only events since this `TIME`, or in the last duration such as 2d")
	flags.Var((*textFlag)(&f.until), "until", "only events before this `TIME`")
	flags.StringSliceVar(&f.filter.Users, "user", nil, "only events about this `USER`, or that they asked for")
	flags.StringSliceVar(&f.types, "type", nil, "only this `TYPE`, such as job.failed, or a family such as job")
	flags.StringArrayVar(&f.jobs, "job", nil, "only events about these `JOB`s")
	flags.BoolVar(&f.fleet, "fleet", false, "include every host of the fleet")
	exclusiveFlags(cmd, "follow", "fleet")
	exclusiveFlags(cmd, "follow", "until")
	_ = cmd.RegisterFlagCompletionFunc("job", completeJobs)
	return cmd
}

// fill completes the filter from the flags.
func (f *eventsFlags) fill(cmd *cobra.Command) (err error) {
	for _, name := range []string{"user", "type"} {
		if words, _ := cmd.Flags().GetStringSlice(name); cmd.Flags().Changed(name) && (len(words) == 0 || slices.Contains(words, "")) {
			return fmt.Errorf("--%s is empty; give a value, or leave the flag out", name)
		}
	}
	if f.filter.Types, err = events.ParseTypes(f.types); err != nil {
		return fmt.Errorf("--type: %w", err)
	}
	if f.filter.Jobs, err = sweep.ParseJobs(f.jobs); err != nil {
		return fmt.Errorf("--job: %w", err)
	}
	if f.filter.Since, err = pastTime(cmd, "--since", f.since); err != nil {
		return err
	}
	if f.filter.Until, err = pastTime(cmd, "--until", f.until); err != nil {
		return err
	}
	if f.until != "" && !f.filter.Until.After(f.filter.Since) {
		return errors.New("--until must be later than --since")
	}
	return nil
}

// pastTime says how it has read all but a duration. Nothing, or 0, is no bound.
func pastTime(cmd *cobra.Command, flag, typed string) (time.Time, error) {
	ago, notDuration := units.ParseDuration(typed)
	if typed == "" || notDuration == nil && ago == 0 {
		return time.Time{}, nil
	}
	t, err := units.ParsePastTime(typed, time.Now())
	if err != nil {
		return t, fmt.Errorf("%s: %w", flag, err)
	}
	if notDuration != nil {
		note(cmd, "%s is %s", flag, t.Format("Mon 2 Jan 2006 15:04 MST"))
	}
	return t, nil
}

func (f *eventsFlags) printFleet(cmd *cobra.Command, show func(event.Event)) error {
	page, err := events.ReadFleet(cmd.Context(), client(), f.filter)
	for _, e := range page.Events {
		show(e)
	}
	for _, line := range page.Notes {
		note(cmd, "%s", text.Line(line))
	}
	return err
}

func (f *eventsFlags) print(a *app, cmd *cobra.Command) error {
	ctx, out, eventStyle := cmd.Context(), bufio.NewWriter(cmd.OutOrStdout()), style(cmd)
	info, err := api.Info.Call(ctx, client(), api.None{})
	suspended := errors.Is(err, api.ErrSuspended)
	if err != nil && f.follow && !suspended {
		return err
	}
	here := info.Host
	if here == "" {
		here = a.observer().Config().Host
	}
	show := func(e event.Event) {
		if f.json {
			_ = json.NewEncoder(out).Encode(e) // Flush reports a failure to write
		} else {
			_ = terminal.Event(out, terminal.SeenFrom(here, e), eventStyle)
		}
	}
	if f.fleet || slices.ContainsFunc(f.filter.Jobs, func(r model.JobRange) bool { return r.Host != "" && r.Host != here }) {
		if f.follow {
			return errors.New("--follow works only for this host; run it on the job's host")
		}
		here = "" // so that every line names its host
		return cmp.Or(f.printFleet(cmd, show), out.Flush())
	}
	dir, err := a.historyDir(ctx)
	if err != nil {
		return err
	}
	// The history may have grown since the cursor was taken.
	began, shown := time.Now().Add(-time.Minute), map[string]bool{}
	if suspended { // there is no cursor, so the watcher repeats all of its events
		began = time.Time{}
	}
	for e, bad := range events.Read(dir, f.filter) {
		if bad != nil {
			note(cmd, "%v", bad)
			continue
		}
		show(e)
		if f.follow && e.Time.After(began) {
			shown[e.ID] = true
		}
	}
	for cursor := info.Cursor; ; {
		if err := out.Flush(); err != nil || !f.follow {
			return err
		}
		news, err := api.Follow.Call(ctx, client(), cursor)
		if model.Gone.Is(err) {
			news, err = api.Follow.Persist(ctx, client(), 0, retrying(cmd)) // the next watcher counts anew
		}
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if news.Missed > 0 {
			note(cmd, "missed %s, which the history does not have", text.Count(news.Missed, "event"))
		}
		for _, e := range news.Events {
			if !shown[e.ID] && f.filter.Match(&e) {
				show(e)
			}
		}
		cursor = news.Cursor
	}
}
