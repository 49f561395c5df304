package history

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
)

const (
	// A batch ends at this many lines or bytes, whichever comes first.
	batchLines = 256
	batchBytes = 128 << 10
	// maxDecoders are enough to keep up with the reading and unpacking of a file.
	maxDecoders = 4
)

var errTooLong = errors.New("the line is over the limit of 1 MiB")

// scan yields the records and bad lines of in, and returns what cut it short.
// Decoding is most of the work, so it runs ahead on other cores.
func scan(in io.Reader, path string, q Query, yield func(Record, error) bool) error {
	lines := bufio.NewReaderSize(in, batchBytes)
	ahead := min(runtime.GOMAXPROCS(0), maxDecoders)
	var queue []*batch
	var spare []byte
	var end error
	for number := 0; end == nil || len(queue) > 0; queue = queue[1:] {
		for end == nil && len(queue) <= ahead {
			b := &batch{text: spare, done: make(chan struct{})}
			end, spare, queue = b.read(lines), nil, append(queue, b)
			go b.decode()
		}
		b := queue[0]
		<-b.done
		for _, l := range b.lines {
			switch number++; {
			case l.err == nil:
				if q.selects(l.record) && !yield(l.record, nil) {
					return nil
				}
			case !l.ended: // it is torn, or still being written
			case len(bytes.TrimSpace(b.text[l.from:l.to])) == 0:
			case !yield(Record{}, fmt.Errorf("%s:%d: %w", path, number, l.err)), errors.Is(l.err, ErrNewer):
				return nil
			}
		}
		spare = b.text[:0]
	}
	if errors.Is(end, io.EOF) {
		return nil
	}
	return end
}

// A batch is some lines of a file, which one goroutine decodes.
type batch struct {
	text  []byte
	lines []batchLine
	done  chan struct{} // closed once every line has its record or its error
}

type batchLine struct {
	from, to int  // in the batch's text
	ended    bool // by a newline
	record   Record
	err      error
}

// read fills the batch, and returns io.EOF or another error if no line follows.
func (b *batch) read(in *bufio.Reader) (end error) {
	for end == nil && len(b.lines) < batchLines && len(b.text) < batchBytes {
		from := len(b.text)
		if b.text, end = appendLine(b.text, in); end == nil || errors.Is(end, io.EOF) {
			b.lines = append(b.lines, batchLine{from: from, to: len(b.text), ended: end == nil})
		}
	}
	return end
}

func (b *batch) decode() {
	defer close(b.done)
	for i := range b.lines {
		if l := &b.lines[i]; l.to-l.from > maxLine {
			l.err = errTooLong
		} else {
			l.record, l.err = Unmarshal(b.text[l.from:l.to])
		}
	}
}

// appendLine appends the next line to text. Of one that is too long, it keeps
// just enough to show that.
func appendLine(text []byte, in *bufio.Reader) ([]byte, error) {
	for limit := len(text) + maxLine; ; {
		part, err := in.ReadSlice('\n')
		if len(text) <= limit {
			text = append(text, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return text, err
		}
	}
}
