package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A Folder is the path of one job's files: its log, and for each attempt a
// start marker and a result. The job's user owns it, so nothing in it is trusted.
type Folder string

const (
	logName = "output.log"
	// intactName is an empty file. If it is gone, a marker may have gone with it.
	intactName = "intact"
)

func markerName(attempt int) string { return fmt.Sprintf("%d.started", attempt) }
func resultName(attempt int) string { return fmt.Sprintf("%d.result", attempt) }

// Make creates the folder, for account alone.
func (f Folder) Make(account *Account) error {
	err := os.Mkdir(string(f), 0o700)
	if errors.Is(err, fs.ErrNotExist) { // the folder of all jobs was deleted
		mode := fs.FileMode(0o700)
		if account != nil {
			mode = 0o711
		}
		_ = os.Mkdir(filepath.Dir(string(f)), mode) // a failure shows in the next line
		err = os.Mkdir(string(f), 0o700)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f.create(intactName) // without it, a crash before the start loses the attempt, but never repeats it
	if account == nil {
		return nil
	}
	return os.Lchown(string(f), account.UID, account.GID)
}

func (f Folder) open() (*os.File, error) {
	return os.OpenFile(string(f), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

func (f Folder) openFile(name string, flags int) (*os.File, error) {
	dir, err := f.open()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return jobDir{dir}.openFile(name, flags)
}

// Outcome tells what became of an attempt whose supervisor is dead: whether it
// may have begun, and if so its result, or nil if it is lost.
func (f Folder) Outcome(attempt int) (begun bool, result *Result) {
	dir, err := f.open()
	if err != nil {
		return true, nil // whatever took the folder may have taken a marker
	}
	defer dir.Close()
	file, err := jobDir{dir}.openFile(resultName(attempt), os.O_RDONLY)
	if err != nil {
		return !jobDir{dir}.lacks(markerName(attempt)) || jobDir{dir}.lacks(intactName), nil
	}
	defer file.Close()
	return true, parseResult(file, time.Now())
}

// OpenLog opens a job's output, with no more access than its account has.
func (f Folder) OpenLog(account *Account, output string) (log *os.File, err error) {
	dir, err := f.open()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	err = account.Do(func() (err error) {
		log, err = jobDir{dir}.openLog(output)
		return err
	})
	return log, err
}

// abandon takes an attempt's start marker before its supervisor can.
func (f Folder) abandon(attempt int) bool { return f.create(markerName(attempt)) }

// create reports whether it made an empty file that was not there.
func (f Folder) create(name string) bool {
	file, err := f.openFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	return err == nil && file.Close() == nil
}

// A jobDir is an open Folder. Through it a supervisor reaches its files even if
// its user may not enter the folders above.
type jobDir struct{ *os.File }

func (d jobDir) lacks(name string) bool {
	return errors.Is(unix.Fstatat(int(d.Fd()), name, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW), fs.ErrNotExist)
}

// openFile follows no link, and does not hang on a pipe.
func (d jobDir) openFile(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(int(d.Fd()), name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return plain(os.NewFile(uintptr(fd), name))
}

// openLog opens the file at output, or with none the folder's own log.
func (d jobDir) openLog(output string) (*os.File, error) {
	if output == "" {
		return d.openFile(logName, os.O_RDONLY)
	}
	file, err := os.OpenFile(output, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	return plain(file)
}

// plain passes on a regular file, and closes any other. Those of /proc count as
// other: a process may read its own whoever it acts as, and they hold its secrets.
func plain(file *os.File) (*os.File, error) {
	var where unix.Statfs_t
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || unix.Fstatfs(int(file.Fd()), &where) != nil || where.Type == unix.PROC_SUPER_MAGIC {
		_ = file.Close()
		return nil, fmt.Errorf("%s is no plain file", file.Name())
	}
	return file, nil
}

// markStarted succeeds once for an attempt, also across a power cut.
func (d jobDir) markStarted(attempt int) error {
	marker, err := d.openFile(markerName(attempt), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if err := errors.Join(marker.Close(), d.Sync()); err != nil {
		_ = unix.Unlinkat(int(d.Fd()), markerName(attempt), 0) // nothing has run, so it may be tried again
		return err
	}
	return nil
}

// record makes a result appear whole.
func (d jobDir) record(attempt int, result Result, durably bool) error {
	draft := resultName(attempt) + ".new"
	file, err := d.openFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = json.NewEncoder(file).Encode(result); err == nil && durably {
		err = file.Sync()
	}
	if err == nil {
		err = unix.Renameat(int(d.Fd()), draft, int(d.Fd()), resultName(attempt))
	}
	if err == nil && durably {
		err = d.Sync()
	}
	return err
}
