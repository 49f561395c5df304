package logs

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

const (
	// maxUnnamedGPUs is the most that are told apart by the places of their rows.
	maxUnnamedGPUs = 32
	// blockRows are looked at together to count the GPUs.
	blockRows = 512
)

// A gpuNumberer gives every row the index of its GPU. Where a row has no index,
// UUID or bus id, that is its place in its sample: the rows of several GPUs come
// in groups of one size, with pauses between them.
type gpuNumberer struct {
	*file
	source  rowReader
	indices map[string]int // by UUID or bus id

	block       []row
	next, ready int           // block[next:ready] is numbered, and not yet returned
	pause       time.Duration // that parted the groups of the last block, or zero
	gpus        int           // in the latest whole sample
}

func (n *gpuNumberer) read(r *row) bool {
	for {
		switch {
		case n.next < n.ready:
			*r = n.block[n.next]
			n.next++
		case n.ready < len(n.block):
			n.numberBlock()
			continue
		case !n.readSource(r):
			return false
		case !r.numbered():
			n.block = append(n.block, *r)
			continue
		}
		if index, _ := r.index.Get(); !r.bad {
			r.gpu.Index = int(index)
			return true
		}
	}
}

func (r *row) numbered() bool {
	_, ok := r.index.Get()
	return ok
}

// readSource numbers the GPUs that have an id in the order in which they appear.
func (n *gpuNumberer) readSource(r *row) bool {
	if !n.source.read(r) {
		return false
	}
	if id := cmp.Or(r.gpu.BusID, r.gpu.UUID); !r.numbered() && id != "" {
		index, seen := n.indices[id]
		if !seen && len(n.indices) < maxGPUs {
			index = len(n.indices)
			n.indices[id] = index
		}
		r.index = sampler.Known(float64(index))
	}
	return true
}

// numberBlock reads a block of rows, and numbers all but those at its end whose
// sample may go on in the next.
func (n *gpuNumberer) numberBlock() {
	n.block, n.next = slices.Delete(n.block, 0, n.ready), 0
	for len(n.block) < blockRows {
		if n.block = append(n.block, row{}); !n.readSource(&n.block[len(n.block)-1]) {
			n.block = n.block[:len(n.block)-1]
			break
		}
	}
	rows, atEnd := n.block, len(n.block) < blockRows
	if n.ready = len(rows); !slices.ContainsFunc(rows, func(r row) bool { return !r.bad && !r.numbered() }) {
		return
	}
	groups := n.findSamples(rows, atEnd)
	done := 0 // the rows before this one are numbered
	for _, g := range groups {
		if g.whole {
			n.numberIrregular(rows[done:g.start])
			n.setGPUs(g.size)
			n.number(rows[g.start:][:g.size])
			done = g.start + g.size
		}
	}
	switch rest := rows[done:]; {
	case atEnd && done >= groups[len(groups)-1].start: // the last sample may be cut short
		n.number(rest)
	case atEnd:
		n.numberIrregular(rest)
	case len(rest) < blockRows/2:
		n.ready = done
	default:
		n.ready -= len(rest) % n.gpus
		n.number(rows[done:n.ready])
	}
}

// findSamples splits rows at their pauses, and marks the groups that are one
// whole sample. It sets n.gpus to the size of the first.
func (n *gpuNumberer) findSamples(rows []row, atEnd bool) []rowGroup {
	given := n.set.options.GPUs
	if pause := findPause(rows, usualRowGap); pause > 0 || !atEnd { // the last rows may be too few to show it
		n.pause = pause
	}
	groups := []rowGroup{{size: len(rows)}}
	if n.pause > 0 {
		groups = splitAtPauses(rows, n.pause)
	}
	for i := range groups {
		g := &groups[i]
		g.whole = g.whole && given == 0 || g.size == cmp.Or(given, n.gpus)
	}
	if !atEnd {
		groups[len(groups)-1].whole = false
	}
	switch first := slices.IndexFunc(groups, func(g rowGroup) bool { return g.whole }); {
	case given > 0:
		n.gpus = given
	case n.pause == 0:
		if n.setGPUs(1); mayBeSeveralGPUs(rows) {
			n.noteGPUs()
		}
	case first >= 0:
		n.setGPUs(groups[first].size)
	}
	return groups
}

func (n *gpuNumberer) setGPUs(gpus int) {
	before := max(n.gpus, 1)
	if n.gpus = gpus; gpus != before {
		n.noteGPUs()
	}
}

func (n *gpuNumberer) noteGPUs() {
	n.note("the rows do not name their GPU; going by their times, they were read as %s (if that is wrong, add --log-gpus N)", text.Count(n.gpus, "GPU"))
}

// number takes rows for those of the GPUs in turn.
func (n *gpuNumberer) number(rows []row) {
	for i := range rows {
		if !rows[i].numbered() {
			rows[i].index = sampler.Known(float64(i % n.gpus))
		}
	}
}

// numberIrregular skips rows that do not add up to whole samples. One of them
// is missing, and its neighbours' readings would go to the wrong GPUs.
func (n *gpuNumberer) numberIrregular(rows []row) {
	if len(rows)%n.gpus == 0 {
		n.number(rows)
	}
	for i := range rows {
		if r := &rows[i]; !r.numbered() && !r.bad {
			r.bad = true
			n.unmatchedRows++
		}
	}
}

// A rowGroup is the rows between two pauses.
type rowGroup struct {
	start, size int
	whole       bool // it is as large as its host's group before or after it
}

func splitAtPauses(rows []row, pause time.Duration) (groups []rowGroup) {
	for i := range rows {
		if i == 0 || rows[i].host != rows[i-1].host || gapBefore(rows, i) >= pause {
			groups = append(groups, rowGroup{start: i})
		}
		groups[len(groups)-1].size++
	}
	previous := map[string]*rowGroup{}
	for i := range groups {
		g, host := &groups[i], rows[groups[i].start].host
		if p := previous[host]; p != nil && p.size == g.size && g.size <= maxUnnamedGPUs {
			p.whole, g.whole = true, true
		}
		previous[host] = g
	}
	return groups
}

func gapBefore(rows []row, i int) time.Duration { return rows[i].time.Sub(rows[i-1].time).Abs() }

func sortedGaps(rows []row) []time.Duration {
	gaps := make([]time.Duration, len(rows)-1)
	for i := range gaps {
		gaps[i] = gapBefore(rows, i+1)
	}
	slices.Sort(gaps)
	return gaps
}

// findPause returns the length of a pause that parts most rows into whole samples
// of several GPUs, with gaps under limit inside them. It is zero if there is none.
func findPause(rows []row, limit time.Duration) time.Duration {
	gaps := sortedGaps(rows)
	for i := len(gaps) - 1; i > 0; i-- {
		short, long := gaps[i-1], gaps[i]
		if short >= limit || (long-time.Millisecond)/2 < short {
			continue
		}
		pause, inWhole, several := min(short+(long-short)/2, limit), 0, false
		for _, g := range splitAtPauses(rows, pause) {
			if g.whole {
				inWhole, several = inWhole+g.size, several || g.size > 1
			}
		}
		if several && 3*inWhole >= 2*len(rows) {
			return pause
		}
	}
	return 0
}

// mayBeSeveralGPUs holds for rows that are close together, and for those that a
// slow driver may have written.
func mayBeSeveralGPUs(rows []row) bool {
	gaps := sortedGaps(rows)
	return len(gaps) > 0 && gaps[len(gaps)/10] < usualRowGap || findPause(rows, maxRowGap) > 0
}
