package web

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// usageDays is whole weeks, so that each weekday counts alike.
const usageDays = 28

// usage sums up the last weeks.
type usage struct {
	// Free is the share of the GPUs' time, by weekday from Sunday and then by hour in Zone.
	Free  [7][24]sampler.Reading `json:"free"`
	Zone  string                 `json:"zone"`
	From  time.Time              `json:"from,omitzero"`
	Users []userHours            `json:"users,omitempty"`
}

// userHours are GPU-hours, as in a report.
type userHours struct {
	Name string  `json:"name"`
	Held float64 `json:"held"`
	Idle float64 `json:"idle"`
}

func readUsage(dir string, now time.Time) (usage, error) {
	// From midnight on, the hourly sums that the history keeps will do.
	since := time.Date(now.Year(), now.Month(), now.Day()+1-usageDays, 0, 0, 0, 0, now.Location())
	sums, err := report.Summarize(dir, report.Query{Since: since})
	if err != nil {
		return usage{}, err
	}
	u := usage{Zone: now.Format("MST"), From: sums.From}
	for day := range sums.Week {
		for hour, t := range sums.Week[day] {
			u.Free[day][hour] = sampler.Known(t.Free.Sum / t.Free.Known) // 0/0 is unknown
		}
	}
	for name, t := range sums.Users {
		u.Users = append(u.Users, userHours{text.Line(name), t.Held.Sum / time.Hour.Seconds(), t.Idle.Sum / time.Hour.Seconds()})
	}
	slices.SortFunc(u.Users, func(a, b userHours) int { return cmp.Or(cmp.Compare(b.Held, a.Held), cmp.Compare(a.Name, b.Name)) })
	return u, nil
}
