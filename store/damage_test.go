package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func set(db *DB, table, key, value string) error {
	var c Change
	c.Set(table, key, []byte(value))
	return db.Commit(&c)
}

func contents(t *testing.T, db *DB) map[string]string {
	t.Helper()
	all := map[string]string{}
	must(t, db.Each(nil, func(table, key string, value []byte) { all[table+"/"+key] = string(value) }))
	return all
}

// sample returns a file with a tree of pages, a value of several pages, a table
// that fits in the root page and old copies of records, and what it holds.
func sample(t *testing.T) ([]byte, map[string]string) {
	t.Helper()
	db := open(t, t.TempDir())
	for _, state := range []string{"waiting", "running", "ended"} {
		var c Change
		for i := range 60 {
			c.Set("jobs", fmt.Sprintf("%03d", i), fmt.Appendf(nil, "%-100s", fmt.Sprint("job ", i, " ", state)))
		}
		must(t, db.Commit(&c))
	}
	must(t, set(db, "settings", "1", strings.Repeat("x", 9000)), set(db, "vitals", "only", "60"))
	want := contents(t, db)
	var used int64
	must(t, db.file.Load().bolt.View(func(tx *bbolt.Tx) error { used = tx.Size(); return nil }), db.Close())
	data, err := os.ReadFile(db.path)
	must(t, err)
	return data[:used], want
}

// wantRefusedOrWhole reports whether data was refused.
func wantRefusedOrWhole(t *testing.T, dir, what string, data []byte, want map[string]string) bool {
	t.Helper()
	path := filepath.Join(dir, "state.db")
	must(t, os.WriteFile(path, data, 0o600))
	db, err := Open(dir)
	if err == nil {
		defer db.Close()
		db.file.Load().bolt.NoSync = true
		if !maps.Equal(contents(t, db), want) {
			t.Fatalf("%s: it opened with other records", what)
		}
		must(t, set(db, "jobs", "030", "more"), set(db, "vitals", "only", "61"))
		return false
	}
	if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "`gpuwatch repair`") {
		t.Fatalf("%s: %v", what, err)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(after, data) {
		t.Fatalf("%s: the file changed", what)
	}
	return true
}

func TestAShortFileIsRefused(t *testing.T) {
	data, want := sample(t)
	for size := 0; size < len(data); size += 2048 {
		if !wantRefusedOrWhole(t, t.TempDir(), fmt.Sprint("cut at ", size), data[:size], want) {
			t.Errorf("a file of %d bytes opened", size)
		}
	}
}

func TestNoZeroedPageOrFlippedBitGoesUnnoticed(t *testing.T) {
	data, want := sample(t)
	dir, size := t.TempDir(), os.Getpagesize()
	for start := 0; start < len(data); start += size {
		zeroed := bytes.Clone(data)
		clear(zeroed[start : start+size])
		if !wantRefusedOrWhole(t, dir, fmt.Sprint("zeros at ", start), zeroed, want) {
			continue // a free page
		}
		// The structure is at the start of a page, and all of the root page is.
		dense := 64
		if page := data[start : start+size]; bytes.Contains(page, []byte(tablePrefix)) {
			dense = len(bytes.TrimRight(page, "\x00"))
		}
		for i := range size {
			if i < dense || i%211 == 0 {
				flipped := bytes.Clone(data)
				flipped[start+i] ^= 1 << ((i/8 + start/size) % 8)
				wantRefusedOrWhole(t, dir, fmt.Sprint("a bit at ", start+i), flipped, want)
			}
		}
	}
}

