package fleet

import (
	"crypto/rand"
	"slices"
	"sync"
)

const (
	// windowSize is by how many of its sender's later calls a call may be overtaken.
	windowSize = 1024
	// maxCallers is how many runs of other watchers a gate remembers.
	maxCallers = 8192
)

// A gate lets each call in once. Calls bear its random name, so it only has to
// remember those made since it got that name.
type gate struct {
	mu      sync.Mutex
	current string
	seen    map[string][]uint64 // the highest numbers, in order, by the caller's epoch
}

type admission int

const (
	admitted admission = iota
	repeated
	misaddressed
)

func (g *gate) renew() { g.current, g.seen = rand.Text(), map[string][]uint64{} }

func (g *gate) name() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

func (g *gate) admit(call letter) admission {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.seen) > maxCallers {
		g.renew()
	}
	if call.Gate != g.current {
		return misaddressed
	}
	seen := g.seen[call.Epoch]
	i, found := slices.BinarySearch(seen, call.Number)
	if found || i == 0 && len(seen) == windowSize {
		return repeated
	}
	seen = slices.Insert(seen, i, call.Number)
	g.seen[call.Epoch] = seen[max(0, len(seen)-windowSize):]
	return admitted
}
