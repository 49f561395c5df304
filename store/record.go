package store

import (
	"encoding/binary"
	"hash/crc32"
)

// A record is a value and its place.
type record struct {
	address
	value []byte
}

type address struct{ table, key string }

func (a address) String() string { return a.table + "/" + a.key }

// On disk a value is followed by the number of the commit that wrote it, by
// which Repair tells copies apart, and by a checksum of both and of the address.
const (
	checksumSize = 4
	trailerSize  = 8 + checksumSize
)

func checksum(at address, data []byte) uint32 {
	castagnoli := crc32.MakeTable(crc32.Castagnoli) // only the first call makes it
	return crc32.Update(crc32.Checksum([]byte(at.table+"\x00"+at.key+"\x00"), castagnoli), castagnoli, data)
}

// seal returns a value as it is stored.
func seal(r record, commit uint64) []byte {
	stored := append(make([]byte, 0, len(r.value)+trailerSize), r.value...)
	stored = binary.BigEndian.AppendUint64(stored, commit)
	return binary.BigEndian.AppendUint32(stored, checksum(r.address, stored))
}

// unseal undoes seal. The value is a part of stored.
func unseal(at address, stored []byte) (value []byte, commit uint64, ok bool) {
	end := len(stored) - trailerSize
	if end < 0 || storedChecksum(stored) != checksum(at, stored[:len(stored)-checksumSize]) {
		return nil, 0, false
	}
	return stored[:end:end], binary.BigEndian.Uint64(stored[end:]), true
}

func storedChecksum(stored []byte) uint32 {
	if len(stored) < checksumSize {
		return 0
	}
	return binary.BigEndian.Uint32(stored[len(stored)-checksumSize:])
}

// A tally is the number of a table's records and the XOR of their checksums.
// It shows that a record is missing or out of date. It is kept as the bucket's
// sequence number, on a page that each commit writes anyway.
type tally uint64

func (t tally) with(sum uint32) tally    { return (t + 1<<32) ^ tally(sum) }
func (t tally) without(sum uint32) tally { return (t - 1<<32) ^ tally(sum) }
func (t tally) count() int               { return int(t >> 32) }
