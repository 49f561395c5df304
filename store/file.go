package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// A file is a bbolt file that is open and locked.
type file struct {
	bolt   *bbolt.DB
	handle *os.File
	info   fs.FileInfo
	// lastCommit is 0 when it is not known.
	lastCommit int
	// broken is set once bbolt has panicked. It may still hold its locks then.
	broken atomic.Bool
}

// lockTimeout is long enough for a process that was just killed to let go.
const lockTimeout = time.Second

// lock opens and locks the file at path.
func lock(path string, flag int) (*os.File, error) {
	for deadline := time.Now().Add(lockTimeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		handle, err := os.OpenFile(path, os.O_RDWR|flag, 0o600)
		if err != nil {
			return nil, err
		}
		err = unix.Flock(int(handle.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil && isAt(handle, path) { // its last holder may have replaced it
			return handle, nil
		}
		handle.Close()
		if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, err
		}
	}
	return nil, ErrInUse
}

func isAt(handle *os.File, path string) bool {
	opened, err1 := handle.Stat()
	named, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}

// openFile gives bbolt a locked file that is sound or empty. It closes it on failure.
func openFile(handle *os.File) (*file, error) {
	info, err := handle.Stat()
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	bolt, err := bbolt.Open(handle.Name(), 0, &bbolt.Options{
		OpenFile: func(string, int, fs.FileMode) (*os.File, error) { return handle, nil },
		// The free list is rebuilt at start, which saves a write in every commit.
		NoFreelistSync: true,
		FreelistType:   bbolt.FreelistMapType,
	})
	if err != nil {
		return nil, err
	}
	return &file{bolt: bolt, handle: handle, info: info}, nil
}

func (f *file) close() error {
	if f.broken.Load() {
		return errors.Join(unix.Flock(int(f.handle.Fd()), unix.LOCK_UN), f.handle.Close())
	}
	return f.bolt.Close()
}

var errOverwritten = fmt.Errorf("%w: it was cut off or overwritten while in use; %s", ErrDamaged, repairHint)

// transact runs a transaction, which use must commit if it is to count. A file
// that is damaged under bbolt's feet gives an error, not a crash.
func (f *file) transact(writable bool, use func(*bbolt.Tx) error) (err error) {
	if f.broken.Load() {
		return errOverwritten
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			f.broken.Store(true)
			err = fmt.Errorf("%w (%v)", errOverwritten, cause)
		}
	}()
	tx, err := f.bolt.Begin(writable)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // fails only after a commit
	return use(tx)
}

// commit writes records that are in order, and deletes those with no value.
func (f *file) commit(records []record, fill float64) error {
	return f.transact(true, func(tx *bbolt.Tx) error {
		id := tx.ID()
		if f.lastCommit != 0 && id != f.lastCommit+1 {
			return errOverwritten
		}
		for _, r := range records {
			if err := write(tx, r, fill); err != nil {
				return err
			}
		}
		f.lastCommit = 0 // a commit that fails may have counted
		err := tx.Commit()
		if err == nil {
			f.lastCommit = id
		}
		return err
	})
}

func write(tx *bbolt.Tx, r record, fill float64) error {
	bucket := tx.Bucket([]byte(r.table))
	if bucket == nil {
		var err error
		if bucket, err = tx.CreateBucket([]byte(r.table)); err != nil {
			return err
		}
		if err := writeMeta(tx, tablePrefix+r.table, ""); err != nil {
			return err
		}
	}
	bucket.FillPercent = fill
	key, sum := []byte(r.key), tally(bucket.Sequence())
	if old := bucket.Get(key); old != nil {
		sum = sum.without(storedChecksum(old))
	}
	if r.value == nil {
		return errors.Join(bucket.Delete(key), bucket.SetSequence(uint64(sum)))
	}
	stored := seal(r, uint64(tx.ID()))
	return errors.Join(bucket.Put(key, stored), bucket.SetSequence(uint64(sum.with(storedChecksum(stored)))))
}

// writeMeta adds a key that the meta table does not have yet.
func writeMeta(tx *bbolt.Tx, key, value string) error {
	meta, err := tx.CreateBucketIfNotExists([]byte(metaTable))
	if err != nil {
		return err
	}
	sum := tally(meta.Sequence()).with(checksum(address{metaTable, key}, []byte(value)))
	return errors.Join(meta.Put([]byte(key), []byte(value)), meta.SetSequence(uint64(sum)))
}

// each calls use with the records in order, until it fails. A value is its own.
func (f *file) each(skip func(table string) bool, use func(record) error) error {
	return f.transact(false, func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			table := string(name)
			if table == metaTable || (skip != nil && skip(table)) {
				return nil
			}
			var got tally
			err := bucket.ForEach(func(key, stored []byte) error {
				got = got.with(storedChecksum(stored))
				r, err := read(address{table, string(key)}, stored)
				if err != nil {
					return err
				}
				return use(r)
			})
			if err == nil && got != tally(bucket.Sequence()) {
				return errOverwritten
			}
			return err
		})
	})
}

// read checks a record, and copies it out of bbolt's memory.
func read(at address, stored []byte) (record, error) {
	value, _, ok := unseal(at, stored)
	if !ok {
		return record{}, damaged(changed(at))
	}
	return record{at, append([]byte{}, value...)}, nil
}

// syncFolder makes a file's name as durable as what is committed to it.
func syncFolder(path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
