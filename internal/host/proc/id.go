// Package proc knows processes: who they are, whether they live, when they
// exit, and how to signal one without hitting a later process with the same PID.
package proc

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// ErrGone means that the process has exited, or that its PID is someone else's by now.
	ErrGone = errors.New("the process is gone")
	// ErrHidden means that something has the PID, but this process may not look at it.
	ErrHidden = errors.New("the process is hidden")
)

// An ID identifies one process forever, while a PID is soon used again.
type ID struct {
	Boot      string `json:"boot"`
	Namespace string `json:"namespace"`
	PID       int    `json:"pid"`
	// Start is in clock ticks since boot.
	Start uint64 `json:"start"`
}

var here = sync.OnceValue(func() ID {
	// Where either is unreadable it is so for every process, and empty compares equal.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return ID{Boot: strings.TrimSpace(string(boot)), Namespace: namespace}
})

// Local returns the ID of a process that this host saw with this start time.
func Local(pid int, start uint64) ID {
	id := here()
	id.PID, id.Start = pid, start
	return id
}

// Find returns the ID of the living process that has this PID now.
func Find(pid int) (ID, error) {
	stat, err := ReadStat(pid)
	return stat.ID, err
}

// Started returns when a process of this boot started, to the second.
func (id ID) Started() time.Time {
	const tick = 10 * time.Millisecond // USER_HZ is 100 wherever Go runs
	var up unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) // fails only for an unknown clock
	return time.Now().Add(time.Duration(id.Start)*tick - time.Duration(up.Nano())).Truncate(time.Second)
}

// Boot returns the id of the running boot.
func Boot() string { return here().Boot }

// Visible reports whether the PID means here what it meant where id was made.
func (id ID) Visible() bool { return id.Boot == here().Boot && id.Namespace == here().Namespace }

// Alive reports whether a process of this host may still run. A zombie is
// dead, and a reboot ends all. One that cannot be judged, in another PID
// namespace or under hidepid, counts as alive.
func (id ID) Alive() bool {
	if id.Boot != here().Boot {
		return false
	}
	if !id.Visible() {
		return true
	}
	now, err := Find(id.PID)
	if err != nil {
		return !errors.Is(err, ErrGone)
	}
	return now == id
}

// Signal sends sig to exactly this process, or returns ErrGone.
func (id ID) Signal(sig syscall.Signal) error {
	fd, err := id.open()
	switch {
	case errors.Is(err, errNoPidfd):
		err = unix.Kill(id.PID, sig)
	case err == nil:
		err = unix.PidfdSendSignal(fd, sig, nil, 0)
		_ = unix.Close(fd)
	}
	if errors.Is(err, unix.ESRCH) {
		err = ErrGone
	}
	if err != nil {
		return fmt.Errorf("signalling PID %d: %w", id.PID, err)
	}
	return nil
}

var errNoPidfd = errors.New("this kernel has no pidfd")

// open returns a pidfd. It checks who has the PID after opening it, so the
// descriptor cannot belong to a later process. errNoPidfd implies that the check passed.
func (id ID) open() (int, error) {
	if id.Boot != here().Boot {
		return -1, ErrGone
	}
	if !id.Visible() {
		return -1, ErrHidden
	}
	fd, openErr := unix.PidfdOpen(id.PID, 0)
	now, err := Find(id.PID)
	if err == nil && now != id {
		err = ErrGone
	}
	switch {
	case openErr == nil && err == nil:
		return fd, nil
	case openErr == nil:
		_ = unix.Close(fd)
	case err == nil:
		err = errNoPidfd
	}
	return -1, err
}
