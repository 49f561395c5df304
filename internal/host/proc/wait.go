package proc

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pollInterval is how often Wait checks where there is no pidfd.
const pollInterval = 100 * time.Millisecond

// Wait returns nil once the process has exited, or the context's error. It
// works on any user's process, and blocks no thread.
func (id ID) Wait(ctx context.Context) error {
	if fd, err := id.open(); err == nil && awaitPidfd(ctx, fd) {
		return nil
	}
	for id.Alive() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// awaitPidfd closes fd, and reports whether it saw the process exit.
func awaitPidfd(ctx context.Context, fd int) bool {
	_ = unix.SetNonblock(fd, true) // if it fails, so does Read below, and Wait polls
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	conn, err := file.SyscallConn()
	if err != nil {
		return false
	}
	return nil == conn.Read(func(fd uintptr) bool {
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return n > 0
			}
		}
	})
}
