package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// A Change gathers writes to any tables. Of several to one key, the last
// counts. The zero Change is empty and ready for use.
type Change struct {
	writes map[address][]byte // nil deletes
	err    error
}

// Set adds the writing of a record, or its removal if value is nil. The caller
// must leave value as it is from then on.
func (c *Change) Set(table, key string, value []byte) {
	if table == metaTable {
		c.err = fmt.Errorf("the table %q is the store's own", table)
		return
	}
	if c.writes == nil {
		c.writes = map[address][]byte{}
	}
	c.writes[address{table, key}] = value
}

// Empty reports whether there is nothing to commit.
func (c *Change) Empty() bool { return len(c.writes) == 0 && c.err == nil }

// Commit makes all of the change durable and empties it, or does neither.
//
// If the file or its folder has been deleted, Commit writes the whole state out
// again, even for an empty change. If another file has taken its place, it fails.
func (db *DB) Commit(c *Change) error {
	if c.err != nil {
		return c.err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	err := db.ensureFile()
	if err == nil && !c.Empty() {
		err = db.file.Load().commit(sorted(c.writes), bbolt.DefaultFillPercent)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", db.path, err)
	}
	if db.missed != nil {
		maps.Copy(db.missed.writes, c.writes)
	}
	c.writes = nil
	db.startShrink()
	return nil
}

// sorted puts writes in order. In any other, bbolt takes quadratic time over a large change.
func sorted(writes map[address][]byte) []record {
	records := make([]record, 0, len(writes))
	for at, value := range writes {
		records = append(records, record{at, value})
	}
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key))
	})
	return records
}

var errReplaced = errors.New("another file has taken its place; restart the watcher to use that one, or move it away to keep the present state")

// ensureFile sees to it that the open file is the one that the next Open will find.
func (db *DB) ensureFile() error {
	if db.closed {
		return bolterrors.ErrDatabaseNotOpen
	}
	f := db.file.Load()
	switch info, err := os.Stat(db.path); {
	case errors.Is(err, fs.ErrNotExist):
		if err := db.writeAgain(f); err != nil {
			return fmt.Errorf("it was deleted, and cannot be written again: %w", err)
		}
	case err != nil:
		return err
	case !os.SameFile(info, f.info):
		return errReplaced
	case info.Size() < f.info.Size():
		return errOverwritten
	default:
		f.info = info // bbolt only ever makes it longer
	}
	return nil
}

func (db *DB) writeAgain(deleted *file) error {
	dir := filepath.Dir(db.path)
	if err := os.MkdirAll(dir, db.folderMode); err != nil {
		return err
	}
	if err := syncFolder(dir); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return db.replace(nil, deleted.copy)
}
