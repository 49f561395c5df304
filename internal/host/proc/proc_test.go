package proc_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

// startChild leaves a zombie when it ends, until the test does.
func startChild(t *testing.T, program string, env ...string) proc.ID {
	t.Helper()
	cmd := exec.Command(program, "-c", "read line")
	cmd.Env = env
	_, err := cmd.StdinPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	id, err := proc.Find(cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestWaitEndsWithTheProcessAndAZombieIsDead(t *testing.T) {
	child := startChild(t, "sh")
	moment, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := child.Wait(moment); !errors.Is(err, context.DeadlineExceeded) || !child.Alive() {
		t.Fatalf("while it runs, Wait gave %v", err)
	}
	deadline, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	if err := errors.Join(child.Signal(syscall.SIGTERM), child.Wait(deadline)); err != nil {
		t.Fatal(err)
	}
	if err := child.Signal(0); child.Alive() || !errors.Is(err, proc.ErrGone) {
		t.Errorf("the zombie counts as alive, or a signal to it gave %v", err)
	}
}

func TestAnotherProcessWithThatPIDIsNotSignalled(t *testing.T) {
	child := startChild(t, "sh")
	for name, tc := range map[string]struct {
		change func(*proc.ID)
		want   error
		alive  bool
	}{
		"an earlier one":       {func(id *proc.ID) { id.Start-- }, proc.ErrGone, false},
		"of another boot":      {func(id *proc.ID) { id.Boot = "other" }, proc.ErrGone, false},
		"in another namespace": {func(id *proc.ID) { id.Namespace = "pid:[1]" }, proc.ErrHidden, true},
	} {
		other := child
		tc.change(&other)
		if err := other.Signal(syscall.SIGKILL); !errors.Is(err, tc.want) || other.Alive() != tc.alive {
			t.Errorf("%s: the signal gave %v, and Alive %t", name, err, other.Alive())
		}
	}
}

func TestAProcessIsDescribedWhateverItsName(t *testing.T) {
	const name = "a) Z 1 (b"
	program := filepath.Join(t.TempDir(), name)
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	child := startChild(t, program, "SEED_FILE=other", "SEED=a=b")
	testkit.Eventually(t, "its environment shows", func() bool { return proc.Getenv(child.PID, "SEED") == "a=b" })
	var lineage []proc.Stat
	for stat := range proc.Lineage(child.PID) {
		lineage = append(lineage, stat)
	}
	if len(lineage) < 2 || lineage[0].Name != name || lineage[0].Forked || lineage[1].PID != os.Getpid() {
		t.Errorf("its lineage is %+v", lineage)
	}
	if uid, err := proc.UID(child.PID); err != nil || uid != os.Getuid() {
		t.Errorf("its owner is %d: %v", uid, err)
	}
}

func TestTheKernelNamesThePeer(t *testing.T) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Close(pair[1])
	end := os.NewFile(uintptr(pair[0]), "end")
	defer end.Close()
	conn, err := net.FileConn(end)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if peer, err := proc.PeerOf(conn.(*net.UnixConn)); err != nil || peer.PID != os.Getpid() || peer.UID != os.Geteuid() || peer.GID != os.Getegid() {
		t.Errorf("the peer is %+v: %v", peer, err)
	}
}

func TestANumberThatIsNoPIDIsGone(t *testing.T) {
	// Cut to 32 bits, these would mean a process group, all processes, and PID 1.
	for _, pid := range []int{0, -1, 1 << 32, 1<<32 - 1, 1<<32 + 1} {
		if _, err := proc.Find(pid); !errors.Is(err, proc.ErrGone) {
			t.Errorf("PID %d gives %v", pid, err)
		}
	}
}
