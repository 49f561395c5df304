package store

import (
	"os"
	"time"

	"go.etcd.io/bbolt"
)

const (
	minWaste = 1 << 20
	// shrinkPause keeps a full disk, or a large record that changes often, from causing copy after copy.
	shrinkPause = time.Minute
)

// wasteful reports whether most of the file is free. bbolt uses free pages
// again, but never gives them back.
func (f *file) wasteful() (yes bool) {
	stats := f.bolt.Stats()
	free := (stats.FreePageN + stats.PendingPageN) * os.Getpagesize()
	if free < minWaste {
		return false
	}
	_ = f.transact(false, func(tx *bbolt.Tx) error {
		yes = 2*int64(free) > tx.Size()
		return nil
	})
	return yes
}

// startShrink needs db.mu.
func (db *DB) startShrink() {
	if f := db.file.Load(); db.missed == nil && f.wasteful() && time.Now().After(db.nextShrink) {
		db.missed, db.nextShrink = &Change{writes: map[address][]byte{}}, time.Now().Add(shrinkPause)
		db.background.Go(func() { db.shrink(f) })
	}
}

// shrink replaces f by a copy of its records. Commits go on during the copy,
// and wait only while the copy catches up with them. If it fails, f stays.
func (db *DB) shrink(f *file) {
	d, err := newDraft(db.path, db.id, f.copy)
	db.mu.Lock()
	defer db.mu.Unlock()
	missed := db.missed.writes
	db.missed = nil
	switch {
	case err != nil:
	case db.file.Load() != f || d.commit(sorted(missed), bbolt.DefaultFillPercent) != nil:
		d.discard()
	default:
		_ = db.adopt(d, f.handle)
	}
}

// copy is a fill for newDraft.
func (f *file) copy(add func(record) error) error { return f.each(nil, add) }
