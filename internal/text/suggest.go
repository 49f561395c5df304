package text

import (
	"fmt"
	"strings"
)

// Suggest returns the way out of an error about an unknown word: `did you
// mean "util"?` if a choice is close, and else the choices themselves.
func Suggest(word string, choices []string) string {
	const maxChoices = 30
	switch best, ok := Closest(word, choices); {
	case len(choices) == 0:
		return "there is none"
	case ok:
		return fmt.Sprintf("did you mean %q?", best)
	case len(choices) > maxChoices:
		return "choose from " + Line(strings.Join(choices[:maxChoices], ", ")) + ", …"
	}
	return "choose from " + Line(strings.Join(choices, ", "))
}

// Closest returns the choice of which word may be a misspelling, if there is one.
func Closest(word string, choices []string) (best string, ok bool) {
	const maxWordLength = 64
	if len(word) > maxWordLength {
		return "", false
	}
	least := len(word)/3 + 2
	for _, choice := range choices {
		if d := distance([]rune(strings.ToLower(word)), []rune(strings.ToLower(choice))); d < least {
			best, least = choice, d
		}
	}
	return best, best != ""
}

// distance counts the edits between a and b; swapping neighbours is one.
func distance(a, b []rune) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			replace := last[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, last[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
