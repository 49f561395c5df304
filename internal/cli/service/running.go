package service

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/api"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// BackgroundFlag marks a watcher that another command has started.
const BackgroundFlag = "in-background"

// A Kind says who runs a watcher, and so how it is restarted.
type Kind int

// The kinds of watcher.
const (
	Personal   Kind = iota // the caller's own, which `start` replaces
	UserUnit               // the caller's own, kept by systemd
	SystemUnit             // root's, kept by systemd
	System                 // root's, and not known to be in a unit
)

// Running is a watcher that answers.
type Running struct {
	api.WatcherInfo
	Kind Kind
	// env is what it was started with, or nil if the caller may not know.
	env map[string]string
}

// Ask describes the running watcher. A watcher takes a moment to notice a save,
// so Ask waits for it to read its config, or the file at path if it has none,
// and any secret files that the caller knows of.
func Ask(ctx context.Context, client api.Client, path string, secretFiles ...string) (Running, error) {
	const noticeTakes, pause = 3 * time.Second, 50 * time.Millisecond
	for {
		info, err := api.Info.Call(ctx, client, api.None{})
		if err != nil {
			return Running{}, err
		}
		if info.Config != "" {
			path = info.Config
		}
		saved, read := savedAt(path), info.ConfigState.Read
		for _, file := range secretFiles {
			if at := savedAt(file); at.After(saved) {
				saved = at
			}
		}
		if read.IsZero() || read.After(saved) || time.Since(saved).Abs() > noticeTakes {
			return describe(info), nil
		}
		time.Sleep(pause)
	}
}

// savedAt is zero for a missing file.
func savedAt(path string) time.Time {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return time.Time{}
	}
	return time.Unix(stat.Ctim.Unix())
}

// describe looks at the watcher's process, which works for a watcher of any release.
func describe(info api.WatcherInfo) Running {
	r := Running{WatcherInfo: info, env: environmentOf(info.PID)}
	background := slices.Contains(strings.Split(proc.Head(info.PID, "cmdline"), "\x00"), "--"+BackgroundFlag)
	switch root := info.User == proc.UserName(0); {
	case background && info.User == proc.UserName(os.Geteuid()):
		r.Kind = Personal
	case root && r.inUnit():
		r.Kind = SystemUnit
	case root:
		r.Kind = System
	case r.inUnit():
		r.Kind = UserUnit
	}
	return r
}

// inUnit reports whether systemd started the watcher, or a script that did. A
// shell may inherit a unit's variables too, but then they name another process.
func (r Running) inUnit() bool {
	if r.env["INVOCATION_ID"] == "" {
		return false
	}
	if main := r.env["SYSTEMD_EXEC_PID"]; main != "" {
		stat, _ := proc.ReadStat(r.PID)
		return main == strconv.Itoa(r.PID) || main == strconv.Itoa(stat.Parent)
	}
	// Before systemd 248 they name no process, and only a terminal gives the shell away.
	stdin, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", r.PID))
	return !strings.HasPrefix(stdin, "/dev/pts/")
}

func environmentOf(pid int) map[string]string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	if err != nil {
		return nil
	}
	env := map[string]string{}
	for entry := range strings.SplitSeq(string(data), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// Restart says how to restart the watcher.
func (k Kind) Restart() string {
	switch k {
	case Personal:
		return "run `gpuwatch start`"
	case UserUnit:
		return "run `systemctl --user restart gpuwatch`"
	case SystemUnit:
		return "run `sudo systemctl restart gpuwatch`"
	}
	return "have root restart the watcher; for a service, that is `sudo systemctl restart gpuwatch`"
}

// supply says how to give the watcher these variables. With none, a reload is enough.
func (k Kind) supply(variables []string) string {
	names, unit := strings.Join(variables, " and "), Unit{ConfigHome: "/etc"}
	switch {
	case len(variables) == 0:
		return "correct that, and save the config again"
	case k == Personal:
		return k.Restart() + " in a shell that has exported " + names
	case k == UserUnit:
		unit.ConfigHome, _ = os.UserConfigDir()
	}
	return "set " + names + " in " + unit.secretsPath() + ", then " + k.Restart()
}
