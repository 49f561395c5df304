package api

import (
	"context"

	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
)

// summarize sums a watcher's history for a report on the fleet.
func summarize(w *watcher.Watcher, ctx context.Context, c watcher.Caller, q report.Query) (*report.Sums, error) { //nolint:revive // shaped like a method
	info, err := w.Info(ctx, c, watcher.None{})
	if err != nil {
		return nil, err
	}
	return report.Summarize(paths.History(info.StateDir), q)
}
