package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/paths"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// The host's own lock folders. Where only root may write to /run/lock, as on
// RHEL and Arch, users make do with the spare one until the usual one exists.
const (
	UsualFolder = "/run/lock/gpuwatch"
	SpareFolder = "/tmp/gpuwatch-locks" // not TMPDIR, which differs between users
)

// A folder holds lock files and notices.
type folder string

// folders returns the one to lock in now, and then any other in which someone
// may hold a lock. The answer changes when root makes the usual folder.
func (l Locks) folders() []folder {
	if l != "" {
		return []folder{folder(l)}
	}
	if _, err := os.Lstat(UsualFolder); errors.Is(err, fs.ErrNotExist) && paths.Writable(filepath.Dir(UsualFolder)) != nil {
		return []folder{SpareFolder, UsualFolder}
	}
	return []folder{UsualFolder, SpareFolder}
}

// A State says where locks are taken now, and whether that works.
type State struct {
	Folder string `json:"folder"`
	// Problem, unless empty, says why a GPU cannot be locked, with the way out.
	Problem string `json:"problem,omitempty"`
}

// State looks at whether this user could lock the GPUs of s, which may be nil.
// It changes nothing.
func (l Locks) State(s *sampler.Snapshot) State {
	f := l.folders()[0]
	state := State{Folder: string(f)}
	var gpus []sampler.GPU
	if s != nil {
		gpus = s.GPUs
	}
	if err := f.unusable(f.check(gpus)); err != nil {
		state.Problem = err.Error()
	}
	return state
}

// check is content with a folder that cannot be written, if it has all the files.
func (f folder) check(gpus []sampler.GPU) error {
	complete := len(gpus) > 0
	for _, gpu := range gpus {
		file, err := f.open(gpu.UUID)
		if errors.Is(err, fs.ErrNotExist) {
			complete = false
			continue
		}
		if err == nil {
			err = errors.Join(f.verify(gpu.UUID, file), file.Close())
		}
		if err != nil {
			return err
		}
	}
	if complete {
		return nil
	}
	return paths.Creatable(string(f))
}

// unusable adds the way out to an error that is the folder's fault.
func (f folder) unusable(err error) error {
	if err == nil || errors.Is(err, ErrHeld) {
		return err
	}
	return fmt.Errorf("the lock folder %s is unusable (%w); make it with mode 1777, or set GPUWATCH_LOCK_DIR for all users", f, err)
}

func (f folder) path(uuid string) string {
	return filepath.Join(string(f), url.PathEscape(uuid)+".lock")
}

const openFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

func (f folder) open(uuid string) (*os.File, error) { return os.OpenFile(f.path(uuid), openFlags, 0) }

// verify fails unless file is the one that others would open for this GPU.
func (f folder) verify(uuid string, file *os.File) error {
	opened, err1 := file.Stat()
	named, err2 := os.Lstat(f.path(uuid))
	if err1 != nil || err2 != nil || !opened.Mode().IsRegular() || !os.SameFile(opened, named) {
		return fmt.Errorf("%s was replaced or is no plain file", f.path(uuid))
	}
	return nil
}

// isLock reports whether file is this GPU's lock in one of the folders.
func isLock(folders []folder, uuid string, file *os.File) bool {
	return slices.ContainsFunc(folders, func(f folder) bool { return f.verify(uuid, file) == nil })
}

// publish makes a lock file appear with its final mode, whatever the umask.
func (f folder) publish(uuid string) error {
	draft, err := f.draft()
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := os.Link(draft.Name(), f.path(uuid)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// draft makes a file that all may read, under a name that nobody looks for. Its
// sticky bit keeps systemd-tmpfiles from removing it for its age.
func (f folder) draft() (*os.File, error) {
	if err := f.create(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(string(f), ".new-*")
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(0o444 | fs.ModeSticky); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}

// create makes the folder for all users, if it is missing.
func (f folder) create() error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o755); err != nil {
		return err
	}
	switch err := os.Mkdir(string(f), 0o777); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return os.Chmod(string(f), 0o777|fs.ModeSticky)
}
