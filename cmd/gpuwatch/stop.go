package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/api"
)

func newStopCommand(*app) *cobra.Command {
	return &cobra.Command{
		Use:     "stop",
		Short:   "Stop the watcher; jobs keep running and leases stay",
		Example: "  gpuwatch stop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := stopWatcher(cmd.Context())
			if err == nil {
				note(cmd, "the watcher has stopped; running jobs go on")
			}
			return err
		},
	}
}

// stopWatcher returns once it has exited.
func stopWatcher(ctx context.Context) error {
	stopping, err := api.Stop.Call(ctx, client(), api.None{})
	if err == nil && stopping.Visible() {
		err = stopping.Wait(ctx)
	}
	return err
}
