package daemon

import "runtime/debug"

// With more than manyJobs waiting, the heap may grow by leanGrowth percent between two
// collections. Go's default of 100 suits a small one, where it saves CPU time.
const manyJobs, leanGrowth = 20_000, 20

// A heapPolicy trades CPU time for memory while the queue is long.
type heapPolicy struct {
	lean  bool
	usual int
}

func (p *heapPolicy) follow(waiting int) {
	switch {
	case !p.lean && waiting > manyJobs:
		p.lean, p.usual = true, debug.SetGCPercent(leanGrowth)
	case p.lean && waiting < manyJobs/2:
		p.lean = false
		debug.SetGCPercent(p.usual)
	}
}
