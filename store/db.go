// Package store keeps a watcher's state on disk: typed tables in one bbolt
// file, changed by commits that are atomic and synced, and checked by checksums.
package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	bolterrors "go.etcd.io/bbolt/errors"
)

var (
	// ErrInUse means that another process has the store open.
	ErrInUse = errors.New("in use by another process")
	// ErrDamaged means that the file does not hold what was written to it.
	ErrDamaged = errors.New("the file is damaged")
)

const repairHint = "run `gpuwatch repair` to save what can be read, or restore a backup"

func damaged(cause error) error { return fmt.Errorf("%w: %w; %s", ErrDamaged, cause, repairHint) }

// A DB is an open store. It is safe for concurrent use.
type DB struct {
	path, id   string
	folderMode fs.FileMode
	file       atomic.Pointer[file]
	background sync.WaitGroup

	// mu is held to commit, and to replace the file.
	mu     sync.Mutex
	closed bool
	// missed holds what was committed since a shrink began, and is nil if none runs.
	missed     *Change
	nextShrink time.Time
}

// Open opens the store in the folder dir, and makes one if there is none. It
// checks every record. A store that is damaged, or that a newer release wrote,
// is refused and left as it is. One that an older release wrote is converted.
func Open(dir string) (*DB, error) {
	db := &DB{path: statePath(dir)}
	if err := db.open(); err != nil {
		return nil, fmt.Errorf("opening %s: %w", db.path, err)
	}
	return db, nil
}

// statePath follows a link, so that replacing the file does not replace the link.
func statePath(dir string) string {
	path := filepath.Join(dir, "state.db")
	if _, err := os.Readlink(path); err == nil {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

func (db *DB) open() error {
	folder, err := os.Stat(filepath.Dir(db.path))
	if err != nil {
		return err
	}
	db.folderMode = folder.Mode()
	handle, err := lock(db.path, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if target, err := os.Readlink(db.path); err == nil {
			return fmt.Errorf("it is a link to %s, which does not exist", target)
		}
		db.id = newID()
		return db.replace(nil, adding(nil))
	}
	if err != nil {
		return err
	}
	found, err := inspect(handle, func(record) {})
	if err == nil && found.damage != nil {
		err = damaged(found.damage)
	}
	if err != nil {
		return errors.Join(err, handle.Close())
	}
	db.id = found.id
	if found.version == version1 {
		defer handle.Close()
		return db.migrate(handle)
	}
	f, err := openFile(handle)
	if err != nil {
		return err
	}
	db.file.Store(f)
	_ = os.Remove(db.path + draftSuffix) // left by a crash
	if f.wasteful() {
		db.missed = new(Change)
		db.shrink(f)
	}
	return nil
}

func newID() string { return rand.Text()[:16] }

// migrate replaces a file of version 1 by one with the same records.
func (db *DB) migrate(old *os.File) error {
	return db.replace(old, func(add func(record) error) error {
		var failure error
		found, err := inspect(old, func(r record) {
			if failure == nil {
				failure = add(r)
			}
		})
		if err != nil {
			return err
		}
		return errors.Join(found.damage, failure)
	})
}

// replace goes on with a file that is written anew.
func (db *DB) replace(old *os.File, fill func(add func(record) error) error) error {
	d, err := newDraft(db.path, db.id, fill)
	if err != nil {
		return err
	}
	return db.adopt(d, old)
}

func (db *DB) adopt(d *draft, old *os.File) error {
	if err := d.publish(old); err != nil {
		return err
	}
	if last := db.file.Swap(d.file); last != nil {
		// This waits for its readers, and for the disk to free it.
		db.background.Go(func() { _ = last.close() })
	}
	return nil
}

// view lets read see the file of the moment.
func (db *DB) view(read func(*file) error) error {
	for {
		f := db.file.Load()
		switch err := read(f); {
		case err == nil:
			return nil
		case !errors.Is(err, bolterrors.ErrDatabaseNotOpen) || f == db.file.Load():
			return fmt.Errorf("reading %s: %w", db.path, err)
		}
	}
}

// Each calls use with every committed record, in the order of tables and keys,
// but for the tables that skip names. skip may be nil. use may keep the value.
func (db *DB) Each(skip func(table string) bool, use func(table, key string, value []byte)) error {
	var records []record
	err := db.view(func(f *file) error {
		return f.each(skip, func(r record) error {
			records = append(records, r)
			return nil
		})
	})
	if err != nil {
		return err
	}
	for i, r := range records {
		records[i] = record{} // what use does not keep can be freed
		use(r.table, r.key, r.value)
	}
	return nil
}

// ID returns the random name that the store was given when it was made.
func (db *DB) ID() string { return db.id }

// Close lets another process open the store.
func (db *DB) Close() error {
	db.mu.Lock()
	db.closed = true
	db.mu.Unlock()
	db.background.Wait()
	return db.file.Load().close()
}
