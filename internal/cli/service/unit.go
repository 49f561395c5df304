// Package service knows how a watcher is kept running: it writes the systemd
// unit, and tells who runs a watcher and what that one lacks.
package service

import (
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Unit describes the watcher that systemd is to run. Its paths are absolute.
type Unit struct {
	// User is whose personal watcher it is; empty for the system's.
	User string
	// ConfigHome is /etc, or the user's own folder for configuration.
	ConfigHome string
	Binary     string
	// Config is empty where the watcher is to look for its config by itself.
	Config string
	// Environment holds NAME=VALUE pairs. Anyone may read them.
	Environment []string
}

// Path returns where the unit belongs.
func (u Unit) Path() string {
	manager := "system"
	if u.User != "" {
		manager = "user"
	}
	return filepath.Join(u.ConfigHome, "systemd", manager, "gpuwatch.service")
}

func (u Unit) secretsPath() string { return filepath.Join(u.ConfigHome, "gpuwatch", "env") }

const (
	systemOrder = `Wants=network-online.target
After=network-online.target nss-user-lookup.target remote-fs.target nvidia-persistenced.service
`
	systemFolders = `RuntimeDirectory=gpuwatch
RuntimeDirectoryPreserve=yes
StateDirectory=gpuwatch
`
	layout = `[Unit]
Description=gpuwatch GPU watcher and job queue
%sStartLimitIntervalSec=0

[Service]
ExecStart=%s
ExecReload=/bin/kill -HUP $MAINPID
Restart=on-failure
RestartSec=2
# Secrets that the config names, one NAME=value a line.
EnvironmentFile=-%s
%s
# Jobs run inside this unit. They must outlive the watcher, and whatever limit
# or sandbox is set here binds them too.
KillMode=process
OOMPolicy=continue
TasksMax=infinity
LimitNOFILE=65536:524288
LimitMEMLOCK=infinity

[Install]
WantedBy=%s
`
)

// Text returns the unit file.
func (u Unit) Text() (string, error) {
	if err := u.check(); err != nil {
		return "", err
	}
	order, settings, target := systemOrder, systemFolders, "multi-user.target"
	if u.User != "" {
		order, settings, target = "", "", "default.target"
	}
	for _, pair := range u.Environment {
		settings += "Environment=" + quote(pair) + "\n"
	}
	command := quote(u.Binary) + " watch"
	if u.Config != "" {
		// systemd expands variables in a command's arguments, and nowhere else.
		command += " --config " + quote(strings.ReplaceAll(u.Config, "$", "$$"))
	}
	return seal(fmt.Sprintf(layout, order, command, strings.ReplaceAll(u.secretsPath(), "%", "%%"), settings, target)), nil
}

func (u Unit) check() error {
	if strings.ContainsAny(u.Binary, `"'\`) {
		return fmt.Errorf("systemd runs no program with a quote or a backslash in its path; move %q", u.Binary)
	}
	for _, s := range append([]string{u.ConfigHome, u.Binary, u.Config}, u.Environment...) {
		if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
			return fmt.Errorf("%q has a character that is not allowed in a unit file; rename it", s)
		}
	}
	return nil
}

// quote makes s one word of a unit file, in which % starts a specifier.
func quote(s string) string {
	s = strings.NewReplacer(`%`, `%%`, `\`, `\\`, `"`, `\"`).Replace(s)
	if strings.ContainsAny(s, ` '\`) {
		return `"` + s + `"`
	}
	return s
}
