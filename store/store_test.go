package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

const numbers = Table[float64]("numbers")

func open(t *testing.T, dir string) *DB {
	t.Helper()
	db, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestACommitIsThereAfterReopening(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	var c Change
	numbers.Put(&c, "b", 1)
	numbers.Put(&c, "b", 2)
	numbers.Put(&c, "a", 3)
	numbers.Put(&c, "c", 4)
	numbers.Delete(&c, "c")
	if err := errors.Join(db.Commit(&c), db.Close()); err != nil || !c.Empty() {
		t.Fatalf("commit: %v; emptied: %v", err, c.Empty())
	}
	again := open(t, dir)
	if got, err := numbers.All(again); err != nil || !slices.Equal(got, []float64{3, 2}) {
		t.Errorf("All = %v, %v", got, err)
	}
	if got, err := numbers.Get(again, "b"); err != nil || got != 2 {
		t.Errorf("Get = %v, %v", got, err)
	}
	if again.ID() != db.ID() || again.ID() == open(t, t.TempDir()).ID() {
		t.Error("a store's id must be lasting and its own")
	}
}

func TestAChangeCommitsWholeOrNotAtAll(t *testing.T) {
	db := open(t, t.TempDir())
	for name, spoil := range map[string]func(*Change){
		"a record that cannot be encoded": func(c *Change) { numbers.Put(c, "z", math.NaN()) },
		"the store's own table":           func(c *Change) { c.Set("meta", "id", nil) },
		"a key that bbolt refuses":        func(c *Change) { numbers.Put(c, strings.Repeat("z", 1<<16), 1) },
	} {
		var c Change
		numbers.Put(&c, "a", 1)
		spoil(&c)
		err := db.Commit(&c)
		if got, _ := numbers.All(db); err == nil || len(got) > 0 || c.Empty() {
			t.Errorf("%s: error %v, stored %v", name, err, got)
		}
	}
}

func TestNoSoundFileIsTakenForDamaged(t *testing.T) {
	dir, random, want := t.TempDir(), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for round := range 40 {
		db := open(t, dir)
		if !maps.Equal(contents(t, db), want) {
			t.Fatalf("round %d: other records", round)
		}
		db.file.Load().bolt.NoSync = true
		for range 10 {
			var c Change
			table, first, remove := fmt.Sprint("t", random.IntN(3)), random.IntN(2000), random.IntN(2) == 0
			for i := range random.IntN(1000) {
				key := fmt.Sprintf("%0100d", first+i)
				if remove {
					c.Set(table, key, nil)
					delete(want, table+"/"+key)
				} else {
					want[table+"/"+key] = strings.Repeat("x", random.IntN(1<<random.IntN(13)))
					c.Set(table, key, []byte(want[table+"/"+key]))
				}
			}
			must(t, db.Commit(&c))
		}
		must(t, db.Close())
	}
}

func TestASecondOpenIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	if _, err := Open(dir); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	err := db.file.Load().bolt.Update(func(tx *bbolt.Tx) error {
		return errors.Join(tx.DeleteBucket([]byte(metaTable)), writeMeta(tx, versionKey, "3"), writeMeta(tx, idKey, db.id))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	before, _ := os.ReadFile(filepath.Join(dir, "state.db"))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "format version 3") {
		t.Errorf("got %v", err)
	}
	if after, _ := os.ReadFile(filepath.Join(dir, "state.db")); !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
}
