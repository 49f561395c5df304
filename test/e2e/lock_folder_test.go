package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// ownMounts gives the test's goroutine, and all that it starts, empty folders in
// place of these. Nothing else on the machine sees them.
func ownMounts(t *testing.T, folders ...string) {
	t.Helper()
	runtime.LockOSThread() // for good, so that the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		t.Skipf("it needs root, and a mount namespace: %v", err)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	program, err := os.Open(lab.Binary())
	must(err)
	defer program.Close()
	for _, folder := range folders {
		must(unix.Mount("tmpfs", folder, "tmpfs", 0, ""))
	}
	must(os.MkdirAll(os.TempDir(), 0o755))
	if _, err := os.Stat(lab.Binary()); err != nil {
		must(os.MkdirAll(filepath.Dir(lab.Binary()), 0o755))
		must(os.WriteFile(lab.Binary(), nil, 0o755))
		must(unix.Mount(fmt.Sprintf("/proc/self/fd/%d", program.Fd()), lab.Binary(), "", unix.MS_BIND, ""))
	}
}

// rockyHost returns root's world on a machine with one GPU, where only root may
// write to /run/lock.
func rockyHost(t *testing.T) *lab.Host {
	ownMounts(t, "/run", "/tmp")
	if err := os.Mkdir("/run/lock", 0o755); err != nil {
		t.Fatal(err)
	}
	root := lab.New(t, 1)
	root.Env = append(root.Env, "GPUWATCH_LOCK_DIR=")
	return root
}

// personalWatcher starts one for a user, on root's machine.
func personalWatcher(root *lab.Host, uid uint32) *lab.Host {
	h := root.Neighbour().As(uid, uid)
	h.Env = append(h.Env, "GPUWATCH_LOCK_DIR=")
	h.Watch()
	return h
}

func holdGPU(h *lab.Host) (job string) {
	job = h.Submit("--", "sh", "-c", lab.Until("end"))
	h.AwaitJob(job, "running")
	return job
}

func wantGPUHeld(h *lab.Host) {
	h.T.Helper()
	if r := h.Try("acquire", "--no-wait", "--ttl", "1h"); r.Code != 1 || !strings.Contains(r.Stderr, "lease") {
		h.T.Errorf("a GPU that is held was asked for, and that gave %+v", r)
	}
}

func awaitForeignLease(h *lab.Host) {
	h.T.Helper()
	testkit.Eventually(h.T, "the other's lock shows", func() bool { return len(h.Status().Leases) == 1 })
}

func TestUsersShareLocksWhereOnlyRootMayWriteToRunLock(t *testing.T) {
	t.Parallel()
	root := rockyHost(t)
	alice, bob := personalWatcher(root, 1), personalWatcher(root, 2)
	alice.Run("check")
	holdGPU(alice)
	wantGPUHeld(bob)

	// Root installs gpuwatch. Alice's watcher is away, so her lock stays where it is.
	alice.Watcher().Kill()
	if err := errors.Join(os.Mkdir(guard.UsualFolder, 0), unix.Chmod(guard.UsualFolder, 0o1777)); err != nil {
		t.Fatal(err)
	}
	root.Watch()
	wantGPUHeld(root)
	wantGPUHeld(bob)

	// An earlier release looks in the usual folder alone.
	earlier := root.Neighbour()
	earlier.Env = append(earlier.Env, "GPUWATCH_LOCK_DIR="+guard.UsualFolder)
	earlier.Watch()
	alice.Watch()
	awaitForeignLease(earlier)
	wantGPUHeld(earlier)
	alice.Write("end", "")
	holdGPU(earlier)
	wantGPUHeld(alice)
	earlier.Write("end", "")
	holdGPU(bob)
}

func TestLocksInTmpOutlastACleanerAndTheFoldersOwner(t *testing.T) {
	t.Parallel()
	cleaner := testkit.Program(t, "systemd-tmpfiles")
	root := rockyHost(t)
	alice, bob := personalWatcher(root, 1), personalWatcher(root, 2)
	alice.AwaitJob(alice.Submit("--", "true"), "succeeded") // so the folder is hers
	holdGPU(bob)

	junk := filepath.Join(guard.SpareFolder, "junk")
	root.Write("clean.conf", "e "+guard.SpareFolder+" - - - 0\n")
	script := `touch "$1" && "$2" --clean "$PWD/clean.conf" && ls "$3"`
	if r := root.Start(root.Program("sh", "-c", script, "sh", junk, cleaner, guard.SpareFolder)).Wait(); r.Code != 0 ||
		strings.Contains(r.Stdout, "junk") || !strings.Contains(r.Stdout, ".lock") {
		t.Errorf("the cleaner should leave the lock alone: %+v", r)
	}
	wantGPUHeld(alice)

	if r := alice.Start(alice.Program("sh", "-c", `rm -f "$1"/*`, "sh", guard.SpareFolder)).Wait(); r.Code != 0 {
		t.Fatalf("emptying the folder: %+v", r)
	}
	awaitForeignLease(alice)
	wantGPUHeld(alice)
}

func TestCheckFailsOnAnUnusableLockFolder(t *testing.T) {
	t.Parallel()
	root := rockyHost(t)
	alice := root.As(1, 1)
	alice.Env = append(alice.Env, "GPUWATCH_LOCK_DIR=/run/lock/named")
	const problem = "the lock folder /run/lock/named is unusable"
	alice.Refused(1, problem, "check")
	alice.Watch()
	alice.AwaitReason(alice.Submit("--", "true"), problem)

	// It is the watcher's folder that counts, not this shell's.
	root.As(1, 1).Refused(1, problem, "check")
	if _, err := os.Stat(guard.SpareFolder); err == nil {
		t.Error("another folder was used in place of the named one")
	}
}
