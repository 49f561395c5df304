package report

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/terminal"
)

// WriteJSON writes an array of rows.
func (s *Sums) WriteJSON(w io.Writer, by Grouping) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(s.rows(by))
}

// WriteCSV writes the columns of WriteJSON. What is unknown is an empty cell.
func (s *Sums) WriteCSV(w io.Writer, by Grouping) error {
	records := [][]string{{"key", "held_hours", "used_hours", "idle_hours", "energy_kwh"}}
	for _, r := range s.rows(by) {
		record := []string{escapeFormula(r.Key)}
		for _, value := range r.values() {
			cell := ""
			if n, ok := value.Get(); ok {
				cell = strconv.FormatFloat(n, 'f', -1, 64)
			}
			record = append(record, cell)
		}
		records = append(records, record)
	}
	return csv.NewWriter(w).WriteAll(records)
}

// escapeFormula keeps a spreadsheet from running a name as a formula, also one that
// splits the line at semicolons.
func escapeFormula(name string) string {
	parts := strings.Split(text.Line(name), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

// WriteTable writes a table for a terminal, or nothing if nothing was recorded.
func (s *Sums) WriteTable(w io.Writer, by Grouping) error {
	if len(s.GPUs) == 0 {
		return nil
	}
	table := terminal.Table{Columns: []terminal.Column{{Title: strings.ToUpper(string(by)), Shrink: true}}}
	for _, title := range []string{"HELD h", "USED h", "IDLE h", "ENERGY kWh"} {
		table.Columns = append(table.Columns, terminal.Column{Title: title, Right: true})
	}
	add := func(rows []row, tone terminal.Tone) {
		for _, r := range rows {
			cells := []terminal.Cell{tone.Cell(r.Key)}
			for _, value := range r.values() {
				cells = append(cells, tone.Cell(formatNumber(value)))
			}
			table.Add(cells...)
		}
	}
	add(unfolded(s.rows(by)), terminal.Plain)
	add(s.footer(by), terminal.Strong)
	if _, err := io.WriteString(w, s.period()+"\n\n"); err != nil {
		return err
	}
	return table.Write(w, terminal.StyleFor(w))
}

// footer returns the total and, under users, what makes them add up to it.
func (s *Sums) footer(by Grouping) []row {
	total, _ := s.total()
	rest := total
	for _, t := range s.Users {
		rest.add(&t, -1)
	}
	if by != ByUser || rest.Observed <= 1e-9*total.Observed {
		return []row{newRow("total", total)}
	}
	for _, a := range []*Amount{&rest.Held, &rest.Used, &rest.Idle, &rest.Energy} {
		a.Sum = max(a.Sum, 0) // the noise of subtracting
	}
	return []row{newRow("(not held)", rest), newRow("total", total)}
}
