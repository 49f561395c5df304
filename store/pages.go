package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// bbolt trusts its file, and crashes on a damaged one from a goroutine where
// nothing can recover. So pages reads the same layout first, and trusts nothing.
type pages struct {
	file     io.ReaderAt
	pageSize uint64
	count    uint64
	seen     map[uint64]bool
	// gaps gathers the keys that damaged pages may have held.
	gaps []gap
}

// A gap is a range of keys. An empty until is no limit.
type gap struct{ from, until string }

func (g gap) has(key string) bool { return key >= g.from && (g.until == "" || key < g.until) }

// The layout of bbolt's pages.
const (
	pageHeaderSize   = 16 // id 8, flags 2, count 2, overflow 4
	elementSize      = 16 // leaf: flags 4, offset 4, key size 4, value size 4; branch: offset 4, key size 4, child 8
	bucketHeaderSize = 16 // root 8, sequence 8; with root 0, a leaf page follows
	branchFlag       = 1
	leafFlag         = 2
	bucketFlag       = 1
	boltMagic        = 0xED0CDAED
)

var native = binary.NativeEndian

// A header is one of the first two pages, which commits write in turn.
type header struct{ pageSize, root, pageCount, commit uint64 }

func readHeader(file io.ReaderAt, offset uint64) (header, bool) {
	var page [pageHeaderSize + 64]byte
	_, err := file.ReadAt(page[:], int64(offset))
	b, sum := page[pageHeaderSize:], fnv.New64a()
	sum.Write(b[:56])
	h := header{pageSize: uint64(native.Uint32(b[8:])), root: native.Uint64(b[16:]), pageCount: native.Uint64(b[40:]), commit: native.Uint64(b[48:])}
	return h, err == nil && native.Uint32(b) == boltMagic && native.Uint64(b[56:]) == sum.Sum64() && h.pageSize >= 1024
}

// openPages returns the newest header that can be read. The pages are usable
// even if there is an error, which says what is damaged.
func openPages(file io.ReaderAt, size int64) (*pages, header, error) {
	p := &pages{file: file, pageSize: uint64(os.Getpagesize()), seen: map[uint64]bool{}}
	newest, firstOK := readHeader(file, 0)
	if firstOK {
		p.pageSize = newest.pageSize
	} else {
		newest = header{}
	}
	second, secondOK := readHeader(file, p.pageSize)
	if secondOK && second.commit >= newest.commit {
		newest = second
	}
	p.count = uint64(size) / p.pageSize
	switch {
	case size == 0:
		return p, newest, errors.New("it is empty")
	case p.count < newest.pageCount:
		return p, newest, fmt.Errorf("it is cut off after %d of %d bytes", size, newest.pageCount*p.pageSize)
	case !firstOK || !secondOK:
		// bbolt would go on with the other one, and forget a commit.
		return p, newest, errHeader
	}
	p.count = newest.pageCount
	return p, newest, nil
}

var errHeader = errors.New("its header cannot be read")

// read returns a page with those that it overflows into.
func (p *pages) read(id uint64) ([]byte, bool) {
	page := make([]byte, p.pageSize)
	if id >= p.count {
		return nil, false
	}
	if _, err := p.file.ReadAt(page, int64(id*p.pageSize)); err != nil || native.Uint64(page) != id {
		return nil, false
	}
	overflow := uint64(native.Uint32(page[12:]))
	if id+overflow >= p.count {
		return nil, false
	}
	page = append(page, make([]byte, overflow*p.pageSize)...)
	_, err := p.file.ReadAt(page[p.pageSize:], int64((id+1)*p.pageSize))
	return page, err == nil
}

// An element is an entry of a page: a key with a value, a bucket or a child page.
type element struct {
	key    string
	value  []byte
	bucket bool
	child  uint64
}

// elements returns those that lie within the page, and whether all do.
func elements(page []byte) (list []element, branch, ok bool) {
	if len(page) < pageHeaderSize {
		return nil, false, false
	}
	flags, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	branch = flags == branchFlag
	if (!branch && flags != leafFlag) || (branch && count == 0) || pageHeaderSize+count*elementSize > len(page) {
		return nil, false, false
	}
	for i := range count {
		b := page[pageHeaderSize+i*elementSize:]
		field := func(n int) uint64 { return uint64(native.Uint32(b[4*n:])) }
		e, start, keySize, valueSize := element{bucket: field(0)&bucketFlag != 0}, field(1), field(2), field(3)
		if branch {
			e, start, keySize, valueSize = element{child: native.Uint64(b[8:])}, field(0), field(1), 0
		}
		if end := start + keySize; keySize > 0 && end+valueSize <= uint64(len(b)) {
			e.key, e.value = string(b[start:end]), b[end:end+valueSize]
			list = append(list, e)
		}
	}
	return list, branch, len(list) == count
}

// walkTree calls visit with each element of the leaves under a page. It goes
// on after damage, and returns the first.
func (p *pages) walkTree(id uint64, from, until string, visit func(element)) error {
	damage := func() error {
		p.gaps = append(p.gaps, gap{from, until})
		return fmt.Errorf("page %d cannot be read", id)
	}
	if p.seen[id] {
		return damage()
	}
	page, ok := p.read(id)
	for i := range uint64(len(page)) / p.pageSize {
		ok = ok && !p.seen[id+i]
		p.seen[id+i] = true
	}
	list, branch, whole := elements(page)
	var first error
	if !ok || !whole || !ordered(list, from, until) {
		first = damage()
	}
	for i, e := range list {
		if !branch {
			visit(e)
			continue
		}
		next := until
		if i+1 < len(list) {
			next = list[i+1].key
		}
		if err := p.walkTree(e.child, e.key, next, visit); first == nil {
			first = err
		}
	}
	return first
}

// ordered reports whether the keys ascend, starting with from and staying
// below until. Either may be empty.
func ordered(list []element, from, until string) bool {
	if from != "" && (len(list) == 0 || list[0].key != from) {
		return false
	}
	for i, e := range list {
		if (until != "" && e.key >= until) || (i > 0 && e.key <= list[i-1].key) {
			return false
		}
	}
	return true
}

// walkBucket is walkTree for the bucket that an element of the root describes.
func (p *pages) walkBucket(bucket element, visit func(element)) (tally, error) {
	damage := func() error {
		p.gaps = append(p.gaps, gap{})
		return fmt.Errorf("the table %q cannot be read", bucket.key)
	}
	if !bucket.bucket || len(bucket.value) < bucketHeaderSize {
		return 0, damage()
	}
	root, sequence := native.Uint64(bucket.value), tally(native.Uint64(bucket.value[8:]))
	if root != 0 {
		return sequence, p.walkTree(root, "", "", visit)
	}
	page := bucket.value[bucketHeaderSize:]
	list, branch, whole := elements(page)
	for _, e := range list {
		visit(e)
	}
	// bbolt frees a page that has an id.
	if branch || !whole || !ordered(list, "", "") || native.Uint64(page) != 0 {
		return sequence, damage()
	}
	return sequence, nil
}
