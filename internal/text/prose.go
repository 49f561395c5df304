package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// List joins items as a sentence does: "a", "a and b", "a, b and c".
func List(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

// GPUsInProse names GPUs for a message: "GPU 1", "GPUs 6 and 7", "GPUs 0-3 and 6".
func GPUsInProse(indices []int) string {
	if len(indices) < 2 {
		return GPUs(indices)
	}
	var items []string
	for i := 0; i < len(indices); {
		n := 1
		for i+n < len(indices) && indices[i+n] == indices[i]+n {
			n++
		}
		if n < 3 {
			items, i = append(items, strconv.Itoa(indices[i])), i+1
			continue
		}
		items, i = append(items, fmt.Sprintf("%d-%d", indices[i], indices[i+n-1])), i+n
	}
	return "GPUs " + List(items)
}

// Pick returns one for a count of 1, and otherwise many.
func Pick(count int, one, many string) string {
	if count == 1 {
		return one
	}
	return many
}

// Whose says to reader that a thing is user's: "your" or "alice's".
func Whose(user, reader string) string {
	switch user {
	case "":
		return "someone's"
	case reader:
		return "your"
	}
	return user + "'s"
}

// Shorten cuts s to at most limit bytes of whole words, with … for the rest.
// Only a first word that is over the limit by itself is cut inside.
func Shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit - len("…")
	if space := strings.LastIndexByte(s[:end+1], ' '); space > 0 {
		end = space
	}
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return strings.TrimRight(s[:end], " ,;:") + "…"
}
