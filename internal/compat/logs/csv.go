package logs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

const (
	separators = ",;\t|"
	maxColumns = 1 << 12
)

var errLastLineCut = errors.New("the last line seems to be cut short")

// A csvReader reads the rows of `nvidia-smi --query-gpu=… --format=csv`, and
// of the scripts that write the like.
type csvReader struct {
	*file
	layout    *layout
	separator byte
	header    []byte
	checked   bool // the layout has been compared with a row
	cells     [][]byte
	ends      [16][]byte // the last cells of recent rows
}

func (c *csvReader) read(r *row) bool {
	for line, ok := c.nextLine(); ok; line, ok = c.nextLine() {
		if bytes.Equal(line, c.header) {
			continue
		}
		*r = row{}
		if c.cells = splitCells(c.cells[:0], line, c.separator); !c.checked && isRow(c.cells) {
			c.chooseLayout()
		}
		err := c.readRow(r)
		if err == nil {
			return true
		}
		if !r.time.IsZero() {
			c.skipLine(c.lines.number, err)
			r.bad = true
			return true
		}
		if !c.switchHeader(line) {
			c.skipLine(c.lines.number, err)
		}
	}
	return false
}

// chooseLayout decides between a header and Options.Columns, at the first row.
func (c *csvReader) chooseLayout() {
	c.checked = true
	header, named := c.layout, newLayout(c.set.options.Columns)
	switch complete := len(header.unknown) == 0 && header.fits(c.cells); {
	case !complete && named.usable() && named.fits(c.cells):
		c.layout = named
		return
	case named.width > 0 && complete:
		c.note("has a header that explains every column, so --columns is not used for it")
	case named.width > 0:
		c.note("--columns is not used for it: it must name all %d columns, with timestamp and a reading among them", len(c.cells))
	case !header.fits(c.cells):
		c.note("the header has %d columns, but line %d has %d; if the header is wrong, %s", header.width, c.lines.number, len(c.cells), columnsHint)
		return
	}
	if len(header.unknown) > 0 {
		c.note("%s, and not read; to change that, %s", header.describeUnknown(), columnsHint)
	}
}

func (c *csvReader) readRow(r *row) (err error) {
	if !c.layout.fits(c.cells) {
		return fmt.Errorf("the line has %d of %d columns", len(c.cells), c.layout.width)
	}
	if r.time, err = c.layout.readTime(c.cells, &c.clock); err != nil {
		return err
	}
	if err := c.layout.readCells(r, c.cells); err != nil {
		return err
	}
	return c.checkEnd()
}

// switchHeader takes a line that is a header: nvidia-smi was started again, with other columns.
func (c *csvReader) switchHeader(line []byte) bool {
	// This spares most bad lines a slow look.
	if lower := bytes.ToLower(line); !bytes.Contains(lower, []byte("time")) && !bytes.Contains(lower, []byte("date")) {
		return false
	}
	header, separator := parseHeader(line)
	if header == nil || !header.usable() {
		return false
	}
	c.layout, c.separator, c.header, c.checked = header, separator, bytes.Clone(line), false
	return true
}

// checkEnd refuses a file's last line if it may be cut within its last cell,
// where 20146 MiB would pass for 20: if the line has no end, and that cell has
// lost its unit or is the beginning of a recent one.
func (c *csvReader) checkEnd() error {
	end := c.cells[c.layout.width-1]
	extends := func(recent []byte) bool {
		lostUnit := len(end) > 0 && isDigit(end[len(end)-1]) && len(recent) > 0 && isDigit(recent[0]) && !isDigit(recent[len(recent)-1])
		return lostUnit || bytes.HasPrefix(recent, end)
	}
	same := func(recent []byte) bool { return len(recent) > 0 && bytes.Equal(recent, end) }
	if !c.lines.ended && slices.ContainsFunc(c.ends[:], extends) && !slices.ContainsFunc(c.ends[:], same) {
		return errLastLineCut
	}
	slot := &c.ends[c.lines.number%len(c.ends)]
	*slot = append((*slot)[:0], end[:min(len(end), 64)]...)
	return nil
}

// splitCells appends a line's cells, without their spaces and quotes.
func splitCells(cells [][]byte, line []byte, separator byte) [][]byte {
	start, quoted := 0, false
	for i, c := range line {
		if c == '"' {
			quoted = !quoted
		} else if c == separator && !quoted && len(cells) < maxColumns {
			cells, start = append(cells, trimCell(line[start:i])), i+1
		}
	}
	return append(cells, trimCell(line[start:]))
}

func trimCell(cell []byte) []byte {
	if cell = bytes.TrimSpace(cell); len(cell) >= 2 && cell[0] == '"' && cell[len(cell)-1] == '"' {
		return bytes.TrimSpace(cell[1 : len(cell)-1])
	}
	return cell
}
