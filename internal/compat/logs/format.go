package logs

import (
	"cmp"
	"errors"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A sampleReader turns a file's lines into samples.
type sampleReader interface {
	// next returns nil at the end, and ever after.
	next() *sampler.Snapshot
}

// A format looks for its kind of log in the first lines of a file. It returns
// the zero match if there is none, and an error for a log that cannot be used.
type format func(f *file, head []line) (match, error)

var (
	printedFormats = []format{findSMITable, findGpustatText}
	formats        = append([]format{findJSON, findDmon, findCSV}, printedFormats...)
)

// The format is told from the head of a file. A loop may print far more than
// that between two samples, so its output is also looked for further on.
const (
	headLines, headBytes         = 300, 256 << 10
	longHeadLines, longHeadBytes = 20_000, 2 << 20
)

// A match is a log that a format found.
type match struct {
	reader sampleReader
	start  int // the lines above this one are other text
	rank   rank
}

// A rank decides between the formats that match one file.
type rank int

const (
	// unlikely is text that only looks like the format.
	unlikely rank = iota - 2
	// printedOnce is low: a script may print one table before it starts its log.
	printedOnce
	ordinary
	// printedRepeatedly is highest: any text may stand between the tables of a loop.
	printedRepeatedly
)

// printedMatch is the match of output for a terminal that was found so many times.
func printedMatch(reader sampleReader, times int) match {
	switch times {
	case 0:
		return match{}
	case 1:
		return match{reader: reader, rank: printedOnce}
	}
	return match{reader: reader, rank: printedRepeatedly}
}

var errNoLog = errors.New("not a log of gpuwatch, gpustat, gpu-status or nvidia-smi")

// newReader tells the format from the file's first lines.
func (f *file) newReader() (sampleReader, error) {
	head := f.lines.peek(headLines, headBytes)
	if len(head) == 0 {
		if f.nextLine(); len(f.notes) == 0 {
			f.note("is empty")
		}
		return &jsonReader{file: f}, nil
	}
	best, problem := f.bestMatch(formats, head)
	if best.reader == nil || best.rank < ordinary {
		if m, _ := f.bestMatch(printedFormats, f.lines.peek(longHeadLines, longHeadBytes)); m.rank == printedRepeatedly {
			best = m
		}
	}
	if best.reader == nil || best.rank == printedOnce && problem != nil {
		return nil, cmp.Or(problem, errNoLog)
	}
	if best.start > 0 {
		f.note("skipped %s of other text above line %d", text.Count(best.start, "line"), head[best.start].number)
	}
	f.lines.discard(best.start)
	return best.reader, nil
}

// bestMatch also returns the first error that a format gave.
func (f *file) bestMatch(formats []format, head []line) (best match, problem error) {
	for _, find := range formats {
		m, err := find(f, head)
		problem = cmp.Or(problem, err)
		if m.reader != nil && (best.reader == nil || m.rank > best.rank || m.rank == best.rank && m.start < best.start) {
			best = m
		}
	}
	return best, problem
}
