package effect

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
)

// A Write sets one stored record, or with a nil Value deletes it.
type Write struct {
	Table, Key string
	Value      []byte
}

// Stored is what earlier commits have left: each table's records, in the order of their keys.
type Stored map[string][]record

type record struct {
	key   string
	value []byte
}

// Apply makes a write, as a store would.
func (s Stored) Apply(w Write) {
	switch i, found := s.find(w.Table, w.Key); {
	case found && w.Value == nil:
		s[w.Table] = slices.Delete(s[w.Table], i, i+1)
	case found:
		s[w.Table][i].value = w.Value
	case w.Value != nil:
		s[w.Table] = slices.Insert(s[w.Table], i, record{w.Key, w.Value})
	}
}

func (s Stored) find(table, key string) (place int, found bool) {
	return slices.BinarySearchFunc(s[table], key, func(r record, key string) int { return strings.Compare(r.key, key) })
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

// Has reports whether a record is stored.
func (t Table[T]) Has(s Stored, key string) bool {
	_, found := s.find(string(t), key)
	return found
}

// Keys yields those of the stored records, in order.
func (t Table[T]) Keys(s Stored) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, r := range s[string(t)] {
			if !yield(r.key) {
				return
			}
		}
	}
}

// Get returns a stored record, or the zero T if there is none.
func (t Table[T]) Get(s Stored, key string) (value T, err error) {
	if i, found := s.find(string(t), key); found {
		err = t.decode(s[string(t)][i], &value)
	}
	return value, err
}

// Each passes the stored records to use, in the order of their keys.
func (t Table[T]) Each(s Stored, use func(T)) error {
	var value, zero T // one for all, or each would be garbage on the heap
	for _, r := range s[string(t)] {
		value = zero
		if err := t.decode(r, &value); err != nil {
			return err
		}
		use(value)
	}
	return nil
}

func (t Table[T]) decode(r record, value *T) error {
	if err := json.Unmarshal(r.value, value); err != nil {
		return fmt.Errorf("reading stored record %s/%s: %w", t, r.key, err)
	}
	return nil
}
