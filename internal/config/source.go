package config

import (
	"bytes"
	"io"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A source is the file as its author sees it in an editor. YAML's nodes have
// lost some of that: tags, comments, and where each character stood.
type source struct {
	runes []rune
	// starts holds the offset of each line.
	starts []int
}

// toUTF8 undoes what editors add: UTF-16, a byte order mark, other line ends,
// and indentation left on empty lines.
func toUTF8(data []byte) string {
	data, _ = io.ReadAll(text.Decode(bytes.NewReader(data))) // what is malformed is replaced, so it never fails
	s := strings.TrimLeft(string(data), "\uFEFF")
	s = strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n")
	var b strings.Builder
	for line := range strings.Lines(s) {
		if strings.TrimSpace(line) == "" {
			line = "\n"
		}
		b.WriteString(line)
	}
	return b.String()
}

func newSource(s string) *source {
	src := &source{runes: []rune(s), starts: []int{0}}
	for i, r := range src.runes {
		if isLineBreak(r) {
			src.starts = append(src.starts, i+1)
		}
	}
	return src
}

// isLineBreak counts lines as the YAML parser does.
func isLineBreak(r rune) bool { return r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' }

func placeOf(n *yaml.Node) place { return place{max(n.Line, 1), max(n.Column, 1)} }

func (s *source) offset(p place) int {
	return min(s.starts[min(p.line, len(s.starts))-1]+p.column-1, len(s.runes))
}

func (s *source) place(offset int) place {
	line := sort.SearchInts(s.starts, offset+1)
	return place{line, offset - s.starts[line-1] + 1}
}

// from returns the rest of the line at offset, as far as a hint may need it.
func (s *source) from(offset int) string {
	const enough = 200
	end := s.skip(offset, func(r rune) bool { return !isLineBreak(r) }, enough)
	return string(s.runes[offset:end])
}

// skip returns the offset after at most limit characters that match.
func (s *source) skip(offset int, match func(rune) bool, limit int) int {
	for end := min(offset+limit, len(s.runes)); offset < end && match(s.runes[offset]); {
		offset++
	}
	return offset
}

// at returns the character at offset, and 0 past the end.
func (s *source) at(offset int) rune {
	if offset >= len(s.runes) {
		return 0
	}
	return s.runes[offset]
}

func isBlank(r rune) bool { return r == ' ' || r == '\t' }

// start returns the offset of a node's first character after its anchor.
func (s *source) start(n *yaml.Node) int {
	offset := s.offset(placeOf(n))
	if n.Anchor != "" && s.at(offset) == '&' {
		offset = s.skip(min(offset+1+len(n.Anchor), len(s.runes)), isBlank, len(s.runes))
	}
	return offset
}

// locate finds where the byte at index of a scalar's value stands in the file.
// Quotes, escapes and folding only add characters and change spaces, so it
// follows the value's other characters through the source.
func (s *source) locate(n *yaml.Node, index int) (offset int) {
	start := s.start(n)
	offset = start
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		offset++
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		offset = s.skip(offset, func(r rune) bool { return !isLineBreak(r) }, len(s.runes))
	}
	for i, r := range n.Value {
		if unicode.IsSpace(r) {
			continue
		}
		const maxEscapeLength = 16
		for added := 0; s.at(offset) != r; offset++ {
			if !unicode.IsSpace(s.at(offset)) {
				added++
			}
			if added > maxEscapeLength {
				return start // r was written as a number, such as \u00e9
			}
		}
		if i >= index {
			break
		}
		offset++
	}
	return min(offset, len(s.runes))
}

// comment returns the comment that ends an unquoted scalar, if one does.
func (s *source) comment(n *yaml.Node) (comment string, at place) {
	if n.Kind != yaml.ScalarNode || n.Style != 0 {
		return "", place{}
	}
	offset := s.skip(s.locate(n, len(n.Value)), isBlank, len(s.runes))
	if s.at(offset) != '#' {
		return "", place{}
	}
	return s.from(offset), s.place(offset)
}

// checkCharacters reports the first character that YAML cannot hold, which
// the parser would refuse without a place.
func (d *decoder) checkCharacters(s string) bool {
	offset := 0
	for i, r := range s {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(s[i:], "\uFFFD"):
			d.failf(d.source.place(offset), "the file is in an encoding other than UTF-8 or UTF-16; save it as UTF-8")
			return false
		case unicode.IsControl(r) && r != '\t' && !isLineBreak(r), r == 0xFFFE, r == 0xFFFF:
			d.failf(d.source.place(offset), "the control character %U cannot be in a config; remove it", r)
			return false
		}
		offset++
	}
	return true
}
