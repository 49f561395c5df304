package demo

import (
	"context"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// adoptChildren returns a function that ends all that this process starts from
// now on. Jobs and their supervisors are made to outlive a watcher, but the
// demo's must not.
func adoptChildren() (end func(), err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	inherited := children() // such as the tee of `> >(tee log)`
	return func() {
		// The children of those that end become ours, and are found in their turn.
		runner.End(context.Background(), 0, func() []proc.ID {
			return slices.DeleteFunc(children(), func(id proc.ID) bool { return slices.Contains(inherited, id) })
		})
	}, nil
}

func children() (found []proc.ID) {
	self := os.Getpid()
	for stat := range proc.All() {
		if stat.Parent == self {
			found = append(found, stat.ID)
		}
	}
	return found
}
