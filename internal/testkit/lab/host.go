package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
)

// A Host is one watcher's world: its config, state, socket, locks and driver.
// All that is started in it ends with the test.
type Host struct {
	T      testing.TB
	Driver *driver.Driver
	// Dir is where commands run. Every user may write there.
	Dir string
	// Env is that of every command. Of two values for a name, the later counts.
	Env []string
	// User, unless nil, is who runs the commands.
	User *syscall.Credential
	// binary, unless empty, takes the place of the one under test.
	binary string

	world *world
}

// A world is what copies of a Host share.
type world struct {
	watcher *Process
	log     buffer
}

// New returns a host with idle GPUs and an empty config. No watcher runs yet.
func New(t testing.TB, gpus int) *Host { return newHost(t, driver.New(t, gpus)) }

// Neighbour returns the world of another watcher on the same machine: it has the
// same GPUs and lock folder.
func (h *Host) Neighbour() *Host {
	n := newHost(h.T, h.Driver)
	n.Env = append(n.Env, "GPUWATCH_LOCK_DIR="+h.Path("locks"))
	return n
}

func newHost(t testing.TB, d *driver.Driver) *Host {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab-") // t.TempDir is closed to other users, and long for a socket
	if err == nil {
		err = os.Chmod(dir, 0o777|os.ModeSticky)
	}
	if err != nil {
		t.Fatal(err)
	}
	h := &Host{T: t, Driver: d, Dir: dir, world: &world{}}
	h.Env = append(d.Env(),
		"PATH="+filepath.Dir(binary)+":"+h.Path("systemd")+":"+os.Getenv("PATH"), "HOME="+dir, "TMPDIR="+dir,
		"GPUWATCH_CONFIG="+h.Path("gpuwatch.yaml"), "GPUWATCH_STATE_DIR="+h.Path("state"),
		"GPUWATCH_SOCKET="+h.Path("socket"), "GPUWATCH_LOCK_DIR="+h.Path("locks"),
		"GORACE=atexit_sleep_ms=0 log_path="+h.Path("race"))
	h.Configure("")
	h.standInForSystemd()
	t.Cleanup(h.close)
	return h
}

// standInForSystemd keeps a background watcher away from this machine's own
// systemd. A test may write other programs in their place.
func (h *Host) standInForSystemd() {
	if err := os.Mkdir(h.Path("systemd"), 0o755); err != nil {
		h.T.Fatal(err)
	}
	h.Write("systemd/loginctl", "#!/bin/sh\necho Linger=yes\n")
	h.Write("systemd/systemd-run", "#!/bin/sh\nuntil [ \"$1\" = -- ]; do shift; done; shift; exec \"$@\"\n")
}

// As returns the same host, with commands run by another user. It needs root.
func (h *Host) As(uid, gid uint32, groups ...uint32) *Host {
	other := *h
	other.Env, other.User = append([]string(nil), h.Env...), &syscall.Credential{Uid: uid, Gid: gid, Groups: groups}
	return &other
}

// Path returns the absolute path of a name in Dir.
func (h *Host) Path(name string) string { return filepath.Join(h.Dir, name) }

// Write makes a file in Dir appear whole, and executable.
func (h *Host) Write(name, content string) {
	h.T.Helper()
	// No fork may copy the descriptor, or running the file fails as "text file busy".
	syscall.ForkLock.RLock()
	err := os.WriteFile(h.Path(name+".new"), []byte(content), 0o755)
	syscall.ForkLock.RUnlock()
	if err == nil {
		err = os.Rename(h.Path(name+".new"), h.Path(name))
	}
	if err != nil {
		h.T.Fatal(err)
	}
}

// Read returns a file of Dir, or nothing if there is none.
func (h *Host) Read(name string) string {
	data, _ := os.ReadFile(h.Path(name))
	return string(data)
}

// Configure saves the config.
func (h *Host) Configure(format string, args ...any) {
	h.T.Helper()
	h.Write("gpuwatch.yaml", fmt.Sprintf(format, args...))
}

// Watch starts a watcher, and returns once it answers.
func (h *Host) Watch(flags ...string) *Process {
	h.T.Helper()
	cmd := h.Command(append([]string{"watch"}, flags...)...)
	cmd.Stdout, cmd.Stderr = &h.world.log, &h.world.log
	p := h.Start(cmd)
	h.world.watcher = p
	testkit.Eventually(h.T, "the watcher answers", func() bool {
		if p.Exited() {
			h.T.Fatalf("the watcher has exited:\n%s", h.Log())
		}
		return h.Try("alert", "--list").Code == 0
	})
	return p
}

// Watcher returns the last that Watch started.
func (h *Host) Watcher() *Process { return h.world.watcher }

// Log returns what all its watchers have printed.
func (h *Host) Log() string { return h.world.log.String() }

// close kills what was started in this world.
func (h *Host) close() {
	testkit.Eventually(h.T, "the test's processes are gone", func() bool {
		gone := true
		for stat := range proc.All() {
			if h.started(stat.PID) {
				_, gone = stat.Signal(syscall.SIGKILL), false
			}
		}
		return gone
	})
	races, _ := filepath.Glob(h.Path("race.*"))
	for _, path := range races {
		h.T.Errorf("the race detector says:\n%s", h.Read(filepath.Base(path)))
	}
	if h.T.Failed() {
		log := h.Log()
		h.T.Logf("the watcher in %s said:\n%s", h.Dir, log[max(0, len(log)-8000):])
	}
	_ = os.RemoveAll(h.Dir)
}

// started knows this world's processes by their HOME, and its supervisors, which
// have no environment, by the locks that they hold.
func (h *Host) started(pid int) bool {
	if proc.Getenv(pid, "HOME") == h.Dir {
		return true
	}
	if exe, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); exe != binary {
		return false
	}
	fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	return slices.ContainsFunc(fds, func(fd string) bool {
		target, _ := os.Readlink(fd)
		return strings.HasPrefix(target, h.Dir+"/")
	})
}

// Using returns the same host with another build of gpuwatch.
func (h *Host) Using(binary string) *Host {
	view := *h
	view.binary = binary
	return &view
}
