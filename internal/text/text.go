// Package text formats text for people: untrusted text made safe, lists
// of GPUs, and guesses at what was meant. It also decodes their text files.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Line makes s safe to show as one line. Whatever could move a cursor, start
// a new line or reverse the text around it becomes a visible escape.
func Line(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if !strings.ContainsFunc(s, isUnsafe) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if isUnsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func isUnsafe(r rune) bool {
	if r <= unicode.MaxLatin1 {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

// Indices writes GPU indices as CUDA takes them: 1,3.
func Indices(indices []int) string {
	words := make([]string, len(indices))
	for i, index := range indices {
		words[i] = strconv.Itoa(index)
	}
	return strings.Join(words, ",")
}

// GPUs names GPUs in a sentence: "no GPU", "GPU 1", "GPUs 1,3".
func GPUs(indices []int) string {
	switch len(indices) {
	case 0:
		return "no GPU"
	case 1:
		return "GPU " + Indices(indices)
	}
	return "GPUs " + Indices(indices)
}

// Count puts a number before a noun whose plural ends in s: "1 job", "2 jobs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Shell joins words as a shell would have to be given them.
func Shell(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		plain := func(r rune) bool {
			return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("@%+=:,./-_", r)
		}
		quoted[i] = word
		if word == "" || strings.ContainsFunc(word, func(r rune) bool { return !plain(r) }) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
