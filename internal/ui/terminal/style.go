// Package terminal draws snapshots, leases, events and tables for a terminal. It
// only writes to the io.Writer that it is given, once per call, and no text
// that passes through it can move the cursor.
package terminal

import (
	"io"
	"os"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

const defaultWidth = 80

// A Style is what the output can show. The zero Style is plain, in 80 columns.
type Style struct {
	Color bool
	Width int
	// Terminal is set if a person reads it, and no program that expects a line for each row.
	Terminal bool
}

// StyleFor returns the Style that suits w. Only a terminal gets colour, and not
// under NO_COLOR or TERM=dumb.
func StyleFor(w io.Writer) Style {
	style := Style{Width: defaultWidth}
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return style
	}
	style.Terminal = true
	style.Color = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		style.Width = width
	}
	return style
}

func (s Style) width() int {
	if s.Width > 0 {
		return s.Width
	}
	return defaultWidth
}

// A Tone is what a piece of text means to the reader. Colour only supports
// it: the words must say the same without.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Faint
	Strong
	Good
	Warn
	Bad
	Accent
	Banner
)

// sgr keeps to the eight basic colours, which themes adapt to their background.
var sgr = [...]string{Faint: "2", Strong: "1", Good: "32", Warn: "33", Bad: "31", Accent: "36", Banner: "1;7;35"}

// paint colours safe, which must have passed through text.Line.
func (s Style) paint(safe string, tone Tone) string {
	if !s.Color || tone == Plain || safe == "" {
		return safe
	}
	return "\x1b[" + sgr[tone] + "m" + safe + "\x1b[0m"
}

// A Cell is a piece of text in one tone. The text may hold any character.
type Cell struct {
	Text string
	Tone Tone
}

// Cell returns s in this tone.
func (t Tone) Cell(s string) Cell { return Cell{s, t} }

// joinCells joins the cells that are not empty with gaps, and cuts them to width.
// It also returns the width that they take.
func (s Style) joinCells(width int, cells ...Cell) (string, int) {
	var b strings.Builder
	used := 0
	for _, c := range cells {
		if c.Text == "" {
			continue
		}
		if used > 0 {
			if width-used <= len(gap) {
				break
			}
			b.WriteString(gap)
			used += len(gap)
		}
		safe, w := cut(text.Line(c.Text), width-used)
		b.WriteString(s.paint(safe, c.Tone))
		used += w
	}
	return b.String(), used
}

// cut shortens s to at most width columns, between characters as a reader sees
// them, and returns it with its width.
func cut(s string, width int) (string, int) {
	if w := uniseg.StringWidth(s); w <= width {
		return s, w
	}
	used, rest, state := 0, s, -1
	for {
		_, after, w, next := uniseg.FirstGraphemeClusterInString(rest, state)
		if rest == "" || used+w >= width {
			return s[:len(s)-len(rest)] + "…", used + 1
		}
		used, rest, state = used+w, after, next
	}
}

func writeLines(w io.Writer, lines []string) error {
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}
