package store

import (
	"cmp"
	"encoding/json"
	"fmt"

	"go.etcd.io/bbolt"
)

// A Table is a named set of records of one type, stored as JSON:
//
//	const notes = store.Table[Note]("notes")
//
// The name "meta" is the store's own.
type Table[T any] string

// Put adds to c the writing of record as it is now.
func (t Table[T]) Put(c *Change, key string, record T) {
	data, err := json.Marshal(record)
	if err != nil {
		c.err = fmt.Errorf("encoding %s/%s: %w", t, key, err)
		return
	}
	c.Set(string(t), key, data)
}

// Delete adds to c the removal of a record, which need not exist.
func (t Table[T]) Delete(c *Change, key string) { c.Set(string(t), key, nil) }

// Get returns a committed record, or the zero T if there is none.
func (t Table[T]) Get(db *DB, key string) (T, error) {
	var found record
	err := db.view(func(f *file) error {
		return f.transact(false, func(tx *bbolt.Tx) (err error) {
			if bucket := tx.Bucket([]byte(t)); bucket != nil {
				if stored := bucket.Get([]byte(key)); stored != nil {
					found, err = read(address{string(t), key}, stored)
				}
			}
			return err
		})
	})
	var decoded T
	if err == nil && found.value != nil {
		err = t.decode(key, found.value, &decoded)
	}
	return decoded, err
}

// All returns the committed records in the order of their keys.
func (t Table[T]) All(db *DB) ([]T, error) {
	var records []T
	var failure error
	err := db.Each(func(table string) bool { return table != string(t) }, func(_, key string, data []byte) {
		var record T
		failure = cmp.Or(failure, t.decode(key, data, &record))
		records = append(records, record)
	})
	return records, cmp.Or(err, failure)
}

func (t Table[T]) decode(key string, data []byte, record *T) error {
	if err := json.Unmarshal(data, record); err != nil {
		return fmt.Errorf("reading stored record %s/%s: %w", t, key, err)
	}
	return nil
}
