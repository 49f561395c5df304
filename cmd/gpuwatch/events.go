package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
	"github.com/gpuwatch/gpuwatch/store/history"
)

type eventsFlags struct {
	follow, json bool
	since        time.Duration
}

func newEventsCommand(a *app) *cobra.Command {
	var f eventsFlags
	cmd := &cobra.Command{
		Use:     "events",
		Short:   "Print what has happened",
		Example: "  gpuwatch events --since 1d\n  gpuwatch events -f --json",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.print(a, cmd) },
	}
	cmd.Flags().BoolVarP(&f.follow, "follow", "f", false, "go on as more happens")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON, an event a line")
	cmd.Flags().Var((*durationFlag)(&f.since), "since", "leave out what is older than this")
	return cmd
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
	dir, err := a.historyDir(ctx)
	if err != nil {
		return err
	}
	q := history.Query{Events: true}
	if f.since > 0 {
		q.Since = time.Now().Add(-f.since)
	}
	// The history may have grown since the cursor was taken.
	began, shown := time.Now().Add(-time.Minute), map[string]bool{}
	if suspended { // there is no cursor, so the watcher repeats all of its events
		began = time.Time{}
	}
	for record, bad := range history.Read(dir, q) {
		if bad != nil {
			note(cmd, "%v", bad)
			continue
		}
		show(*record.Event)
		if f.follow && record.Event.Time.After(began) {
			shown[record.Event.ID] = true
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
			if !shown[e.ID] && !e.Time.Before(q.Since) {
				show(e)
			}
		}
		cursor = news.Cursor
	}
}
