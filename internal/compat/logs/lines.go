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

// lines splits text at LF, CRLF and CR, in bounded memory.
type lines struct {
	scanner *bufio.Scanner
	number  int  // of the latest line
	ended   bool // the latest line has a line end
	again   bool // the latest line is to be returned once more
	tooLong bool // the line being split is over the limit
	told    bool // the error that ended the reading has been taken
}

// newLines undoes gzip and UTF-16.
func newLines(r io.Reader) (*lines, error) {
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
	l := &lines{scanner: bufio.NewScanner(text.Decode(in))}
	l.scanner.Buffer(make([]byte, 64<<10), 2*maxLine)
	l.scanner.Split(l.split)
	return l, nil
}

func (l *lines) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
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
	l.tooLong = l.tooLong || end > maxLine
	switch l.ended = end < len(data); {
	case end+width <= len(data), atEOF && (len(data) > 0 || l.tooLong):
		return min(end+width, len(data)), data[:end], nil
	case l.tooLong:
		return max(end-1, 0), nil, nil // keep a byte, so that a line is left to refuse
	}
	return 0, nil, nil
}

// next returns a line, errTooLong in place of one, or io.EOF.
func (l *lines) next() ([]byte, error) {
	if !l.again {
		if !l.scanner.Scan() {
			return nil, io.EOF
		}
		l.number++
	}
	l.again = false
	if l.tooLong {
		l.tooLong = false
		return nil, errTooLong
	}
	// Files that were joined have their marks in the middle, and a crash leaves zeros.
	line := bytes.TrimPrefix(l.scanner.Bytes(), []byte(byteOrderMark))
	for len(line) > 0 && line[0] == 0 {
		line = line[1:]
	}
	return line, nil
}

func (l *lines) unread() { l.again = true }

// takeDamage returns, once, the error that cut the reading short.
func (l *lines) takeDamage() error {
	if l.told {
		return nil
	}
	l.told = true
	return l.scanner.Err()
}
