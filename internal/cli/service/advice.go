package service

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
)

// NextSteps says what Install did and which commands put the unit to work.
func (u Unit) NextSteps(outcome Outcome) string {
	systemctl, journalctl := "systemctl", "journalctl --unit"
	if u.User != "" {
		systemctl, journalctl = "systemctl --user", "journalctl --user-unit"
	}
	var b strings.Builder
	if outcome == Unchanged {
		fmt.Fprintf(&b, "%s is up to date.", u.Path())
	} else {
		fmt.Fprintf(&b, "Wrote %s.", u.Path())
	}
	fmt.Fprintf(&b, " Next:\n\n  %[1]s daemon-reload\n  %[1]s enable --now gpuwatch\n", systemctl)
	if outcome == Updated {
		fmt.Fprintf(&b, "  %s restart gpuwatch    # jobs keep running\n", systemctl)
	}
	fmt.Fprintf(&b, "  %s gpuwatch --follow\n\n", journalctl)
	fmt.Fprintf(&b, "If a watcher already runs outside systemd, end it first with `gpuwatch stop`.\n")
	fmt.Fprintf(&b, "Secrets, and HTTPS_PROXY if this host needs a proxy, go in %s (mode 600), one NAME=value a line.\n", u.secretsPath())
	return b.String()
}

// Warnings tells what would go wrong with the unit on the host whose files are
// in root, each with its remedy.
func (u Unit) Warnings(root fs.FS) []string {
	missing := func(path string) bool {
		_, err := fs.Stat(root, path)
		return errors.Is(err, fs.ErrNotExist)
	}
	var warnings []string
	if missing("run/systemd/system") {
		warnings = append(warnings, "systemd is not running here; run `gpuwatch watch` under this host's own supervisor")
	}
	if u.User != "" && missing("var/lib/systemd/linger/"+u.User) {
		warnings = append(warnings, "lingering is off, so the watcher and its jobs end when you log out; turn it on: loginctl enable-linger "+u.User)
	}
	if strings.Contains(u.Binary, "/go-build") {
		warnings = append(warnings, u.Binary+" is a temporary build; install gpuwatch, and run this again")
	}
	for _, path := range []string{u.Binary, u.Config} {
		if u.User == "" && othersMayWrite(root, path) {
			warnings = append(warnings, "a user other than root can change "+path+", and so run anything as root; use a copy that only root can write")
		}
	}
	return warnings
}

func othersMayWrite(root fs.FS, path string) bool {
	info, err := fs.Stat(root, strings.TrimPrefix(path, "/"))
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && (stat.Uid != 0 || info.Mode()&0o002 != 0 || stat.Gid != 0 && info.Mode()&0o020 != 0)
}
