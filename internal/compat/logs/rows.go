package logs

import (
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// The time between two rows of one sample is nearly always under usualRowGap,
// and with a slow driver under maxRowGap. nvidia-smi -l waits a second or more.
const (
	usualRowGap = 900 * time.Millisecond
	maxRowGap   = 5 * time.Second
)

// A row is what one line of nvidia-smi says of one GPU.
type row struct {
	time         time.Time
	gpu          sampler.GPU
	index        sampler.Reading
	reserved     sampler.Reading
	host, driver string
	bad          bool // it only keeps the place of a row that was skipped
}

// A rowReader reads a log that has a line for each GPU.
type rowReader interface {
	// read fills in the next row, and reports whether there is one.
	read(*row) bool
}

// A rowGrouper joins rows into samples. nvidia-smi writes a row for each GPU in
// turn, each with a time of its own.
type rowGrouper struct {
	*file
	rows    gpuNumberer
	started bool
	row     row // the next one, if more
	more    bool
	size    int // of the previous sample
}

func newRowGrouper(f *file, rows rowReader) *rowGrouper {
	return &rowGrouper{file: f, rows: gpuNumberer{file: f, source: rows, indices: map[string]int{}}}
}

func (g *rowGrouper) next() *sampler.Snapshot {
	if !g.started {
		if g.started, g.more = true, g.rows.read(&g.row); !g.more && g.badLines == 0 {
			g.note("has a header and no rows")
		}
	}
	if !g.more {
		return nil
	}
	_, reserved := g.row.reserved.Get()
	s := &sampler.Snapshot{
		Time: g.row.time, Host: g.row.host, Driver: sampler.Text(g.row.driver),
		GPUs: append(make([]sampler.GPU, 0, g.size), g.row.gpu), ReserveInUsed: !reserved,
	}
	for last := s.Time; ; last = g.row.time {
		if g.more = g.rows.read(&g.row); !g.more || g.row.host != s.Host || !g.join(s, g.row.time.Sub(last).Abs()) {
			g.size = len(s.GPUs)
			return s
		}
	}
}

// join adds the next row to s, if it belongs there. It came gap after the last.
func (g *rowGrouper) join(s *sampler.Snapshot, gap time.Duration) bool {
	index, previous := g.row.gpu.Index, s.GPUs[len(s.GPUs)-1].Index
	switch {
	case index == previous && gap == 0:
		g.duplicates++
		return true
	case gap >= maxRowGap, index < previous && gap >= usualRowGap:
		return false
	}
	for i := range s.GPUs {
		if s.GPUs[i].Index == index {
			return false
		}
	}
	s.GPUs = append(s.GPUs, g.row.gpu)
	return true
}
