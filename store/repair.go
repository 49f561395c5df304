package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"
)

// Remains are what can be read of a store.
type Remains struct {
	// Damage says what is wrong with the file, and is nil if nothing is.
	Damage error
	// Tables holds the records by table and key.
	Tables map[string]map[string][]byte
	// Doubtful lists, by table, the keys that were found only outside the file's
	// structure. Such a record was once written, but may have changed or been deleted since.
	Doubtful map[string][]string
	// Missing counts, by table, the records that are known to be gone.
	Missing map[string]int

	id string
}

// Repair reads what it can of the store in dir, which must not be open, and lets
// mend change the Tables. If the file is damaged or mend reports a change, it
// writes them to a new file. It returns the path at which it keeps the old one, if any.
func Repair(dir string, mend func(*Remains) (changed bool, err error)) (kept string, err error) {
	path := statePath(dir)
	if kept, err = repair(path, mend); err != nil {
		return "", fmt.Errorf("repairing %s: %w", path, err)
	}
	return kept, nil
}

func repair(path string, mend func(*Remains) (bool, error)) (kept string, err error) {
	r := &Remains{Tables: map[string]map[string][]byte{}, Doubtful: map[string][]string{}, Missing: map[string]int{}}
	old, err := lock(path, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r.Damage, err = errors.New("it does not exist"), nil
	case err == nil:
		defer old.Close()
		err = r.read(old)
	}
	if err != nil {
		return "", err
	}
	if changed, err := mend(r); err != nil || !changed && r.Damage == nil {
		return "", err
	}
	writes := map[address][]byte{}
	for table, records := range r.Tables {
		for key, value := range records {
			writes[address{table, key}] = value
		}
	}
	d, err := newDraft(path, cmp.Or(r.id, newID()), adding(sorted(writes)))
	if err != nil {
		return "", err
	}
	if old != nil {
		if kept, err = keep(path); err != nil {
			d.discard()
			return "", err
		}
	}
	if err := d.publish(old); err != nil {
		return "", err
	}
	return kept, d.close()
}

// keep gives a file a second name, which no other has.
func keep(path string) (string, error) {
	for at := time.Now(); ; at = at.Add(time.Second) {
		kept := path + at.Format(".old-20060102-150405")
		if err := os.Link(path, kept); !errors.Is(err, fs.ErrExist) {
			return kept, err
		}
	}
}

func (r *Remains) put(found record) {
	if r.Tables[found.table] == nil {
		r.Tables[found.table] = map[string][]byte{}
	}
	r.Tables[found.table][found.key] = found.value
}

func (r *Remains) read(file *os.File) error {
	in, err := inspect(file, r.put)
	if err != nil {
		return err
	}
	r.Damage, r.id = in.damage, in.id
	if in.damage == nil || in.version == version1 {
		return nil
	}
	copies, id := in.scan()
	r.id = cmp.Or(r.id, id)
	for at, c := range copies {
		t := cmp.Or(in.tables[at.table], &tableCheck{})
		_, have := r.Tables[at.table][at.key]
		inGap := !t.listed || t.got != t.want && slices.ContainsFunc(t.gaps, func(g gap) bool { return g.has(at.key) })
		// The header that is lost may be that of a later commit.
		later := errors.Is(in.damage, errHeader) && c.commit > in.header.commit
		if inGap && !have || later {
			r.put(record{at, c.value})
			r.Doubtful[at.table] = append(r.Doubtful[at.table], at.key)
		}
	}
	for name, t := range in.tables {
		whole := t.got
		for _, key := range r.Doubtful[name] {
			whole = whole.with(copies[address{name, key}].checksum)
		}
		if t.listed && whole == t.want {
			delete(r.Doubtful, name) // they are just those that were missing
		}
		// A tally that is damaged itself must not make up a number.
		if missing := t.want.count() - len(r.Tables[name]); missing > 0 && len(t.gaps) > 0 {
			r.Missing[name] = missing
		}
	}
	return nil
}

// A looseCopy is a record that lies on some page, in use or not.
type looseCopy struct {
	value    []byte
	commit   uint64
	checksum uint32
}

// scan returns the newest copy of each record on any page, and the store's id.
// A page does not say which table it is of, but a record's checksum does.
func (in *inspection) scan() (copies map[address]looseCopy, id string) {
	var loose []element
	tables := slices.Collect(maps.Keys(in.tables))
	for n := range in.pages.count {
		page, _ := in.pages.read(n)
		list, _, _ := elements(page)
		for _, e := range list {
			if !e.bucket || len(e.value) < bucketHeaderSize {
				loose = append(loose, e)
				continue
			}
			inline, _, _ := elements(e.value[bucketHeaderSize:])
			loose = append(loose, inline...)
			if i := slices.IndexFunc(inline, func(e element) bool { return e.key == idKey }); e.key == metaTable && i >= 0 {
				id = string(inline[i].value)
			} else if !slices.Contains(tables, e.key) {
				tables = append(tables, e.key)
			}
		}
	}
	copies = map[address]looseCopy{}
	for _, e := range loose {
		for _, table := range tables {
			at := address{table, e.key}
			if value, commit, ok := unseal(at, e.value); ok && commit > copies[at].commit {
				copies[at] = looseCopy{value, commit, storedChecksum(e.value)}
			}
		}
	}
	return copies, id
}
