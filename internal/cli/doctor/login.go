package doctor

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// A login is what decides whether jobs outlast their user's logout.
type login struct {
	// files is the root of the file system.
	files fs.FS
	user  string
	// system is set if the watcher is root's, or would be.
	system bool
	// watcher is a PID, or zero if none runs.
	watcher int
}

func ownName() string { return proc.UserName(os.Geteuid()) }

func (h Host) loginOf(running *service.Running) login {
	l := login{files: h.Files, user: ownName(), system: os.Geteuid() == 0}
	if running != nil {
		l.watcher, l.system = running.PID, running.User == proc.UserName(0)
	}
	return l
}

func (l login) rows() []Row {
	if !l.has("run/systemd/system") {
		const detail = "systemd does not run here"
		return []Row{ok("lingering", detail), ok("RemoveIPC", detail), ok("cgroup", detail)}
	}
	return []Row{l.lingerRow(), l.removeIPCRow(), l.cgroupRow()}
}

func (l login) has(name string) bool {
	_, err := fs.Stat(l.files, name)
	return err == nil
}

func (l login) lingers() bool { return l.has("var/lib/systemd/linger/" + l.user) }

func (l login) lingerRow() Row {
	const name = "lingering"
	switch {
	case l.lingers():
		return ok(name, "it is on for %s", l.user)
	case l.system:
		return ok(name, "a system watcher does not need it")
	}
	return Row{name, Warn, "it is off for " + l.user + ", so a watcher under `systemd --user` ends at logout, with its jobs", "loginctl enable-linger"}
}

func (l login) removeIPCRow() Row {
	const (
		name   = "RemoveIPC"
		forAll = "as root, set RemoveIPC=no in /etc/systemd/logind.conf, and restart systemd-logind"
		harm   = "logind deletes a user's shared memory at logout, which kills PyTorch's data loaders in a job"
	)
	switch {
	case !l.setting(name, true):
		return ok(name, "it is off")
	case l.user == proc.UserName(0): // whom logind spares, but who answers for all
		return Row{name, Warn, harm, forAll}
	case l.lingers():
		return ok(name, "it is on, but lingering keeps the shared memory of %s", l.user)
	}
	return Row{name, Warn, harm, "loginctl enable-linger; or for all users, " + forAll}
}

const (
	// systemdCgroup finds the line of cgroup v2, or of v1's systemd.
	systemdCgroup = `(?m)^\d+:(?:name=systemd)?:(/.+)$`
	sessionScope  = `/session-[^/]+\.scope`
)

func (l login) cgroupRow() Row {
	const name = "cgroup"
	if l.watcher == 0 {
		return ok(name, "there is no watcher to look at")
	}
	data, _ := fs.ReadFile(l.files, fmt.Sprintf("proc/%d/cgroup", l.watcher))
	found := regexp.MustCompile(systemdCgroup).FindStringSubmatch(string(data))
	switch {
	case found == nil:
		return ok(name, "the watcher's cgroup cannot be seen from here")
	case !regexp.MustCompile(sessionScope).MatchString(found[1]):
		return ok(name, "the watcher is in %s", found[1])
	}
	row := Row{name, Warn, "the watcher is in the login session " + found[1], "run it as a service: gpuwatch service install --user"}
	if l.system {
		row.Fix = "run it as a service: sudo gpuwatch service install"
	}
	if l.setting("KillUserProcesses", false) && !l.system {
		row.Status, row.Detail = Fail, row.Detail+", and KillUserProcesses ends it at logout, with all its jobs"
	} else {
		row.Detail += ", so it and all its jobs can be killed by systemd-oomd, or when that session ends"
	}
	return row
}

// systemdFolders hold logind's settings. Of two files with one name, the earlier counts.
var systemdFolders = []string{"etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd"}

// setting reads a switch of logind as logind.conf(5) describes. Distributions
// differ in the defaults, which the main file gives as comments.
func (l login) setting(key string, usual bool) bool {
	var main []byte
	dropIns := map[string][]byte{}
	for _, folder := range slices.Backward(systemdFolders) {
		if data, err := fs.ReadFile(l.files, folder+"/logind.conf"); err == nil {
			main, usual = data, lastValue(data, "#"+key, usual)
		}
		names, _ := fs.Glob(l.files, folder+"/logind.conf.d/*.conf")
		for _, name := range names {
			dropIns[path.Base(name)], _ = fs.ReadFile(l.files, name)
		}
	}
	on := lastValue(main, key, usual)
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		on = lastValue(dropIns[name], key, on)
	}
	return on
}

// lastValue returns what a file last sets a switch to, or else on.
func lastValue(file []byte, key string, on bool) bool {
	for line := range strings.Lines(string(file)) {
		if name, value, _ := strings.Cut(line, "="); strings.TrimSpace(name) == key {
			switch strings.ToLower(strings.TrimSpace(value)) {
			case "1", "y", "yes", "t", "true", "on":
				on = true
			case "0", "n", "no", "f", "false", "off":
				on = false
			}
		}
	}
	return on
}
