package cmdline

import (
	"fmt"
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

// maxWarnings is the most different warnings that are shown for a sweep.
const maxWarnings = 10

// Warnings gathers those of a sweep's commands, so that each is said once.
type Warnings struct {
	list []warning
	more bool
}

type warning struct {
	text  string
	lines []int
}

// Add takes the warnings of a command, and the number of its line or zero.
// Lines come in order.
func (w *Warnings) Add(line int, texts []string) {
	for _, added := range texts {
		switch i := slices.IndexFunc(w.list, func(old warning) bool { return old.text == added }); {
		case i < 0 && len(w.list) == maxWarnings:
			w.more = true
		case i < 0:
			w.list = append(w.list, warning{added, []int{line}})
		case w.list[i].lines[len(w.list[i].lines)-1] != line:
			w.list[i].lines = append(w.list[i].lines, line)
		}
	}
}

// Summary returns each warning with its place.
func (w *Warnings) Summary() []string {
	var summary []string
	for _, each := range w.list {
		place := ""
		if first, others := each.lines[0], len(each.lines)-1; others > 0 {
			place = fmt.Sprintf("line %d and %s: ", first, text.Count(others, "other line"))
		} else if first > 0 {
			place = fmt.Sprintf("line %d: ", first)
		}
		summary = append(summary, place+each.text)
	}
	if w.more {
		summary = append(summary, fmt.Sprintf("there are more; only the first %d warnings are shown", maxWarnings))
	}
	return summary
}
