package logs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// findCSV looks for a usable header or, given Options.Columns, for a row.
func findCSV(f *file, head []line) (match, error) {
	var problem error
	var above []byte
	for i, l := range head {
		c, start := &csvReader{file: f}, i
		var err error
		if header, separator := parseHeader(l.text); header != nil && header.usable() {
			c.layout, c.separator, c.header = header, separator, l.text
		} else if separator := rowSeparator(l.text); separator != 0 {
			if err = c.startAtRow(above, l.text, separator); c.header != nil {
				start--
			}
		} else if err = missingTimes(header, l.text); i+1 < len(head) && rowSeparator(head[i+1].text) != 0 {
			err = nil // the next line has a time, and a better explanation
		}
		if c.layout != nil {
			return match{reader: newRowGrouper(f, c), start: start}, nil
		}
		if err != nil && problem == nil {
			problem = fmt.Errorf("line %d: %w", head[start].number, err)
		}
		above = l.text
	}
	return match{}, problem
}

// startAtRow sets the layout for a row that has no usable header above it.
func (c *csvReader) startAtRow(above, row []byte, separator byte) error {
	cells := splitCells(nil, row, separator)
	headings := headingsIn(above, separator)
	header := newLayout(headings)
	if len(headings) > 1 && (header.fits(cells) || header.time >= 0 || len(header.columns) > 0) {
		c.header = above
	}
	switch named := newLayout(c.set.options.Columns); {
	case named.width == 0 && c.header != nil:
		return header.problem()
	case named.width == 0:
		return fmt.Errorf("%d columns and no header; %s", len(cells), columnsHint)
	case named.hasPID && !named.hasReading():
		return errProcessList
	case !named.usable():
		return errors.New("--columns must name timestamp and a reading, such as utilization.gpu or memory.used")
	case !named.fits(cells):
		return fmt.Errorf("the rows have %d columns, but --columns names %d", len(cells), named.width)
	default:
		c.layout, c.separator, c.checked = named, separator, true
		return nil
	}
}

// missingTimes returns an error for a line that would be part of a log, if that had times.
func missingTimes(header *layout, line []byte) error {
	hasUnit := func(cell []byte) bool {
		_, ok := plainNumber(cell)
		return ok && !isDigit(cell[len(cell)-1])
	}
	switch {
	case header != nil && (header.hasReading() || header.hasPID):
		return header.problem()
	case slices.ContainsFunc(splitCells(nil, line, ','), hasUnit) && line[0] != '[':
		return errNoTimestamp
	}
	return nil
}

// parseHeader returns the layout that explains most of a line, or nil.
func parseHeader(line []byte) (best *layout, separator byte) {
	known := func(l *layout) int { return len(l.columns) + min(l.time+1, 1) }
	for i, s := range []byte(separators) {
		if i > 0 && bytes.IndexByte(line, s) < 0 {
			continue
		}
		if headings := headingsIn(line, s); headings != nil {
			if l := newLayout(headings); best == nil || known(l) > known(best) {
				best, separator = l, s
			}
		}
	}
	return best, separator
}

// headingsIn returns a line's cells, or nil if they cannot be a header's.
func headingsIn(line []byte, separator byte) (headings []string) {
	const maxHeading = 200
	for _, cell := range splitCells(nil, line, separator) {
		if len(cell) > maxHeading || len(cell) > 0 && isDigit(cell[0]) && (len(headings) == 0 || isTime(cell)) {
			return nil
		}
		headings = append(headings, string(cell))
	}
	return headings
}

// rowSeparator returns that of a line with a time among its cells, or zero.
func rowSeparator(line []byte) byte {
	for _, separator := range []byte(separators) {
		if cells := splitCells(nil, line, separator); isRow(cells) {
			return separator
		}
	}
	return 0
}

func isRow(cells [][]byte) bool {
	for i, cell := range cells {
		if len(cells) > 1 && isTime(cell) || i > 0 && isTimeOfDay(cell) && isTime(slices.Concat(cells[i-1], []byte(" "), cell)) {
			return true
		}
	}
	return false
}
