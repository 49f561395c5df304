package logs

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// maxLine is the longest line, or JSON object of several lines, in bytes.
const maxLine = 1 << 20

var errTooLong = errors.New("over the limit of 1 MiB for a line or a JSON object")

const byteOrderMark = "\uFEFF"

// A line is one line of a file, without its end and without colour codes.
type line struct {
	text    []byte
	number  int
	ended   bool // it has a line end, so it is not cut short
	tooLong bool // it is over the limit, and has no text
}

// A lineReader splits text at LF, CRLF and CR, in bounded memory.
type lineReader struct {
	line           // the latest one
	peeked  []line // to be returned first
	scanner *bufio.Scanner
	scanned line // the one that the scanner is at
	failed  bool // takeError has returned the error
}

// newLineReader undoes gzip and UTF-16.
func newLineReader(r io.Reader) (*lineReader, error) {
	in := bufio.NewReader(r)
	if magic, _ := in.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReader(unzipped)
	}
	if magic, _ := in.Peek(4); string(magic) == "PK\x03\x04" {
		return nil, errors.New("a zip archive or a workbook; unpack it, or save it as CSV")
	}
	l := &lineReader{scanner: bufio.NewScanner(text.Decode(in))}
	l.scanner.Buffer(make([]byte, 64<<10), 2*maxLine)
	l.scanner.Split(l.split)
	return l, nil
}

func (l *lineReader) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexByte(data, '\n')
	if end < 0 {
		end = len(data)
	}
	width := 1
	if cr := bytes.IndexByte(data[:end], '\r'); cr >= 0 {
		if end = cr; cr+1 == len(data) || data[cr+1] == '\n' {
			width = 2
		}
	}
	l.scanned.tooLong = l.scanned.tooLong || end > maxLine
	switch l.scanned.ended = end < len(data); {
	case end+width <= len(data), atEOF && (len(data) > 0 || l.scanned.tooLong):
		return min(end+width, len(data)), data[:end], nil
	case l.scanned.tooLong:
		return max(end-1, 0), nil, nil // keep a byte, so that a line is left to refuse
	}
	return 0, nil, nil
}

// scan returns the next line of the input that is not blank.
func (l *lineReader) scan() (line, bool) {
	for l.scanner.Scan() {
		l.scanned.number++
		next := l.scanned
		if l.scanned.tooLong = false; next.tooLong {
			return next, true
		}
		// Files that were joined have their marks in the middle, and a crash leaves zeros.
		next.text = bytes.TrimLeft(bytes.TrimPrefix(l.scanner.Bytes(), []byte(byteOrderMark)), "\x00")
		if next.text = stripEscapes(next.text); !isBlank(next.text) {
			return next, true
		}
	}
	return line{}, false
}

// next moves to the next line, whose text lasts until the call after.
func (l *lineReader) next() bool {
	if len(l.peeked) > 0 {
		l.line, l.peeked = l.peeked[0], l.peeked[1:]
		return true
	}
	next, ok := l.scan()
	if ok {
		l.line = next
	}
	return ok
}

// peek returns the first lines, which next will return too. A second call may ask for more.
func (l *lineReader) peek(maxLines, maxBytes int) []line {
	for size := 0; len(l.peeked) < maxLines && size < maxBytes; {
		next, ok := l.scan()
		if !ok {
			break
		}
		next.text = bytes.Clone(next.text)
		l.peeked, size = append(l.peeked, next), size+len(next.text)
	}
	return l.peeked
}

// discard drops the first n of the lines that peek returned.
func (l *lineReader) discard(n int) { l.peeked = l.peeked[n:] }

// takeError returns, once, the error that cut the reading short.
func (l *lineReader) takeError() error {
	if l.failed {
		return nil
	}
	l.failed = true
	return l.scanner.Err()
}

// isBlank also holds for a spreadsheet's empty row.
func isBlank(line []byte) bool {
	for _, c := range line {
		if c > ' ' && c != ',' && c != ';' && c != '"' {
			return false
		}
	}
	return true
}

// stripEscapes removes a terminal's control sequences, in place.
func stripEscapes(s []byte) []byte {
	const escape, shiftIn = 0x1b, 0x0f // screen and tmux end a colour with both
	first := bytes.IndexByte(s, escape)
	if first < 0 {
		return s
	}
	plain := s[:first]
	for i := first; i < len(s); i++ {
		switch s[i] {
		case shiftIn:
		case escape:
			final := byte('0') // the lowest byte that ends the sequence
			if i++; i < len(s) && s[i] == '[' {
				i, final = i+1, '@'
			}
			for i < len(s) && s[i] < final {
				i++
			}
		default:
			plain = append(plain, s[i])
		}
	}
	return plain
}
