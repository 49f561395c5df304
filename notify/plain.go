package notify

import (
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// title makes s fit for a header: one short line, of whole words.
func title(s string) string {
	s = text.Line(strings.Join(strings.Fields(s), " "))
	size := 0
	for i, r := range s {
		if size += inUTF16(r); size > maxSubject {
			return text.Shorten(s, i)
		}
	}
	return s
}

// plain keeps the lines and tabs of s, and shows other control characters as escapes.
func plain(s string) string {
	lines := strings.Split(strings.TrimRight(s, "\r\n"), "\n")
	for i, line := range lines {
		cells := strings.Split(strings.TrimSuffix(line, "\r"), "\t")
		for j, cell := range cells {
			cells[j] = text.Line(cell)
		}
		lines[i] = strings.Join(cells, "\t")
	}
	return strings.Join(lines, "\n")
}

// header words the subject for a header field. Its reader would decode any
// =?…?= in it, and so get the characters that title took out.
func (m Message) header() string { return strings.ReplaceAll(title(m.Subject), "=?", "=\u200b?") }

// body returns the text, or the subject for a message that has none: services
// refuse an empty message.
func (m Message) body() string {
	if strings.TrimSpace(m.Text) == "" {
		return title(m.Subject)
	}
	return plain(m.Text)
}

// chat words m for a service that has no subjects. The default subject only
// repeats the text, but one that the user wrote goes on top.
func (m Message) chat() string {
	body, subject := m.body(), title(m.Subject)
	if !m.SubjectRepeats && subject != title(Compose(m.Event).Subject) && !strings.Contains(body, subject) {
		body = subject + "\n" + body
	}
	return defuse(body)
}

// defuse puts a zero-width space into whatever a chat service could take for
// a mention (@all, <@id>, <at …>) or a disguised link ([text](url)). The @ of
// a mail address stays as it is.
func defuse(s string) string {
	var b strings.Builder
	var previous rune
	for i, r := range s {
		b.WriteRune(r)
		next := s[i+utf8.RuneLen(r):]
		inWord := previous < utf8.RuneSelf && (unicode.IsLetter(previous) || unicode.IsDigit(previous))
		if r == '@' && !inWord ||
			r == '<' && len(next) >= 2 && strings.EqualFold(next[:2], "at") ||
			r == ']' && strings.HasPrefix(next, "(") {
			b.WriteRune('\u200b')
		}
		previous = r
	}
	return b.String()
}

// A measure says how much of a service's limit a character takes.
type measure func(rune) int

func inBytes(r rune) int { return utf8.RuneLen(r) }
func inUTF16(r rune) int { return utf16.RuneLen(r) }

// inJSON is for limits on the whole request, in which escapes count.
func inJSON(r rune) int {
	switch r {
	case '<', '>', '&':
		return len(`\u003c`)
	case '"', '\\', '\n', '\t':
		return len(`\n`)
	}
	return utf8.RuneLen(r)
}

// clip cuts the middle out of a text that is over the limit. The start says
// what happened, and the end of a log says why.
func clip(s string, limit int, size measure) string {
	runes, total := []rune(s), 0
	for _, r := range runes {
		total += size(r)
	}
	if total <= limit {
		return s
	}
	half := (limit - size('…')) / 2
	head, tail := 0, len(runes)
	for room := half; room >= size(runes[head]); head++ {
		room -= size(runes[head])
	}
	for room := half; room >= size(runes[tail-1]); tail-- {
		room -= size(runes[tail-1])
	}
	return string(runes[:head]) + "…" + string(runes[tail:])
}
