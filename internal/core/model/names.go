package model

import "strings"

// Differs takes the place of a word that some names do not have in common.
const Differs = "…"

// KeepCommonWords replaces by Differs the words that name does not have in the same
// place, and reports whether there were any.
func KeepCommonWords(words []string, name string) (changed bool) {
	more := true
	for i := range words {
		word, found := "", more
		word, name, more = strings.Cut(name, " ")
		if words[i] != Differs && (!found || word != words[i]) {
			words[i], changed = Differs, true
		}
	}
	return changed
}
