package watcher

import (
	"context"
	"os"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/version"
)

// Info describes a running watcher.
type Info struct {
	PID      int    `json:"pid"`
	Host     string `json:"host"`
	User     string `json:"user"`
	Config   string `json:"config"`
	StateDir string `json:"state_dir"`
	// ConfigState is zero from a watcher that is too old to tell.
	ConfigState config.State `json:"config_state"`
	// Cursor is where Follow finds the first event that is not in the history yet.
	Cursor int64 `json:"cursor"`
	// Version and Locks are zero from a watcher that is too old to tell.
	Version string      `json:"version"`
	Locks   guard.State `json:"locks"`
}

// Info answers once the history holds all events so far.
func (w *Watcher) Info(ctx context.Context, c Caller, _ None) (Info, error) {
	info, err := read(ctx, w, c, func() (Info, error) {
		return Info{PID: os.Getpid(), Host: w.host, User: w.user.Name, Config: w.cfg.Path, StateDir: w.options.StateDir,
			ConfigState: w.configState(), Locks: w.options.Locks.State(w.sampling.latest)}, nil
	})
	if err == nil {
		info.Version = version.String()
		info.Cursor = w.journal.flush(ctx)
	}
	return info, err
}

// Stop ends the watcher, and returns who it was.
func (w *Watcher) Stop(_ context.Context, c Caller, _ None) (proc.ID, error) {
	if err := w.permit(c, administer("stop the watcher")); err != nil {
		return proc.ID{}, err
	}
	w.stop()
	return w.self, nil
}
