package web

import (
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/store/history"
)

// A span is a stretch of time up to now that can be charted.
type span struct {
	name         string
	length, step time.Duration
	fill         func(c *chart, dir string) error
}

var spans = []span{
	{"hour", time.Hour, 30 * time.Second, (*chart).addSamples},
	{"day", units.Day, 10 * time.Minute, (*chart).addSamples},
	{"week", 7 * units.Day, time.Hour, (*chart).addHours},
}

// A chart has a mean for each GPU and step.
type chart struct {
	Start  time.Time       `json:"start"`
	Step   time.Duration   `json:"step_ns"`
	Points int             `json:"points"`
	GPUs   map[int]*series `json:"gpus"`
}

type series struct {
	Util   []mean `json:"util"`
	Memory []mean `json:"memory"`
}

// A mean is a whole number in JSON, or null if nothing went into it.
type mean struct{ sum, weight float64 }

func (m *mean) add(r sampler.Reading, weight time.Duration) {
	if value, ok := r.Get(); ok {
		m.sum += value * weight.Seconds()
		m.weight += weight.Seconds()
	}
}

func (m mean) MarshalJSON() ([]byte, error) {
	return json.Marshal(sampler.Known(math.Round(m.sum / m.weight)))
}

func (s span) read(dir string, now time.Time) (*chart, error) {
	c := &chart{Start: now.Truncate(s.step).Add(s.step - s.length), Step: s.step, Points: int(s.length / s.step), GPUs: map[int]*series{}}
	return c, s.fill(c, dir)
}

// add counts readings in each step that their time overlaps.
func (c *chart) add(gpu int, from time.Time, lasted time.Duration, util, memory sampler.Reading) {
	s := c.GPUs[gpu]
	if s == nil {
		s = &series{make([]mean, c.Points), make([]mean, c.Points)}
		c.GPUs[gpu] = s
	}
	begin := from.Sub(c.Start)
	begin, end := max(begin, 0), min(begin+lasted, c.Step*time.Duration(c.Points))
	for begin < end {
		i := begin / c.Step
		part := min(end, (i+1)*c.Step) - begin
		s.Util[i].add(util, part)
		s.Memory[i].add(memory, part)
		begin += part
	}
}

// addSamples leaves a gap for a bad line.
func (c *chart) addSamples(dir string) error {
	for record, err := range history.Read(dir, history.Query{Since: c.Start.Add(-c.Step), Samples: true}) {
		if errors.Is(err, history.ErrNewer) {
			return err
		} else if err != nil {
			continue
		}
		s := record.Sample
		for i := range s.GPUs {
			c.add(s.GPUs[i].Index, s.Time, s.Spacing, s.GPUs[i].Util, s.GPUs[i].MemoryUsed)
		}
	}
	return nil
}

func (c *chart) addHours(dir string) error {
	hours, err := report.Hours(dir, c.Start)
	for _, h := range hours {
		c.add(h.GPU, h.Start, time.Hour, h.Util, h.Memory)
	}
	return err
}
