package config

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/notify"
)

// A view is an event as a template sees it: every field prints well by itself,
// and a stranger's text is already harmless.
type view struct {
	Type, ID, Host, Message, Rule, User, By, Lease string
	// Subject and Text are the default wording.
	Subject, Text string
	Time, Since   timeView
	// Duration runs from Since to Time.
	Duration  string
	Job       int64
	ExitCode  number
	GPUs      gpuList
	Processes []processView
}

type gpuView struct {
	Index                               int
	UUID, Name                          string
	Util, MemoryFree, MemoryTotal, Temp number
}

type processView struct {
	PID, GPU      int
	User, Command string
	Memory        number
}

func newView(m notify.Message) view {
	e := m.Event
	v := view{
		Type: string(e.Type), ID: e.ID, Host: text.Line(e.Host), Message: text.Line(e.Message),
		Rule: text.Line(e.Rule), User: text.Line(e.User), By: text.Line(e.By), Lease: text.Line(e.Lease),
		Subject: m.Subject, Text: m.Text, Time: timeView{e.Time.Local()}, Since: timeView{e.Since.Local()},
		Job: e.Job, ExitCode: numberOf(e.ExitCode),
	}
	if !e.Since.IsZero() {
		v.Duration = units.FormatDuration(e.Time.Sub(e.Since))
	}
	for _, index := range e.GPUs {
		var c event.Card
		if i := slices.IndexFunc(e.Cards, func(c event.Card) bool { return c.Index == index }); i >= 0 {
			c = e.Cards[i]
		}
		v.GPUs = append(v.GPUs, gpuView{
			index, text.Line(c.UUID), text.Line(c.Name),
			numberOf(c.Util), numberOf(c.MemoryFree), numberOf(c.MemoryTotal), numberOf(c.Temp),
		})
	}
	for _, p := range e.Processes {
		v.Processes = append(v.Processes, processView{p.PID, p.GPU, text.Line(p.User), text.Line(p.Command), numberOf(p.Memory)})
	}
	return v
}

func (g gpuView) String() string { return strconv.Itoa(g.Index) }

type gpuList []gpuView

func (l gpuList) String() string {
	indices := make([]int, len(l))
	for i, g := range l {
		indices[i] = g.Index
	}
	return text.Indices(indices)
}

type timeView struct{ time.Time }

func (t timeView) String() string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}

// A number is a reading, and NaN if it was unavailable.
type number float64

func numberOf[T int | float64](p *T) number {
	if p == nil {
		return number(math.NaN())
	}
	return number(*p)
}

// Known reports whether there was a reading.
func (n number) Known() bool { return !math.IsNaN(float64(n)) }

func (n number) String() string {
	if !n.Known() {
		return "unknown"
	}
	return strconv.FormatFloat(float64(n), 'f', 0, 64)
}

// Size writes MiB with a unit that suits them.
func (n number) Size() string {
	if !n.Known() {
		return n.String()
	}
	return units.FormatSize(float64(n))
}
