package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Grouping says what the rows of a report are.
type Grouping string

// The groupings.
const (
	ByUser Grouping = "user"
	ByGPU  Grouping = "gpu"
	ByDay  Grouping = "day"
)

const (
	secondsPerHour = 3600
	joulesPerKWh   = 3.6e6
)

// A row is one line of a report. What was never recorded is unknown.
type row struct {
	Key    string          `json:"key"`
	Held   sampler.Reading `json:"held_hours"`
	Used   sampler.Reading `json:"used_hours"`
	Idle   sampler.Reading `json:"idle_hours"`
	Energy sampler.Reading `json:"energy_kwh"`
	// Instances are the parts of a split card, and are included in its figures.
	Instances []row `json:"instances,omitempty"`
}

func newRow(key string, t Totals) row {
	// Nine decimals keep a short test's seconds, and hide the noise of adding.
	rounded := func(a Amount, unit float64) sampler.Reading {
		a.Sum = math.Round(a.Sum / unit * 1e9)
		return a.per(1e9)
	}
	return row{key, rounded(t.Held, secondsPerHour), rounded(t.Used, secondsPerHour), rounded(t.Idle, secondsPerHour), rounded(t.Energy, joulesPerKWh), nil}
}

func (r row) values() []sampler.Reading { return []sampler.Reading{r.Held, r.Used, r.Idle, r.Energy} }

// rows returns users by the hours that they held, and GPUs and days in order.
func (s *Sums) rows(by Grouping) []row {
	rows := []row{}
	switch by {
	case ByUser:
		for user, t := range s.Users {
			rows = append(rows, newRow(user, t))
		}
		slices.SortFunc(rows, func(a, b row) int {
			return cmp.Or(cmp.Compare(orZero(b.Held), orZero(a.Held)), cmp.Compare(a.Key, b.Key))
		})
	case ByGPU:
		for _, host := range slices.Sorted(maps.Keys(s.GPUs)) {
			for _, index := range slices.Sorted(maps.Keys(s.GPUs[host])) {
				key := strconv.Itoa(index)
				if len(s.GPUs) > 1 && host != "" {
					key = host + ":" + key
				}
				card, instances := newRow(key, s.GPUs[host][index]), s.Instances[cardKey(host, index)]
				for _, name := range slices.Sorted(maps.Keys(instances)) {
					card.Instances = append(card.Instances, newRow(key+"."+name, instances[name]))
				}
				rows = append(rows, card)
			}
		}
	case ByDay:
		for _, day := range slices.Sorted(maps.Keys(s.Days)) {
			rows = append(rows, newRow(day, s.Days[day]))
		}
	}
	return rows
}

// unfolded returns rows for people, each followed by those of its instances.
func unfolded(rows []row) (all []row) {
	for _, r := range rows {
		all = append(append(all, r), r.Instances...)
	}
	return all
}

func orZero(r sampler.Reading) float64 {
	n, _ := r.Get()
	return n
}

// total adds up all GPUs, and counts them.
func (s *Sums) total() (total Totals, gpus int) {
	for _, host := range s.GPUs {
		for _, t := range host {
			total.add(&t, 1)
		}
		gpus += len(host)
	}
	return total, gpus
}

// period says what the report covers.
func (s *Sums) period() string {
	const layout = "2006-01-02 15:04"
	_, gpus := s.total()
	what := text.Count(gpus, "GPU")
	if len(s.GPUs) > 1 {
		what += " on " + text.Count(len(s.GPUs), "host")
	}
	return fmt.Sprintf("%s, %s to %s", what, s.From.Local().Format(layout), s.To.Local().Format(layout+" MST"))
}

// Caveats returns, a line each and fit for a terminal, what the sums leave out.
func (s *Sums) Caveats() []string {
	var lines []string
	for _, note := range s.Notes {
		lines = append(lines, text.Line(note))
	}
	total, gpus := s.total()
	if total.Observed == 0 {
		return append(lines, "nothing was recorded in this time")
	}
	if s.Simulated {
		lines = append(lines, "these figures include simulated GPUs")
	}
	const noticeable = 0.001
	whole := s.To.Sub(s.From).Seconds() * float64(gpus)
	if gap := whole - total.Observed; gap > noticeable*whole {
		lines = append(lines, fmt.Sprintf("nothing was recorded for %s of %s GPU-hours; that time is unknown, not idle", hours(gap), hours(whole)))
	}
	for _, c := range []struct {
		known        float64
		lacks, costs string
	}{
		{total.Held.Known, "processes by GPU", "users, held hours and idle hours are"},
		{total.Used.Known, "utilization", "used and idle hours are"},
		{total.Energy.Known, "power readings", "energy is"},
	} {
		if gap := total.Observed - c.known; c.known == 0 {
			lines = append(lines, fmt.Sprintf("the samples have no %s, so %s unknown", c.lacks, c.costs))
		} else if gap > noticeable*total.Observed {
			lines = append(lines, fmt.Sprintf("the samples have no %s for %s of %s GPU-hours, in which %s unknown", c.lacks, hours(gap), hours(total.Observed), c.costs))
		}
	}
	return lines
}

func hours(seconds float64) string { return formatNumber(sampler.Known(seconds / secondsPerHour)) }

// formatNumber writes a number for people: 1,204.50.
func formatNumber(r sampler.Reading) string {
	n, ok := r.Get()
	switch {
	case !ok:
		return "unknown"
	case 0 < n && n < 0.005:
		return "<0.01"
	}
	s := strconv.FormatFloat(n, 'f', 2, 64)
	for i := strings.IndexByte(s, '.') - 3; i > 0 && n > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}
