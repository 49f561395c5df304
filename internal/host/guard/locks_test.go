package guard_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func newLocks(t *testing.T) guard.Locks {
	return guard.Locks(filepath.Join(t.TempDir(), "run", "locks"))
}

func take(t *testing.T, locks guard.Locks, shared bool, uuids ...string) guard.Held {
	t.Helper()
	held, err := locks.Take(uuids, shared, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(held.Close)
	return held
}

func wantHeld(t *testing.T, locks guard.Locks, shared bool, uuids ...string) {
	t.Helper()
	if _, err := locks.Take(uuids, shared, 0); !errors.Is(err, guard.ErrHeld) {
		t.Fatalf("taking %v (shared: %t) gave %v", uuids, shared, err)
	}
}

func TestLocksAreTakenAllOrNone(t *testing.T) {
	locks := newLocks(t)
	b := take(t, locks, false, "b")
	wantHeld(t, locks, false, "a", "b")
	wantHeld(t, locks, true, "b")
	take(t, locks, false, "a")
	b.Close()
	take(t, locks, true, "b")
	take(t, locks, true, "b")
	wantHeld(t, locks, false, "b")
}

func TestOneWinsTheRaceForANewLock(t *testing.T) {
	locks := newLocks(t)
	var winners atomic.Int32
	var racers sync.WaitGroup
	for range 16 {
		racers.Go(func() {
			switch held, err := locks.Take([]string{"a"}, false, 0); {
			case err == nil:
				winners.Add(1)
				t.Cleanup(held.Close)
			case !errors.Is(err, guard.ErrHeld):
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if files, _ := os.ReadDir(string(locks)); winners.Load() != 1 || len(files) != 1 {
		t.Errorf("%d have won, and left %v", winners.Load(), files)
	}
}

func TestACopyKeepsALockAndCanBeAdopted(t *testing.T) {
	locks := newLocks(t)
	held := take(t, locks, false, "a", "b")
	var copies []*os.File
	for _, file := range held.Files() {
		fd, err := syscall.Dup(int(file.Fd()))
		if err != nil {
			t.Fatal(err)
		}
		copies = append(copies, os.NewFile(uintptr(fd), "copy"))
	}
	held.Close()
	wantHeld(t, locks, false, "b")

	adopted := locks.Adopt([]string{"a"}, copies)
	wantHeld(t, locks, false, "a")
	take(t, locks, false, "b")
	adopted.Close()
	take(t, locks, false, "a")
}

func TestLocksAreOpenToAllWhateverTheUmask(t *testing.T) {
	locks := newLocks(t)
	defer syscall.Umask(syscall.Umask(0o077))
	take(t, locks, false, "../GPU-a")
	for name, want := range map[string]fs.FileMode{"": fs.ModeDir | fs.ModeSticky | 0o777, "..%2FGPU-a.lock": fs.ModeSticky | 0o444} {
		if info, err := os.Stat(filepath.Join(string(locks), name)); err != nil || info.Mode() != want {
			t.Errorf("%q should have mode %v: %v, %v", name, want, info, err)
		}
	}
}

func TestOnlyAPlainFileIsALock(t *testing.T) {
	locks := newLocks(t)
	take(t, locks, false, "plain").Close()
	path := func(uuid string) string { return filepath.Join(string(locks), uuid+".lock") }
	if err := errors.Join(os.Symlink(path("plain"), path("link")), syscall.Mkfifo(path("pipe"), 0o666), os.Mkdir(path("folder"), 0o777)); err != nil {
		t.Fatal(err)
	}
	for _, uuid := range []string{"link", "pipe", "folder"} {
		if _, err := locks.Take([]string{uuid}, false, 0); err == nil || !strings.Contains(err.Error(), "unusable") {
			t.Errorf("a %s gave %v", uuid, err)
		}
		if locks.State(&sampler.Snapshot{GPUs: []sampler.GPU{{UUID: "plain"}, {UUID: uuid}}}).Problem == "" {
			t.Errorf("a %s is no problem", uuid)
		}
	}
}

func TestRevealShowsLocksThatNoLeaseExplains(t *testing.T) {
	locks := newLocks(t)
	take(t, locks, false, "known")
	take(t, locks, false, "released").Close()
	foreign, err := locks.Take([]string{"foreign"}, false, 3_999_999)
	if err != nil {
		t.Fatal(err)
	}
	defer foreign.Close()
	s := &sampler.Snapshot{Leases: []sampler.Lease{{GPUs: []int{0}}}}
	for i, uuid := range []string{"known", "released", "foreign", "unused"} {
		s.GPUs = append(s.GPUs, sampler.GPU{Index: i, UUID: uuid})
	}
	locks.Reveal(s)
	if last := s.Leases[len(s.Leases)-1]; len(s.Leases) != 2 || !last.Foreign || last.User != "3999999" || !slices.Equal(last.GPUs, []int{2}) {
		t.Errorf("the leases are %+v", s.Leases)
	}
}

func TestADeletedLockIsMended(t *testing.T) {
	locks := newLocks(t)
	held := take(t, locks, false, "a", "b")
	if err := os.RemoveAll(string(locks)); err != nil {
		t.Fatal(err)
	}
	take(t, locks, false, "b")
	locks.Mend(held, false, 0)
	wantHeld(t, locks, true, "a")
	if len(held) != 2 {
		t.Errorf("the lock that could not be mended is not kept: %v", held)
	}
}

func TestStateLooksAtAMissingFolderWithoutMakingIt(t *testing.T) {
	locks := newLocks(t)
	if state := locks.State(nil); state != (guard.State{Folder: string(locks)}) {
		t.Errorf("the state is %+v", state)
	}
	parent := filepath.Dir(string(locks))
	if err := os.WriteFile(parent, nil, 0o777); err != nil {
		t.Fatal(err)
	}
	for _, unusable := range []guard.Locks{locks, guard.Locks(parent)} {
		if state := unusable.State(nil); !strings.Contains(state.Problem, "not a directory") {
			t.Errorf("with a file in the way, the state is %+v", state)
		}
	}
}
