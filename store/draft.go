package store

import (
	"errors"
	"io/fs"
	"os"

	"go.etcd.io/bbolt"
)

// A draft is a whole state file in the making. It gets its name only when it is
// complete, so no crash leaves an empty or half-written state.db.
type draft struct {
	*file
	path  string
	batch []record
	size  int
}

const (
	draftSuffix = ".new"
	// batchSize bounds the memory of a copy, and how long it keeps the disk to itself.
	batchSize = 1 << 20
)

// newDraft writes the records that fill adds, which must come in order.
func newDraft(path, id string, fill func(add func(record) error) error) (*draft, error) {
	handle, err := lock(path+draftSuffix, os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := handle.Truncate(0); err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	f, err := openFile(handle)
	if err != nil {
		return nil, errors.Join(err, os.Remove(handle.Name()))
	}
	d := &draft{file: f, path: path}
	err = f.bolt.Update(func(tx *bbolt.Tx) error {
		return errors.Join(writeMeta(tx, versionKey, version), writeMeta(tx, idKey, id))
	})
	if err == nil {
		err = fill(d.add)
	}
	if err == nil {
		err = d.flush()
	}
	if err != nil {
		d.discard()
		return nil, err
	}
	return d, nil
}

// adding returns a fill for newDraft.
func adding(records []record) func(func(record) error) error {
	return func(add func(record) error) error {
		for _, r := range records {
			if err := add(r); err != nil {
				return err
			}
		}
		return nil
	}
}

func (d *draft) add(r record) error {
	d.batch = append(d.batch, r)
	if d.size += len(r.key) + len(r.value); d.size < batchSize {
		return nil
	}
	return d.flush()
}

func (d *draft) flush() error {
	batch := d.batch
	d.batch, d.size = nil, 0
	if len(batch) == 0 {
		return nil
	}
	return d.commit(batch, 0.9)
}

// publish puts the draft in the place of old, which is nil if there should be
// no file. It never replaces any other. On failure the draft is discarded.
func (d *draft) publish(old *os.File) error {
	_, err := os.Lstat(d.path)
	switch {
	case errors.Is(err, fs.ErrNotExist), old != nil && isAt(old, d.path):
		err = os.Rename(d.handle.Name(), d.path)
	case err == nil:
		err = ErrInUse
	}
	if err == nil {
		err = syncFolder(d.path)
	}
	if err != nil {
		d.discard()
	}
	return err
}

func (d *draft) discard() {
	if isAt(d.handle, d.handle.Name()) {
		_ = os.Remove(d.handle.Name()) // else the next Open does
	}
	_ = d.close()
}
