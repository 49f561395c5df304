// Package paths says where gpuwatch keeps things.
package paths

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
)

const (
	systemState  = "/var/lib/gpuwatch"
	systemSocket = "/run/gpuwatch/watcher.sock"
)

// State returns the folder of a watcher's state, given the config's state_dir.
func State(configured string) string { return StateOf(os.Geteuid(), configured) }

// StateOf is State for a watcher that is this user's or root's.
func StateOf(uid int, configured string) string {
	dir := cmp.Or(os.Getenv("GPUWATCH_STATE_DIR"), configured, defaultState(uid))
	if absolute, err := filepath.Abs(dir); err == nil {
		return absolute
	}
	return dir
}

func defaultState(uid int) string {
	if uid == 0 {
		return systemState
	}
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		base = filepath.Join(home(), ".local", "state")
	}
	host, _ := os.Hostname() // homes are shared between hosts
	return filepath.Join(base, "gpuwatch", host)
}

func home() string {
	if dir := os.Getenv("HOME"); dir != "" {
		return dir
	}
	if account, err := user.Current(); err == nil {
		return account.HomeDir
	}
	return "/"
}

// History returns the history folder of a state folder.
func History(state string) string { return filepath.Join(state, "history") }

// Jobs returns the folder that holds each job's own, given a state folder.
func Jobs(state string) string { return filepath.Join(state, "jobs") }

// Socket returns where a watcher run by this user listens. It does not depend
// on the config, which a client may be unable to read.
func Socket() string {
	if named := os.Getenv("GPUWATCH_SOCKET"); named != "" {
		return named
	}
	if os.Geteuid() == 0 {
		return systemSocket
	}
	return filepath.Join(State(""), "watcher.sock")
}

// Sockets returns where a client looks for a watcher, in order.
func Sockets() []string {
	if os.Getenv("GPUWATCH_SOCKET") != "" || os.Geteuid() == 0 {
		return []string{Socket()}
	}
	return []string{systemSocket, Socket()}
}

// Locks returns the folder of GPU locks that the user has named. If it is empty,
// the host's own is meant, which package guard finds anew for each lock.
func Locks() string { return os.Getenv("GPUWATCH_LOCK_DIR") }
