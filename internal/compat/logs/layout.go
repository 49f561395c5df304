package logs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A layout says what the cells of a row are.
type layout struct {
	width      int // cells in a row, less the unnamed ones at its end
	time, date int // positions, or -1
	columns    []boundColumn
	unknown    []string // headings that mean nothing here
	hasPID     bool
}

// A boundColumn is a column at a position.
type boundColumn struct {
	column
	position int
	inGiB    bool
	last     string // spares a copy of a text that repeats
}

func newLayout(headings []string) *layout {
	l := &layout{unknown: slices.DeleteFunc(slices.Clone(headings), isKnownColumn)}
	keys, units := make([]string, len(headings)), make([]string, len(headings))
	for i, heading := range headings {
		if keys[i], units[i] = nameAndUnit(heading); heading != "" {
			l.width = i + 1
		}
	}
	find := func(names ...string) int {
		for _, name := range names {
			if position := slices.Index(keys, columnKey(name)); position >= 0 {
				return position
			}
		}
		return -1
	}
	l.time, l.date, l.hasPID = find(timeNames...), find("date"), find("pid") >= 0
	for _, c := range knownColumns() {
		if position := find(c.names...); position >= 0 {
			inGiB := c.quantity == mebibytes && (units[position] == "gib" || units[position] == "gb")
			l.columns = append(l.columns, boundColumn{column: c, position: position, inGiB: inGiB})
		}
	}
	return l
}

func (l *layout) hasReading() bool {
	return slices.ContainsFunc(l.columns, func(c boundColumn) bool { return c.number != nil && c.quantity != gpuIndex })
}

func (l *layout) usable() bool { return l.time >= 0 && l.hasReading() }

var (
	errNoTimestamp = errors.New("the log has no timestamp column; add timestamp to nvidia-smi's --query-gpu")
	errProcessList = errors.New("this is a list of processes (nvidia-smi --query-compute-apps or pmon), which has no readings of the GPUs; " +
		"to record both, use gpuwatch record or nvidia-smi -l 60")
)

// problem says why a header is not usable.
func (l *layout) problem() error {
	switch {
	case l.hasPID && !l.hasReading():
		return errProcessList
	case len(l.unknown) > 0 && l.time < 0 && l.hasReading():
		return fmt.Errorf("the log has no timestamp column, and %s; %s", l.describeUnknown(), columnsHint)
	case len(l.unknown) > 0:
		return fmt.Errorf("%s; %s", l.describeUnknown(), columnsHint)
	case l.time < 0:
		return errNoTimestamp
	}
	return errors.New("the log has no column for utilization, memory, power or temperature")
}

const columnsHint = "name all columns as nvidia-smi does, as in --columns timestamp,index,utilization.gpu,memory.used"

func (l *layout) describeUnknown() string {
	const maxListed = 12
	var names []string
	for _, name := range l.unknown[:min(len(l.unknown), maxListed)] {
		names = append(names, quote([]byte(name)))
	}
	switch more := len(l.unknown) - len(names); {
	case len(names) == 1:
		return "the column " + names[0] + " is unknown"
	case more > 0:
		return fmt.Sprintf("the columns %s and %d more are unknown", strings.Join(names, ", "), more)
	}
	return "the columns " + strings.Join(names, ", ") + " are unknown"
}

// fits reports whether a row has as many cells as there are columns.
func (l *layout) fits(cells [][]byte) bool {
	return len(cells) >= l.width && !slices.ContainsFunc(cells[l.width:], func(cell []byte) bool { return len(cell) > 0 })
}

// readTime joins the date and the time of day where they are apart.
func (l *layout) readTime(cells [][]byte, c *clock) (time.Time, error) {
	cell := cells[l.time]
	if l.date >= 0 && l.date != l.time && isTimeOfDay(cell) {
		cell = slices.Concat(cells[l.date], []byte(" "), cell)
	}
	return c.read(cell)
}

// readCells reads all cells but the time into r.
func (l *layout) readCells(r *row, cells [][]byte) error {
	for i := range l.columns {
		c := &l.columns[i]
		if err := c.read(r, cells[c.position]); err != nil {
			return fmt.Errorf("%s: %w", c.names[0], err)
		}
	}
	completeMemory(&r.gpu, r.reserved)
	return nil
}

func (c *boundColumn) read(r *row, cell []byte) (err error) {
	switch {
	case c.inGiB:
		*c.number(r), err = gibibytes.read(cell)
		if gib, ok := c.number(r).Get(); ok {
			*c.number(r) = sampler.Known(gib * 1024)
		}
	case c.number != nil:
		*c.number(r), err = c.quantity.read(cell)
	case c.last == string(cell):
		c.text(r, c.last)
	case !isMissing(cell):
		c.last = string(cell)
		c.text(r, c.last)
	}
	return err
}
