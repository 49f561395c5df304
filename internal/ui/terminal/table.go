package terminal

import (
	"io"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/gpuwatch/gpuwatch/internal/text"
)

const (
	gap = "  "
	// minColumnWidth is the width below which a column would say nothing.
	minColumnWidth = 8
)

// A Table aligns rows by the width that they take on screen.
type Table struct {
	Columns []Column
	rows    [][]Cell
}

// A Column describes one column of a Table.
type Column struct {
	Title string
	Right bool // align to the right
	// Shrink allows cells to be cut where the table is wider than the Style.
	// Other columns are always whole, even if lines then wrap.
	Shrink bool
	// Wrap, for the last column, breaks its text between words on a terminal.
	Wrap bool
}

// Add appends a row. Missing cells are empty; there must be none too many.
func (t *Table) Add(cells ...Cell) {
	row := make([]Cell, len(t.Columns))
	for i, c := range cells {
		row[i] = Cell{text.Line(c.Text), c.Tone}
	}
	t.rows = append(t.rows, row)
}

// Write writes the titles and the rows.
func (t *Table) Write(w io.Writer, style Style) error { return writeLines(w, t.lines(style)) }

// lines returns the titles' line, and then one for each row.
func (t *Table) lines(style Style) []string {
	titles := make([]Cell, len(t.Columns))
	for i, column := range t.Columns {
		titles[i] = Strong.Cell(column.Title)
	}
	rows := append([][]Cell{titles}, t.rows...)
	widths := t.widths(rows, style.width())
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = t.line(row, widths, style)
	}
	return lines
}

// widths takes what is too much from the widest of the columns that may shrink.
func (t *Table) widths(rows [][]Cell, limit int) []int {
	widths := make([]int, len(t.Columns))
	total := len(gap) * (len(widths) - 1)
	for i, column := range t.Columns {
		for _, row := range rows {
			widths[i] = max(widths[i], uniseg.StringWidth(row[i].Text))
		}
		if column.Shrink {
			widths[i] = min(widths[i], max(limit, minColumnWidth))
		}
		total += widths[i]
	}
	for ; total > limit; total-- {
		widest := -1
		for i, column := range t.Columns {
			if column.Shrink && widths[i] > minColumnWidth && (widest < 0 || widths[i] > widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		widths[widest]--
	}
	return widths
}

func (t *Table) line(row []Cell, widths []int, style Style) string {
	var b strings.Builder
	start := 0
	for i, c := range row {
		if t.Columns[i].Wrap && style.Terminal {
			b.WriteString(wrap(c, start, style))
			break
		}
		start += widths[i] + len(gap)
		s, w := cut(c.Text, widths[i])
		s, padding := style.paint(s, c.Tone), strings.Repeat(" ", widths[i]-w)
		if t.Columns[i].Right {
			b.WriteString(padding + s + gap)
		} else {
			b.WriteString(s + padding + gap)
		}
	}
	return strings.TrimRight(b.String(), " ")
}

// wrap lays out a cell that starts in this column. If little room is left there,
// it goes on the next line.
func wrap(c Cell, start int, style Style) string {
	const leastRoom, indent = 24, 4
	var lines []string
	line := ""
	if style.width()-start < min(leastRoom, uniseg.StringWidth(c.Text)) {
		start, lines = indent, []string{""}
	}
	for word := range strings.FieldsSeq(c.Text) {
		if line != "" && start+uniseg.StringWidth(line+" "+word) > style.width() {
			lines, line = append(lines, style.paint(line, c.Tone)), ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	return strings.Join(append(lines, style.paint(line, c.Tone)), "\n"+strings.Repeat(" ", start))
}
