package logs

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// maxBadLines are listed for a file. The others are counted.
const maxBadLines = 20

// A file is one log, and what was noticed while reading it.
type file struct {
	path string
	set  *Set
	host string // for samples that name none

	first *sampler.Snapshot // nil if there is none
	head  *sampler.Snapshot // the next to be yielded; nil at the end
	err   error             // ends the reading of all files

	os       *os.File
	regular  bool // it can be read again, unlike a pipe
	size     int64
	modified time.Time
	lines    *lineReader
	clock    clock
	samples  sampleReader

	notes         []string
	badLines      int
	duplicates    int // samples for a time that was covered already
	unmatchedRows int // rows that could not be given a GPU
}

// peek finds the first sample. It leaves only a pipe open, since there may be
// thousands of files.
func (f *file) peek() error {
	f.resume()
	f.first = f.head
	f.set.total += f.size
	if f.regular {
		f.close()
	}
	return f.err
}

func (f *file) start() time.Time {
	if f.first == nil {
		return time.Time{}
	}
	return f.first.Time
}

// resume opens the file at its first sample, unless it is open.
func (f *file) resume() {
	if f.os != nil {
		return
	}
	f.notes, f.head, f.badLines, f.duplicates, f.unmatchedRows = nil, nil, 0, 0, 0
	if f.err = f.open(); f.err == nil {
		f.advance()
	}
	if f.head != nil && f.head.Spacing <= 0 {
		f.note("has a single sample, which covers no time")
	}
}

func (f *file) open() (err error) {
	if f.os, err = os.Open(f.path); err != nil {
		return err
	}
	info, err := f.os.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a folder; name the files in it, as in %[1]s/*", text.Line(f.path))
	}
	if f.regular = info.Mode().IsRegular(); f.regular {
		f.size = info.Size()
	}
	f.modified = info.ModTime()
	f.clock = clock{zone: f.set.options.Zone, order: f.set.options.Dates, findOrder: f.findDateOrder}
	if f.lines, err = newLineReader(f); err == nil {
		f.samples, err = f.newReader()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", text.Line(f.path), err)
	}
	f.samples = &spacingReader{source: f.samples, hosts: map[string]*hostPace{}}
	return nil
}

// Read counts the bytes as they are on disk, for the progress.
func (f *file) Read(p []byte) (int, error) {
	n, err := f.os.Read(p)
	f.set.done += int64(n)
	if report := f.set.options.Progress; report != nil && f.first != nil {
		report(f.set.done, f.set.total, f.path)
	}
	return n, err
}

func (f *file) advance() { f.head = f.samples.next() }

func (f *file) close() {
	if f.os != nil {
		f.os.Close()
		f.os, f.lines, f.samples = nil, nil, nil
	}
}

// nextLine returns the next line that holds something, until the next call.
func (f *file) nextLine() ([]byte, bool) {
	for f.err == nil && f.lines.next() {
		if !f.lines.tooLong {
			return f.lines.text, true
		}
		f.skipLine(f.lines.number, errTooLong)
	}
	if err := f.lines.takeError(); err != nil {
		f.note("cannot be read beyond line %d: %v", f.lines.scanned.number, err)
	}
	return nil, false
}

func (f *file) skipLine(line int, why error) {
	if f.badLines++; f.badLines <= maxBadLines {
		f.notes = append(f.notes, text.Line(fmt.Sprintf("%s:%d: %v", f.path, line, why)))
	}
}

// note says something about the file, once.
func (f *file) note(format string, args ...any) {
	const maxNotes = 100
	note := text.Line(f.path + ": " + fmt.Sprintf(format, args...))
	if len(f.notes) < maxNotes && !slices.Contains(f.notes, note) {
		f.notes = append(f.notes, note)
	}
}

// findDateOrder looks through the whole file for the order of day and month.
// Where nothing shows it, it says so and goes by the likelier one.
func (f *file) findDateOrder(date string, likely DateOrder) DateOrder {
	if f.regular {
		if order := dateOrderIn(f.path); order != "" {
			return order
		}
	}
	other := DayFirst
	if likely == DayFirst {
		other = MonthFirst
	}
	f.note("day and month are unclear in %q on line %d; read as %s (if that is wrong, add --dates %s)", date, f.lines.number, likely, other)
	return likely
}

// quote shortens and quotes a value for a message.
func quote(value []byte) string {
	const longest = 40
	if len(value) > longest {
		return fmt.Sprintf("%q…", value[:longest])
	}
	return fmt.Sprintf("%q", value)
}
