package store

import (
	"strconv"
	"strings"
	"testing"
)

// With TMPDIR=/dev/shm this shows what a commit costs beside its syncs.
func BenchmarkCommit(b *testing.B) {
	db, err := Open(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	value := strings.Repeat("x", 300)
	for i := 0; b.Loop(); i++ {
		var c Change
		Table[string]("jobs").Put(&c, strconv.Itoa(i%1000), value)
		Table[string]("leases").Put(&c, strconv.Itoa(i%8), value)
		if err := db.Commit(&c); err != nil {
			b.Fatal(err)
		}
	}
}
