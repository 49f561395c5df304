package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/observe"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

type statusFlags struct{ json, watch, fleet bool }

func newStatusCommand(a *app) *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show GPUs, processes, owners and leases",
		Example: `  gpuwatch status
  gpuwatch status --watch
  gpuwatch status --json | jq '.gpus[].memory_free'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			observer := a.observer()
			if !f.watch {
				defer warnOfProblems(cmd)
				return f.draw(cmd.Context(), observer, cmd.OutOrStdout(), style(cmd))
			}
			return f.follow(cmd, observer)
		},
	}
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON: one object, or with --fleet an array")
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "show it again every second")
	cmd.Flags().BoolVar(&f.fleet, "fleet", false, "show the whole fleet: a line for each GPU, or for each host if there are many")
	return cmd
}

func (f *statusFlags) draw(ctx context.Context, observer *observe.Observer, out io.Writer, style terminal.Style) error {
	hosts, err := observer.Hosts(ctx, f.fleet)
	if err != nil {
		return err
	}
	switch {
	case !f.json && f.fleet:
		return terminal.Fleet(out, hosts, style)
	case !f.json:
		return terminal.Status(out, hosts[0].Snapshot, style)
	case !f.fleet:
		_, err := fmt.Fprintf(out, "%s\n", history.MarshalSample(hosts[0].Snapshot))
		return err
	}
	type entry struct {
		Type string `json:"type"`
		*sampler.Snapshot
		Stale   bool         `json:"stale"`
		Problem sampler.Text `json:"problem"`
	}
	entries := make([]entry, len(hosts))
	for i, h := range hosts {
		entries[i] = entry{"sample", h.Snapshot, h.Stale, sampler.Text(h.Problem)}
	}
	return json.NewEncoder(out).Encode(entries)
}

// follow ends on a failure only if it has never had anything to show.
func (f *statusFlags) follow(cmd *cobra.Command, observer *observe.Observer) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	for first := true; ; first = false {
		var frame bytes.Buffer
		err := f.draw(ctx, observer, &frame, style(cmd))
		if err != nil && first {
			return err
		}
		if f.json {
			_, _ = out.Write(frame.Bytes())
			if first {
				warnOfProblems(cmd)
			}
		} else {
			printProblems(&frame, watcherProblems(ctx))
			terminal.Redraw(out, frame.Bytes())
		}
		if err != nil && ctx.Err() == nil {
			note(cmd, "%v", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}
