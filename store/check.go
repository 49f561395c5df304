package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The table "meta" holds the version, the id and the name of each other table.
// Its values are bare, so that every release can read the version, and only
// its tally checks them.
const (
	metaTable   = "meta"
	versionKey  = "version"
	idKey       = "id"
	tablePrefix = "table/"

	version = "2"
	// version1 has no checksums and no tallies, and its values are all JSON.
	version1 = "1"
)

// Check returns why Open would refuse the contents of the store in dir, and changes
// nothing. It finds no fault with a store that is not there, or that is open.
func Check(dir string) error {
	path := statePath(dir)
	handle, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer handle.Close()
	found, err := inspect(handle, func(record) {})
	if err == nil && found.damage != nil {
		err = damaged(found.damage)
	}
	// A commit during the reading looks like damage. The lock comes last, so that it holds up no Open.
	if err == nil || errors.Is(unix.Flock(int(handle.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return nil
	}
	return fmt.Errorf("checking %s: %w", path, err)
}

// An inspection is what reading the whole of a file has shown.
type inspection struct {
	pages  *pages
	header header
	// version is empty if it cannot be read.
	version, id string
	// tables are those that the file should have, with what it has of them.
	tables map[string]*tableCheck
	// damage is the first thing found wrong.
	damage error
}

type tableCheck struct {
	// listed is unset if the table is gone, and its tally with it.
	listed    bool
	want, got tally
	gaps      []gap
}

// inspect checks a file, and calls use with each sound record. Damage is no
// error, but a newer version is.
func inspect(file *os.File, use func(record)) (*inspection, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	p, head, err := openPages(file, info.Size())
	in := &inspection{pages: p, header: head, tables: map[string]*tableCheck{}, damage: err}
	var buckets []element
	in.note(p.walkTree(head.root, "", "", func(e element) { buckets = append(buckets, e) }))
	isMeta := func(e element) bool { return e.key == metaTable }
	if i := slices.IndexFunc(buckets, isMeta); i < 0 {
		in.note(errors.New("it does not say which version it has"))
	} else if err := in.readMeta(buckets[i]); err != nil {
		return nil, err
	}
	for _, bucket := range slices.DeleteFunc(buckets, isMeta) {
		in.readTable(bucket, use)
	}
	for _, name := range slices.Sorted(maps.Keys(in.tables)) {
		if !in.tables[name].listed {
			in.note(fmt.Errorf("the table %q is missing", name))
		}
	}
	return in, nil
}

func (in *inspection) note(damage error) { in.damage = cmp.Or(in.damage, damage) }

func (in *inspection) readMeta(bucket element) error {
	var got tally // as it would be with today's version
	want, damage := in.pages.walkBucket(bucket, func(e element) {
		switch name, isTable := strings.CutPrefix(e.key, tablePrefix); {
		case e.bucket:
			return
		case isTable:
			in.tables[name] = &tableCheck{}
		case e.key == idKey:
			in.id = string(e.value)
		case e.key == versionKey:
			in.version, e.value = string(e.value), []byte(version)
		}
		got = got.with(checksum(address{metaTable, e.key}, e.value))
	})
	in.note(damage)
	switch {
	case in.version == version && got == want, in.version == version1 && want == 0 && in.id != "":
		return nil
	case in.damage == nil && got != want && isNewer(in.version):
		return fmt.Errorf("it has format version %s, and this gpuwatch reads up to version %s; upgrade gpuwatch", in.version, version)
	}
	in.note(errors.New("its version, id or list of tables has changed"))
	in.version = ""
	return nil
}

func (in *inspection) readTable(bucket element, use func(record)) {
	t := &tableCheck{listed: true}
	if in.version != version1 && in.tables[bucket.key] == nil {
		in.note(fmt.Errorf("the table %q is not in its list of tables", bucket.key))
	}
	in.tables[bucket.key] = t
	in.pages.gaps = nil
	var damage error
	t.want, damage = in.pages.walkBucket(bucket, func(e element) {
		at := address{bucket.key, e.key}
		value, _, ok := unseal(at, e.value)
		if !ok && in.version != version {
			value, ok = e.value, json.Valid(e.value)
		}
		if !ok || e.bucket {
			in.note(changed(at))
			t.gaps = append(t.gaps, gap{e.key, e.key + "\x00"})
			return
		}
		t.got = t.got.with(storedChecksum(e.value))
		use(record{at, value})
	})
	in.note(damage)
	t.gaps = append(t.gaps, in.pages.gaps...)
	if in.version != version1 && t.got != t.want {
		in.note(fmt.Errorf("records of the table %q are missing or out of date", bucket.key))
	}
}

func changed(at address) error {
	return fmt.Errorf("the record %q has changed since it was written", at)
}

func isNewer(found string) bool {
	n, err := strconv.Atoi(found)
	ours, _ := strconv.Atoi(version)
	return err == nil && n > ours
}
