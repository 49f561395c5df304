package text

import (
	"bufio"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads a text file as editors save it: it turns UTF-16 into UTF-8, and
// drops a leading byte order mark. Other bytes pass as they are, since a path
// need not be valid UTF-8.
func Decode(r io.Reader) io.Reader {
	in := bufio.NewReader(r)
	var unmarked transform.Transformer = transform.Nop
	// UTF-16 without a mark shows in the zero half of a first character from ASCII.
	switch head, _ := in.Peek(2); { // a reader that failed fails again
	case len(head) < 2:
	case head[0] != 0 && head[1] == 0:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case head[0] == 0 && head[1] != 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case head[0] < utf8.RuneSelf:
		return in // no mark starts so, and large logs are spared two copies
	}
	return transform.NewReader(in, unicode.BOMOverride(unmarked))
}