func TestWhatIsDroppedOrOutOfDateIsNoticed(t *testing.T) {
	for name, spoil := range map[string]func(*bbolt.Tx) error{
		"a record": func(tx *bbolt.Tx) error { return tx.Bucket([]byte("jobs")).Delete([]byte("1")) },
		"a table":  func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("jobs")) },
		"an old copy": func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte("jobs")).Put([]byte("1"), seal(record{address{"jobs", "1"}, []byte("waiting")}, 1))
		},
		"the version": func(tx *bbolt.Tx) error { return tx.Bucket([]byte(metaTable)).Put([]byte(versionKey), []byte("3")) },
	} {
		dir := t.TempDir()
		db := open(t, dir)
		must(t, set(db, "jobs", "1", "ended"), db.file.Load().bolt.Update(spoil), db.Close())
		if _, err := Open(dir); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestVersion1OpensWhole(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../test/e2e/testdata/v1/state")))
	old, err := bbolt.Open(filepath.Join(dir, "state.db"), 0, &bbolt.Options{ReadOnly: true})
	must(t, err)
	want := map[string]string{}
	must(t, old.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(table []byte, b *bbolt.Bucket) error {
			return b.ForEach(func(key, value []byte) error { want[string(table)+"/"+string(key)] = string(value); return nil })
		})
	}), old.Close())
	id := want["meta/id"]
	maps.DeleteFunc(want, func(key, _ string) bool { return strings.HasPrefix(key, "meta/") })
	for _, when := range []string{"converted", "opened again"} {
		db := open(t, dir)
		if got := contents(t, db); len(got) < 10 || !maps.Equal(got, want) || db.ID() != id {
			t.Errorf("%s: id %s, want %s; records %v, want %v", when, db.ID(), id, got, want)
		}
		must(t, db.Close())
	}
}

func TestADeletedStateIsWrittenAgain(t *testing.T) {
	for _, deleted := range []string{"state.db", "."} {
		dir := filepath.Join(t.TempDir(), "state")
		must(t, os.Mkdir(dir, 0o700))
		db := open(t, dir)
		must(t, set(db, "jobs", "1", "a"), os.RemoveAll(filepath.Join(dir, deleted)), set(db, "jobs", "2", "b"), db.Close())
		again := open(t, dir)
		if got := contents(t, again); !maps.Equal(got, map[string]string{"jobs/1": "a", "jobs/2": "b"}) || again.ID() != db.ID() {
			t.Errorf("after deleting %s: %v", deleted, got)
		}
	}
}

func TestAReplacedFileIsLeftAloneAndNothingIsCommitted(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	must(t, set(db, "jobs", "1", "a"), os.Remove(db.path))
	other := open(t, dir)
	if err := set(db, "jobs", "2", "b"); !errors.Is(err, errReplaced) || !isAt(other.file.Load().handle, db.path) {
		t.Errorf("got %v", err)
	}
	must(t, other.Close(), os.Remove(db.path), set(db, "jobs", "2", "b"), db.Close())
	if got := contents(t, open(t, dir)); len(got) != 2 {
		t.Errorf("with the other file out of the way: %v", got)
	}
}

func TestAFileOverwrittenInUseFailsCommitsWithoutACrash(t *testing.T) {
	for name, content := range map[string]func(backup []byte) []byte{
		"emptied":  func([]byte) []byte { return nil },
		"zeroed":   func(backup []byte) []byte { return make([]byte, 4*len(backup)) },
		"restored": func(backup []byte) []byte { return backup },
	} {
		db := open(t, t.TempDir())
		must(t, set(db, "jobs", "1", "a"), set(db, "jobs", "2", "b"))
		backup, err := os.ReadFile(db.path)
		must(t, err, set(db, "jobs", "3", "c"), os.WriteFile(db.path, content(backup), 0o600))
		_, _ = numbers.Get(db, "1")
		for range 2 {
			if err := set(db, "jobs", "4", "d"); !errors.Is(err, ErrDamaged) {
				t.Errorf("%s: %v", name, err)
			}
		}
		must(t, db.Close())
	}
}

func TestTheFileShrinksAfterPruning(t *testing.T) {
	for _, running := range []bool{true, false} {
		dir := t.TempDir()
		db := open(t, dir)
		var fill, prune Change
		for i := range 4000 {
			fill.Set("jobs", fmt.Sprint(i), make([]byte, 1000))
			prune.Set("jobs", fmt.Sprint(i+10), nil)
		}
		must(t, db.Commit(&fill))
		if !running {
			db.nextShrink = db.nextShrink.AddDate(9000, 0, 0)
		}
		must(t, db.Commit(&prune))
		for i := range 20 { // while it shrinks
			must(t, set(db, "later", fmt.Sprint(i), "x"))
			if got := len(contents(t, db)); got != 11+i {
				t.Fatalf("%d records, want %d", got, 11+i)
			}
		}
		must(t, db.Close())
		before, _ := os.Stat(db.path)
		records := len(contents(t, open(t, dir)))
		after, _ := os.Stat(db.path)
		if (before.Size() < 1<<20) != running || after.Size() >= 1<<20 || records != 30 {
			t.Errorf("running %v: %d bytes, then %d, with %d records", running, before.Size(), after.Size(), records)
		}
	}
}
