package guard

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Locks is a folder with a lock file for each GPU. The kernel keeps a lock for
// as long as any process has a copy of its descriptor, so a lock is only ever
// closed, never unlocked, and its file is never removed.
//
// The empty Locks is the host's own: [UsualFolder], or [SpareFolder] where that
// cannot be made. Whoever has locked a GPU in one then looks at its lock in the
// other, so of two who chose differently at least one sees the other.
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
	folders, held := l.folders(), Held{}
	for _, uuid := range uuids {
		file, err := folders[0].take(uuid, shared, uid)
		if err != nil {
			held.Close()
			return nil, folders[0].unusable(err)
		}
		held[uuid] = file
	}
	if slices.ContainsFunc(folders[1:], func(f folder) bool { return f.excludes(uuids, shared) }) ||
		slices.ContainsFunc(l.notices(lease), func(n Notice) bool { return n.excludes(uuids, shared) }) {
		held.Close()
		return nil, ErrHeld
	}
	return held, nil
}

// Mend replaces those of held that others may no longer find: their file was
// deleted, or the usual folder has appeared. One that cannot be replaced stays.
func (l Locks) Mend(held Held, shared bool, uid int) {
	f := l.folders()[0]
	for uuid, old := range held {
		if f.verify(uuid, old) == nil {
			continue
		}
		if file, err := f.take(uuid, shared, uid); err == nil {
			held[uuid] = file
			_ = old.Close()
		}
	}
}

func (f folder) take(uuid string, shared bool, uid int) (*os.File, error) {
	file, err := f.open(uuid)
	if errors.Is(err, fs.ErrNotExist) {
		if err = f.publish(uuid); err == nil {
			file, err = f.open(uuid)
		}
	}
	if err != nil {
		return nil, err
	}
	if err = flock(file, shared); err == nil {
		err = f.verify(uuid, file)
	}
	if err == nil {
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

// excludes reports whether a lock in this folder keeps one of the GPUs from being taken.
func (f folder) excludes(uuids []string, shared bool) bool {
	return slices.ContainsFunc(uuids, func(uuid string) bool {
		file, err := f.open(uuid)
		if err != nil {
			return false
		}
		defer file.Close()
		return errors.Is(flock(file, shared), ErrHeld)
	})
}

func flock(file *os.File, shared bool) error {
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrHeld
	}
	return err
}

// Adopt keeps those of files that are the locks of these GPUs, and closes the rest.
func (l Locks) Adopt(uuids []string, files []*os.File) Held {
	folders, held := l.folders(), Held{}
next:
	for _, file := range files {
		for _, uuid := range uuids {
			if held[uuid] == nil && isLock(folders, uuid, file) {
				held[uuid] = file
				continue next
			}
		}
		_ = file.Close()
	}
	return held
}

// Reveal adds to s a lease for each GPU or MIG instance that is locked although s shows no
// lease on it. Of such a lease only the user is known.
func (l Locks) Reveal(s *sampler.Snapshot) {
	folders, notices := l.folders(), l.notices("")
	reveal := func(gpu *sampler.GPU, number string) {
		if mig.Leased(s, gpu.Index, gpu.UUID) {
			return
		}
		uid, locked := holder(folders, gpu.UUID)
		if i := slices.IndexFunc(notices, func(n Notice) bool { return slices.Contains(n.UUIDs, gpu.UUID) }); i >= 0 {
			uid, locked = notices[i].UID, true
		}
		if locked {
			s.Leases = append(s.Leases, sampler.Lease{
				ID: "lock-" + number, User: sampler.Text(proc.UserName(uid)), Host: s.Host,
				GPUs: []int{gpu.Index}, Devices: []string{gpu.UUID}, Since: s.Time, Note: "locked by another gpuwatch", Foreign: true,
			})
		}
	}
	for i := range s.GPUs {
		reveal(&s.GPUs[i], strconv.Itoa(s.GPUs[i].Index))
	}
	for _, view := range mig.Views(s) {
		reveal(view.GPU(), view.Number())
	}
}

func holder(folders []folder, uuid string) (uid int, locked bool) {
	for _, f := range folders {
		if uid, locked = f.holder(uuid); locked {
			break
		}
	}
	return uid, locked
}

func (f folder) holder(uuid string) (uid int, locked bool) {
	fd, err := unix.Open(f.path(uuid), openFlags, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	tag := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &tag)
	return int(tag.Start), err == nil && tag.Type != unix.F_UNLCK
}
