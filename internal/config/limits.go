package config

import (
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// Limits are a user's or a group's. Zero leaves a limit as it is for everyone.
type Limits struct {
	MaxGPUs  int           `yaml:"max_gpus" min:"1" doc:"The most GPUs that a user may hold, or a group's members together."`
	MaxTime  time.Duration `yaml:"max_time" min:"1s" doc:"The longest that one job or lease may last, in place of queue.max_time."`
	Priority int           `yaml:"priority" doc:"The highest --priority that may be asked for."`
	Until    Deadline      `yaml:"until" doc:"The last day of these limits, or the time at which they end."`
}

// At returns the limits, or none if they have lapsed.
func (l Limits) At(now time.Time) Limits {
	if !l.Until.IsZero() && !now.Before(l.Until.Time) {
		return Limits{}
	}
	return l
}

// A Group is some users with limits in common.
type Group struct {
	Members   []string `yaml:"members" doc:"Login names."`
	UnixGroup string   `yaml:"unix_group" doc:"A group of this host, whose members belong too."`
	Limits
}

func (g *Group) check(d *decoder, s section) {
	if !s.has("members") && !s.has("unix_group") {
		d.failf(s.place(), "group %q has nobody in it; give it members, or a unix_group", s.name())
	}
	members, _ := s.get("members")
	placeOf := members.itemPlaces()
	for _, name := range g.Members {
		d.accounts = append(d.accounts, account{name: name, place: placeOf(name)})
	}
	if g.UnixGroup != "" {
		d.accounts = append(d.accounts, account{name: g.UnixGroup, isGroup: true, place: s.at("unix_group")})
	}
}

// A Deadline is when something ends. A date alone means the end of that day.
type Deadline struct{ time.Time }

func (*Deadline) schema(definitions) *schema {
	return &schema{Type: orNull("string"), Pattern: `^[0-9]{4}-[0-9]{2}-[0-9]{2}|\$\{`}
}

// decode refuses a time without a date, which would move each time that the file is read.
func (t *Deadline) decode(d *decoder, v value) {
	typed, ok := d.text(v, field{})
	if !ok {
		return
	}
	typed = strings.TrimSpace(typed)
	date := typed[:min(len(typed), len(time.DateOnly))]
	day, err := time.ParseInLocation(time.DateOnly, date, time.Local)
	if err != nil {
		d.failf(v.place(), "%q is not a date; write one such as 2027-01-29, or 2027-01-29 14:00", typed)
		return
	}
	end := day.AddDate(0, 0, 1)
	if typed != date {
		if end, err = units.ParseTime(typed, day); err != nil {
			d.failf(v.place(), "%v", err)
		}
	}
	t.Time = end
}

func (q *Queue) check(d *decoder, s section) {
	if q.MaxTime > 0 && q.DefaultTime > q.MaxTime {
		d.failf(s.at("default_time"), "default_time is longer than max_time; lower it to %s or less", units.FormatDuration(q.MaxTime))
	}
	d.gpuOrder = s.at("gpu_order")
	seen := map[int]bool{}
	for _, index := range q.GPUOrder {
		if seen[index] {
			d.failf(d.gpuOrder, "gpu_order names GPU %d twice", index)
		}
		seen[index] = true
	}
}
