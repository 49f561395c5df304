// Package repair rebuilds a watcher's state from what is left of its file, from
// the jobs' folders and from their processes.
package repair

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/store"
)

// Options say where a watcher keeps things.
type Options struct {
	StateDir string
	Locks    guard.Locks
	// Supervisor is the command that starts one.
	Supervisor []string
}

// Run repairs the state. It fails with store.ErrInUse while a watcher runs.
func Run(o Options) (*Report, error) {
	info, err := os.Stat(o.StateDir)
	if err != nil {
		return nil, fmt.Errorf("there is no state to repair: %w", err)
	}
	// The new file would be closed to the watcher, and its owner's word would be taken for root's.
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return nil, fmt.Errorf("%s belongs to %s; run repair as that user", o.StateDir, proc.UserName(owner))
	}
	report := &Report{dir: o.StateDir}
	report.kept, err = store.Repair(o.StateDir, func(remains *store.Remains) (bool, error) {
		folders, err := readFolders(o)
		if err != nil {
			return false, err
		}
		s := load(remains)
		s.reconcile(folders, readHistory(o.StateDir), time.Now())
		changed, err := s.save()
		report.describe(s, changed)
		return changed, err
	})
	if errors.Is(err, store.ErrInUse) {
		err = fmt.Errorf("%w; end the watcher first, with `gpuwatch stop`", err)
	}
	return report, err
}
