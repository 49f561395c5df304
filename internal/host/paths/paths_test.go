package paths_test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/paths"
)

func wantPaths(t *testing.T, state string, sockets ...string) {
	t.Helper()
	if got := paths.State(""); got != state {
		t.Errorf("the state is in %s, want %s", got, state)
	}
	if got := paths.Sockets(); !slices.Equal(got, sockets) || paths.Socket() != sockets[len(sockets)-1] {
		t.Errorf("clients try %v and the watcher listens on %s, want %v", got, paths.Socket(), sockets)
	}
}

func TestDefaultsDependOnTheUser(t *testing.T) {
	const system = "/run/gpuwatch/watcher.sock"
	t.Setenv("GPUWATCH_STATE_DIR", "")
	t.Setenv("GPUWATCH_SOCKET", "")
	t.Setenv("HOME", "/home/alice")
	if os.Geteuid() == 0 {
		wantPaths(t, "/var/lib/gpuwatch", system)
		if err := syscall.Seteuid(65534); err != nil {
			t.Skipf("cannot act as another user: %v", err)
		}
		t.Cleanup(func() { _ = syscall.Seteuid(0) })
	}
	host, _ := os.Hostname()
	for xdg, base := range map[string]string{"": "/home/alice/.local/state", "relative": "/home/alice/.local/state", "/scratch": "/scratch"} {
		t.Setenv("XDG_STATE_HOME", xdg)
		state := filepath.Join(base, "gpuwatch", host)
		wantPaths(t, state, system, state+"/watcher.sock")
	}
}

func TestTheEnvironmentComesBeforeTheConfig(t *testing.T) {
	t.Chdir("/")
	t.Setenv("GPUWATCH_STATE_DIR", "")
	if got := paths.State("/configured"); got != "/configured" {
		t.Errorf("state_dir gives %s", got)
	}
	t.Setenv("GPUWATCH_STATE_DIR", "named")
	t.Setenv("GPUWATCH_SOCKET", "/socket")
	t.Setenv("GPUWATCH_LOCK_DIR", "/locks")
	wantPaths(t, "/named", "/socket")
	if state, locks := paths.State("/configured"), paths.Locks(); state != "/named" || locks != "/locks" {
		t.Errorf("the state is in %s, and the locks in %s", state, locks)
	}
}
