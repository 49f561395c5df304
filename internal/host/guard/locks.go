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

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Locks is a folder with a lock file for each GPU. The kernel keeps a lock for
// as long as any process has a copy of its descriptor, so a lock is only ever
// closed, never unlocked, and its file is never removed.
type Locks string

// Held is a set of open locks, by UUID.
type Held map[string]*os.File

// Files returns the descriptors, to hand copies to another process.
func (h Held) Files() []*os.File {
	files := make([]*os.File, 0, len(h))
	for _, file := range h {
		files = append(files, file)
	}
	return files
}

// Close drops this process's copies.
func (h Held) Close() {
	for uuid, file := range h {
		_ = file.Close()
		delete(h, uuid)
	}
}

// Take locks all of these GPUs for a user, or none. An error wraps ErrHeld if
// someone else has one.
func (l Locks) Take(uuids []string, shared bool, uid int) (Held, error) {
	return l.Retake("", uuids, shared, uid)
}

// Retake is Take for a lease whose locks have lapsed, and whose notice is its own.
func (l Locks) Retake(lease string, uuids []string, shared bool, uid int) (Held, error) {
	held := Held{}
	for _, uuid := range uuids {
		file, err := l.take(uuid, shared, uid)
		if err != nil {
			held.Close()
			if !errors.Is(err, ErrHeld) {
				err = fmt.Errorf("the lock folder %s is unusable (%w); make it with mode 1777, or set GPUWATCH_LOCK_DIR for all users", l, err)
			}
			return nil, err
		}
		held[uuid] = file
	}
	if slices.ContainsFunc(l.notices(lease), func(n Notice) bool { return n.excludes(uuids, shared) }) {
		held.Close()
		return nil, ErrHeld
	}
	return held, nil
}

func (l Locks) take(uuid string, shared bool, uid int) (*os.File, error) {
	file, err := l.open(uuid)
	if errors.Is(err, fs.ErrNotExist) {
		if err = l.publish(uuid); err == nil {
			file, err = l.open(uuid)
		}
	}
	if err != nil {
		return nil, err
	}
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	switch err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = ErrHeld
	case err == nil && !l.is(uuid, file):
		err = fmt.Errorf("%s was replaced or is no plain file", l.path(uuid))
	case err == nil:
		// A flock cannot be seen without taking it, which would get in the way of
		// others. A range lock can, so one at the offset of the uid serves as a name tag.
		tag := unix.Flock_t{Type: unix.F_RDLCK, Start: int64(uint32(uid)), Len: 1}
		err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &tag)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func (l Locks) path(uuid string) string {
	return filepath.Join(string(l), url.PathEscape(uuid)+".lock")
}

const openFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC

func (l Locks) open(uuid string) (*os.File, error) { return os.OpenFile(l.path(uuid), openFlags, 0) }

// is reports whether file is the one that others would open for this GPU.
func (l Locks) is(uuid string, file *os.File) bool {
	opened, err1 := file.Stat()
	named, err2 := os.Lstat(l.path(uuid))
	return err1 == nil && err2 == nil && opened.Mode().IsRegular() && os.SameFile(opened, named)
}

// publish makes a lock file appear with its final mode, whatever the umask.
func (l Locks) publish(uuid string) error {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o755); err != nil {
		return err
	}
	err := os.Mkdir(string(l), 0o777)
	if err == nil {
		err = os.Chmod(string(l), 0o777|fs.ModeSticky)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	draft, err := l.draft()
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := os.Link(draft.Name(), l.path(uuid)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// draft makes a file that all may read, under a name that nobody looks for.
func (l Locks) draft() (*os.File, error) {
	file, err := os.CreateTemp(string(l), ".new-*")
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(0o444); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}

// Adopt keeps those of files that are the locks of these GPUs, and closes the rest.
func (l Locks) Adopt(uuids []string, files []*os.File) Held {
	held := Held{}
next:
	for _, file := range files {
		for _, uuid := range uuids {
			if held[uuid] == nil && l.is(uuid, file) {
				held[uuid] = file
				continue next
			}
		}
		_ = file.Close()
	}
	return held
}

// Reveal adds to s a lease for each GPU that is locked although s shows no
// lease on it. Of such a lease only the user is known.
func (l Locks) Reveal(s *sampler.Snapshot) {
	notices := l.notices("")
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		if s.Leased(gpu.Index) {
			continue
		}
		uid, locked := l.holder(gpu.UUID)
		if i := slices.IndexFunc(notices, func(n Notice) bool { return slices.Contains(n.UUIDs, gpu.UUID) }); i >= 0 {
			uid, locked = notices[i].UID, true
		}
		if locked {
			s.Leases = append(s.Leases, sampler.Lease{
				ID: fmt.Sprintf("lock-%d", gpu.Index), User: sampler.Text(proc.UserName(uid)), Host: s.Host,
				GPUs: []int{gpu.Index}, Since: s.Time, Note: "locked by another gpuwatch", Foreign: true,
			})
		}
	}
}

func (l Locks) holder(uuid string) (uid int, locked bool) {
	fd, err := unix.Open(l.path(uuid), openFlags, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	tag := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &tag)
	return int(tag.Start), err == nil && tag.Type != unix.F_UNLCK
}
