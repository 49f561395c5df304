package logs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// dmonColumns gives the --query-gpu name of each heading of dmon that is read.
var dmonColumns = map[string]string{
	"date": "date", "time": "time", "gpu": "index", "pid": "pid", "pwr": "power.draw", "temp": "temperature.gpu", "gtemp": "temperature.gpu",
	"sm": "utilization.gpu", "enc": "utilization.encoder", "dec": "utilization.decoder", "fb": "memory.used",
}

// A dmonReader reads the rows of `nvidia-smi dmon -o DT`, or `-o T`.
type dmonReader struct {
	*file
	layout    *layout
	lastWidth int       // of the previous row, in bytes
	day       time.Time // of the previous row, in a log without dates
	sinceDay  time.Duration
}

func findDmon(f *file, head []line) (match, error) {
	for i, l := range head {
		if layout := dmonLayout(l.text); layout != nil {
			if err := checkDmon(layout); err != nil {
				return match{}, fmt.Errorf("line %d: %w", l.number, err)
			}
			return match{reader: newRowGrouper(f, &dmonReader{file: f, layout: layout}), start: i}, nil
		}
	}
	return match{}, nil
}

// dmonLayout returns nil for a line that is not the first of dmon's two headers.
func dmonLayout(line []byte) *layout {
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte("#"))
	cells := dmonCells(rest)
	if !ok || len(cells) < 2 || len(cells) > maxColumns {
		return nil
	}
	headings := make([]string, len(cells))
	for i, cell := range cells {
		headings[i] = dmonColumns[strings.ToLower(string(cell))]
	}
	gpu := slices.Index(headings, "index")
	if gpu < 0 || slices.ContainsFunc(headings[:gpu], func(h string) bool { return h != "date" && h != "time" }) {
		return nil
	}
	l := newLayout(headings)
	if l.width = len(cells); l.time < 0 && !l.hasReading() {
		return nil // a comment that begins with "GPU"
	}
	return l
}

func checkDmon(l *layout) error {
	switch {
	case l.hasPID:
		return errProcessList
	case l.time < 0 || l.time == l.date:
		return errors.New("the log has no times; add -o DT to nvidia-smi dmon")
	case !l.usable():
		return l.problem()
	}
	return nil
}

func dmonCells(line []byte) [][]byte {
	return bytes.FieldsFunc(line, func(r rune) bool { return r <= ' ' || r == ',' })
}

func (d *dmonReader) read(r *row) bool {
	for line, ok := d.nextLine(); ok; line, ok = d.nextLine() {
		if bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			if l := dmonLayout(line); l != nil {
				d.layout, d.lastWidth = l, 0
			}
			continue
		}
		*r = row{}
		err := d.readRow(r, bytes.TrimRight(line, " "))
		if err == nil {
			return true
		}
		d.skipLine(d.lines.number, err)
	}
	return false
}

func (d *dmonReader) readRow(r *row, line []byte) error {
	cells := dmonCells(line)
	err := checkDmon(d.layout)
	switch {
	case err != nil:
	case !d.layout.fits(cells):
		err = fmt.Errorf("the line has %d of %d columns", len(cells), d.layout.width)
	case !d.lines.ended && len(line) < d.lastWidth:
		err = errLastLineCut
	case d.layout.date >= 0:
		r.time, err = d.layout.readTime(cells, &d.clock)
	default:
		r.time, err = d.addDate(cells[d.layout.time])
	}
	if err != nil {
		return err
	}
	d.lastWidth = len(line)
	return d.layout.readCells(r, cells)
}

// addDate starts on the day on which the file was last written, and goes on to
// the next at each midnight.
func (d *dmonReader) addDate(cell []byte) (time.Time, error) {
	sinceDay, _, ok := timeOfDay(cell)
	switch {
	case !ok || !isTimeOfDay(cell):
		return time.Time{}, fmt.Errorf("%s is not a time", quote(cell))
	case d.day.IsZero():
		year, month, day := d.modified.In(d.clock.zone).Date()
		d.day = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		d.note("has times and no dates, so it was read as starting on %s, the day of its last change; add -o DT to nvidia-smi dmon", d.day.Format(time.DateOnly))
	case sinceDay < d.sinceDay-time.Hour: // the end of summer time goes back less
		d.day = d.day.AddDate(0, 0, 1)
	}
	d.sinceDay = sinceDay
	return d.clock.read(append(d.day.AppendFormat(nil, time.DateOnly+" "), cell...))
}
