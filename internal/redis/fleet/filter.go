package fleet

import (
	"crypto/rand"
	"slices"
	"sync"
)

const (
	// windowSize is by how many of its sender's later calls a call may be overtaken.
	windowSize = 1024
	// maxCallers is how many runs of other watchers a call filter remembers.
	maxCallers = 8192
)

// A callFilter accepts each call once. Calls carry its random id, so it only has
// to remember those made since it got that id.
type callFilter struct {
	mu        sync.Mutex
	currentID string
	seen      map[string][]uint64 // the highest numbers, in order, by the caller's epoch
}

type filterResult int

const (
	accepted filterResult = iota
	repeated
	wrongFilterID
)

func (f *callFilter) reset() { f.currentID, f.seen = rand.Text(), map[string][]uint64{} }

func (f *callFilter) id() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.currentID
}

func (f *callFilter) check(call message) filterResult {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.seen) > maxCallers {
		f.reset()
	}
	if call.FilterID != f.currentID {
		return wrongFilterID
	}
	seen := f.seen[call.Epoch]
	i, found := slices.BinarySearch(seen, call.Number)
	if found || i == 0 && len(seen) == windowSize {
		return repeated
	}
	seen = slices.Insert(seen, i, call.Number)
	f.seen[call.Epoch] = seen[max(0, len(seen)-windowSize):]
	return accepted
}
