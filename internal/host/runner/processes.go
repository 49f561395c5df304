package runner

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// scanEvery is the pace at which processes that are to end are looked for.
const scanEvery = 20 * time.Millisecond

// End sends TERM to the processes that find returns, and KILL to those that it
// still returns after grace. It returns when none is left or ctx is done.
func End(ctx context.Context, grace time.Duration, find func() []proc.ID) {
	killAt := time.Now().Add(grace)
	// Only the first to be found get TERM. Later ones may be their clean-up.
	found := find()
	for _, id := range found {
		_ = id.Signal(syscall.SIGTERM) // one that is gone needs no signal; one that refuses is waited for
		_ = id.Signal(syscall.SIGCONT)
	}
	for gap := scanEvery; len(found) > 0 && pause(ctx, gap); gap = min(2*gap, 10*scanEvery) {
		found = find()
		if !time.Now().Before(killAt) {
			for _, id := range found {
				_ = id.Signal(syscall.SIGKILL)
			}
		}
	}
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// below returns the descendants of these processes.
func below(roots ...int) []proc.ID {
	children := map[int][]proc.ID{}
	for stat := range proc.All() {
		children[stat.Parent] = append(children[stat.Parent], stat.ID)
	}
	var found []proc.ID
	for len(roots) > 0 {
		parent := roots[0]
		roots = roots[1:]
		for _, child := range children[parent] {
			found, roots = append(found, child), append(roots, child.PID)
		}
		delete(children, parent)
	}
	return found
}

// descendants returns all that a supervisor's job has started, for a subreaper
// inherits every orphan.
func descendants() []proc.ID { return below(os.Getpid()) }

// Family finds some processes and their descendants, and remembers those whose
// parent has gone since.
func Family(roots ...proc.ID) func() []proc.ID {
	known := slices.Clone(roots)
	return func() []proc.ID {
		known = slices.DeleteFunc(known, func(id proc.ID) bool { return !id.Alive() })
		var pids []int
		for _, id := range known {
			pids = append(pids, id.PID)
		}
		for _, id := range below(pids...) {
			if !slices.Contains(known, id) {
				known = append(known, id)
			}
		}
		return known
	}
}

// Strays returns the processes of an attempt whose supervisor is dead: those
// of its user that are in its session or carry its token, and their descendants.
func Strays(supervisor proc.ID, token string, uid int) []proc.ID {
	if !supervisor.Visible() {
		return nil
	}
	// A PID is not used again while a session bears it, so if it has been, that
	// session is another.
	now, err := proc.Find(supervisor.PID)
	sameSession := err != nil || now == supervisor
	var found []proc.ID
	var pids []int
	for stat := range proc.All() {
		if stat.Start < supervisor.Start || stat.ID == supervisor {
			continue
		}
		if owner, err := proc.UID(stat.PID); err != nil || owner != uid {
			continue
		}
		if sameSession && stat.Session == supervisor.PID || token != "" && Token(stat.PID) == token {
			found, pids = append(found, stat.ID), append(pids, stat.PID)
		}
	}
	for _, id := range below(pids...) {
		if !slices.Contains(found, id) {
			found = append(found, id)
		}
	}
	return found
}

// InJob reports whether this process is part of a job, and so ends with it.
func InJob() bool { return os.Getenv(TokenVariable) != "" }

// Token returns that of the attempt which started a process, or nothing.
func Token(pid int) string { return proc.Getenv(pid, TokenVariable) }
