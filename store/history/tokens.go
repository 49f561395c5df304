package history

import (
	"encoding/json"
	"errors"
	"strconv"
)

// tokens reads JSON from left to right, and builds no tree.
type tokens struct {
	text []byte
	at   int
}

// peek returns the first byte of the next token, or zero at the end.
func (t *tokens) peek() byte {
	for ; t.at < len(t.text); t.at++ {
		if c := t.text[t.at]; c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return c
		}
	}
	return 0
}

// take reads the punctuation c, if that is next.
func (t *tokens) take(c byte) bool {
	if t.peek() != c {
		return false
	}
	t.at++
	return true
}

func (t *tokens) atEnd() bool { return t.peek() == 0 && t.at == len(t.text) }

// takeText reads s, if exactly that is next.
func (t *tokens) takeText(s string) bool {
	if rest := t.text[t.at:]; len(rest) < len(s) || string(rest[:len(s)]) != s {
		return false
	}
	t.at += len(s)
	return true
}

func (t *tokens) takeNull() bool { return t.peek() == 'n' && t.takeText("null") }

// word reads a value that has no quotes or brackets.
func (t *tokens) word() []byte {
	t.peek()
	rest := t.text[t.at:]
	for i, c := range rest {
		if c <= ' ' || c == ',' || c == '}' || c == ']' {
			rest = rest[:i]
			break
		}
	}
	t.at += len(rest)
	return rest
}

func (t *tokens) float() (float64, bool) {
	word := t.word()
	if n, ok := smallNumber(word); ok {
		return float64(n), true
	}
	n, err := strconv.ParseFloat(string(word), 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// smallNumber reads up to nine digits, as most readings are, faster than strconv.
func smallNumber(word []byte) (n int, ok bool) {
	for _, c := range word {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = 10*n + int(c-'0')
	}
	return n, len(word) > 0 && len(word) <= 9
}

func (t *tokens) int() (int64, bool) {
	n, err := strconv.ParseInt(string(t.word()), 10, 64)
	return n, err == nil
}

func (t *tokens) uint() (uint64, bool) {
	n, err := strconv.ParseUint(string(t.word()), 10, 64)
	return n, err == nil
}

func (t *tokens) bool() (value, ok bool) {
	word := string(t.word())
	return word == "true", word == "true" || word == "false"
}

// string reads one. The result may be a part of the text.
func (t *tokens) string() ([]byte, bool) {
	if t.peek() != '"' {
		return nil, false
	}
	rest, escaped := t.text[t.at:], false
	for i := 1; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i, escaped = i+1, true
		case '"':
			if t.at += i + 1; escaped {
				return unescape(rest[:i+1])
			}
			return rest[1:i], true
		}
	}
	return nil, false
}

func unescape(quoted []byte) ([]byte, bool) {
	var s string
	err := json.Unmarshal(quoted, &s)
	return []byte(s), err == nil
}

// key reads that of a member, and its colon.
func (t *tokens) key() ([]byte, bool) {
	key, ok := t.string()
	return key, ok && t.take(':')
}

// each reads the brackets and commas of an object or a list, and leaves each
// member or item to read.
func (t *tokens) each(opening, closing byte, read func() bool) bool {
	if !t.take(opening) {
		return false
	}
	for more := t.peek() != closing; more; more = t.take(',') {
		if !read() {
			return false
		}
	}
	return t.take(closing)
}

// skip reads any value with at most depth levels of brackets.
func (t *tokens) skip(depth int) (ok bool) {
	switch t.peek() {
	case '{':
		ok = depth > 0 && t.each('{', '}', func() bool {
			_, ok := t.key()
			return ok && t.skip(depth-1)
		})
	case '[':
		ok = depth > 0 && t.each('[', ']', func() bool { return t.skip(depth - 1) })
	case '"':
		_, ok = t.string()
	case 't', 'f':
		_, ok = t.bool()
	default:
		if ok = t.takeNull(); !ok {
			_, ok = t.float()
		}
	}
	return ok
}
