package logs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// printedText is what the readers of output for a terminal share. That has the
// time on a line of its own, and any other text between two samples.
type printedText struct {
	*file
	timeText []byte // the latest time that no sample has used
}

// keepTime remembers the time in a line such as those of the date command, also
// with a label or in a frame, and reports whether there is one.
func (p *printedText) keepTime(line []byte) bool {
	const maxLength = 100
	if label, rest, ok := bytes.Cut(line, []byte(":")); ok && len(label) > 0 && !isDigit(label[len(label)-1]) {
		line = rest
	}
	if line = bytes.Trim(line, " \t=-#*[]<>"); len(line) > maxLength || !isTime(line) {
		return false
	}
	p.timeText = append(p.timeText[:0], line...)
	return true
}

var errNoTime = errors.New("no line above this one gives the time; run date before each sample")

// takeTime returns the time of a sample that begins at the current line.
func (p *printedText) takeTime() (time.Time, error) {
	if len(p.timeText) == 0 {
		return time.Time{}, errNoTime
	}
	defer func() { p.timeText = p.timeText[:0] }()
	return p.clock.read(p.timeText)
}

// textFields reads the numbers of a line. It keeps the first error.
type textFields struct{ err error }

func (f *textFields) reading(name string, q quantity, s string) sampler.Reading {
	r, err := q.read([]byte(strings.TrimSpace(s)))
	if err != nil {
		f.err = cmp.Or(f.err, fmt.Errorf("%s: %w", name, err))
	}
	return r
}

// cutWord splits off the first word, and the spaces around it.
func cutWord(s string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimSpace(s), " ")
	return word, strings.TrimSpace(rest)
}

// cutLastWord splits off the last word, and the spaces around it.
func cutLastWord(s string) (rest, word string) {
	s = strings.TrimSpace(s)
	i := strings.LastIndexByte(s, ' ') + 1
	return strings.TrimSpace(s[:i]), s[i:]
}
