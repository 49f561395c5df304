package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

//go:embed page.html
var pageTemplate string

// A page is what page.html shows. Lengths in its charts are percentages, so
// that they fit any width while their text keeps its size.
type page struct {
	Period  string
	Total   row
	Days    dayChart
	Week    weekChart
	Tables  []pageTable
	Caveats []string
}

// A bar has the used hours in front of the held ones, and the idle ones at their end.
type bar struct{ Held, Used, Idle float64 }

func newBar(r row, full float64) bar {
	return bar{100 * orZero(r.Held) / full, 100 * orZero(r.Used) / full, 100 * orZero(r.Idle) / full}
}

func longest(rows []row) float64 {
	largest := math.SmallestNonzeroFloat32
	for _, r := range rows {
		largest = max(largest, orZero(r.Held), orZero(r.Used))
	}
	return largest
}

type pageTable struct {
	Name string
	Rows []pageRow
	// Footer has the total, and what makes the rows add up to it.
	Footer []row
}

type pageRow struct {
	Row row
	Bar bar
}

func (s *Sums) pageTable(name string, by Grouping) pageTable {
	rows := unfolded(s.rows(by))
	table, full := pageTable{Name: name, Footer: s.footer(by)}, longest(rows)
	for _, r := range rows {
		r.Key = text.Line(r.Key)
		table.Rows = append(table.Rows, pageRow{r, newBar(r, full)})
	}
	return table
}

type dayChart struct {
	Columns []dayColumn
	Lines   []gridLine
}

type dayColumn struct {
	pageRow
	X, Width, Middle float64
	Label            string
}

type gridLine struct {
	Y     float64
	Label string
}

// dayChart leaves a gap for each day without a record.
func (s *Sums) dayChart() (chart dayChart) {
	rows := s.rows(ByDay)
	if len(rows) == 0 {
		return chart
	}
	date := func(r row) time.Time {
		t, _ := time.Parse(time.DateOnly, r.Key)
		return t
	}
	place := func(r row) float64 { return date(r).Sub(date(rows[0])).Hours() / 24 }
	const steps, fewestDays, labelWidth = 4, 7, 22.0
	step := roundUp(max(longest(rows), 0.01) / steps)
	for i := range steps + 1 {
		chart.Lines = append(chart.Lines, gridLine{100 - 100*float64(i)/steps, fmt.Sprintf("%.6g", step*float64(i))})
	}
	slot, labelled := 100/max(place(rows[len(rows)-1])+1, fewestDays), -labelWidth
	for _, r := range rows {
		left := place(r) * slot
		c := dayColumn{pageRow: pageRow{r, newBar(r, step*steps)}, X: left + 0.12*slot, Width: 0.76 * slot, Middle: left + slot/2}
		if left-labelled >= labelWidth {
			c.Label, labelled = date(r).Format("Jan 2"), left
		}
		chart.Columns = append(chart.Columns, c)
	}
	return chart
}

// roundUp returns the next number that reads well on an axis.
func roundUp(n float64) float64 {
	magnitude := math.Pow(10, math.Floor(math.Log10(n)))
	for _, m := range []float64{1, 1.5, 2, 2.5, 3, 4, 5, 6, 8} {
		if m*magnitude >= n {
			return m * magnitude
		}
	}
	return 10 * magnitude
}

type weekChart struct {
	Title, Meaning string
	Days           []weekDay
}

type weekDay struct {
	Name  string
	Hours []weekHour
}

type weekHour struct {
	Known   bool
	Percent float64
}

// weekChart shows when GPUs are free or, where that is unknown, how busy.
func (s *Sums) weekChart() weekChart {
	chart := weekChart{Title: "When GPUs are free", Meaning: "free"}
	measure := func(t *Totals) sampler.Reading { return t.Free.mean() }
	if total, _ := s.total(); total.Free.Known == 0 {
		chart = weekChart{Title: "When GPUs are busy", Meaning: "utilization"}
		measure = func(t *Totals) sampler.Reading { return t.Used.mean() }
	}
	for i := range 7 {
		weekday := (time.Monday + time.Weekday(i)) % 7
		day := weekDay{Name: weekday.String()[:3]}
		for hour := range s.Week[weekday] {
			share, known := measure(&s.Week[weekday][hour]).Get()
			day.Hours = append(day.Hours, weekHour{known, 100 * share})
		}
		chart.Days = append(chart.Days, day)
	}
	return chart
}

// WriteHTML writes one page with every grouping. It has no script and loads nothing.
func (s *Sums) WriteHTML(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"figure":  formatNumber,
		"percent": func(n float64) string { return fmt.Sprintf("%.2f%%", n) },
		"minus":   func(a, b float64) float64 { return a - b },
		"times":   func(i int, n float64) float64 { return float64(i) * n },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	total, gpus := s.total()
	p := page{
		Total: newRow("total", total), Days: s.dayChart(), Week: s.weekChart(), Caveats: s.Caveats(),
		Tables: []pageTable{s.pageTable("User", ByUser), s.pageTable("GPU", ByGPU), s.pageTable("Day", ByDay)},
	}
	if gpus > 0 {
		p.Period = s.period()
	}
	return t.Execute(w, p)
}
