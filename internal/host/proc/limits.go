package proc

import (
	"os/exec"
	"strconv"
	"strings"
)

// OpenFiles returns the soft limit on open files with which this process was
// started, or zero if it cannot tell. Go raises that limit before main, and
// gives the old one only to children, so a child is asked.
func OpenFiles() uint64 {
	out, _ := exec.Command("/bin/sh", "-c", "ulimit -Sn").Output()
	limit, _ := strconv.ParseUint(strings.TrimSpace(string(out)), 10, 64)
	return limit
}

// MaxOpenFiles returns the peer's hard limit on open files as the kernel has it,
// or zero if that cannot be seen.
func (p Peer) MaxOpenFiles() uint64 {
	_, row, _ := strings.Cut(Head(p.PID, "limits"), "Max open files")
	columns := strings.Fields(row) // soft, hard, …
	// If the peer has exited, its PID may be another user's by now.
	if uid, err := UID(p.PID); err != nil || uid != p.UID || len(columns) < 2 {
		return 0
	}
	limit, _ := strconv.ParseUint(columns[1], 10, 64)
	return limit
}
