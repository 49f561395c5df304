package runner

import (
	"fmt"
	"io"
	"syscall"
)

// setMaxOpenFiles sets this process's hard limit on open files, which only root
// can raise. Zero leaves it as it is.
func setMaxOpenFiles(hard uint64) {
	if hard != 0 {
		// Root in a container may be refused. A job that then gets less is told in its log.
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: hard, Max: hard})
	}
}

// setOpenFiles sets the soft limit on open files that children inherit, until
// restore is called. It never touches the hard limit. Zero leaves it as it is.
func setOpenFiles(soft uint64, log io.Writer) (restore func()) {
	var own syscall.Rlimit
	if soft == 0 || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &own) != nil {
		return func() {}
	}
	if soft > own.Max {
		_, _ = fmt.Fprintf(log, "gpuwatch: this job can open %d files, not the %d of your `ulimit -n`; for more, start the watcher with a higher `ulimit -Hn`\n", own.Max, soft)
	}
	// Any soft limit up to the hard one is allowed, so neither call can fail.
	_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(soft, own.Max), Max: own.Max})
	return func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &own) }
}
