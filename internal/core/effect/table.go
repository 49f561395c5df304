package effect

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
)

// A Write sets one stored record, or with a nil Value deletes it.
type Write struct {
	Table, Key string
	Value      []byte
}

// Stored is what earlier commits have left: records by table and key.
type Stored map[string]map[string][]byte

// Apply makes a write, as a store would.
func (s Stored) Apply(w Write) {
	if s[w.Table] == nil {
		s[w.Table] = map[string][]byte{}
	}
	s[w.Table][w.Key] = w.Value
	if w.Value == nil {
		delete(s[w.Table], w.Key)
	}
}

// A Table is a named set of records of one type, stored as JSON.
type Table[T any] string

// Only is the key in a table of one record.
const Only = "only"

// Number is a key that sorts as n does.
func Number(n int64) string { return fmt.Sprintf("%012d", n) }

// Put writes a record as it is now, and asks for a commit.
func (t Table[T]) Put(b *Buffer, key string, record T) {
	t.PutLazily(b, key, record)
	b.Commit()
}

// PutLazily leaves the write for the next commit. A crash may lose it.
func (t Table[T]) PutLazily(b *Buffer, key string, record T) {
	data, err := json.Marshal(record)
	if err != nil { // one bad record must not keep the others from being saved
		b.Record(event.Event{Type: event.StoreFailed, Message: fmt.Sprintf("cannot save the record %s/%s: %v", t, key, err)})
		return
	}
	b.writes[address{string(t), key}] = data
}

// Delete removes a record, which need not exist, and asks for a commit.
func (t Table[T]) Delete(b *Buffer, key string) {
	t.DeleteLazily(b, key)
	b.Commit()
}

// DeleteLazily leaves the removal for the next commit.
func (t Table[T]) DeleteLazily(b *Buffer, key string) { b.writes[address{string(t), key}] = nil }

// Get returns a stored record, or the zero T if there is none.
func (t Table[T]) Get(s Stored, key string) (record T, err error) {
	if data := s[string(t)][key]; data != nil {
		if err := json.Unmarshal(data, &record); err != nil {
			return record, fmt.Errorf("reading stored record %s/%s: %w", t, key, err)
		}
	}
	return record, nil
}

// Each passes the stored records to use, in the order of their keys.
func (t Table[T]) Each(s Stored, use func(T)) error {
	for _, key := range slices.Sorted(maps.Keys(s[string(t)])) {
		record, err := t.Get(s, key)
		if err != nil {
			return err
		}
		use(record)
	}
	return nil
}
