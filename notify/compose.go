package notify

import (
	"fmt"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const (
	maxSubject = 150 // characters
	maxListed  = 16  // GPUs, and processes
)

// Compose gives an event its default wording: a first line that is enough for
// a lock screen, then a line for each GPU, process and further fact.
func Compose(e event.Event) Message {
	lines := []string{headline(e)}
	lines = append(lines, list(e.Cards, cardLine)...)
	if len(e.Cards) == 0 && len(e.GPUs) > 0 {
		lines = append(lines, "On: "+text.GPUs(e.GPUs))
	}
	lines = append(lines, list(e.Processes, processLine)...)
	lines = append(lines, facts(e)...)
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	return Message{Event: e, Subject: title(headline(e)), Text: strings.Join(lines, "\n")}
}

func headline(e event.Event) string {
	what := e.Message
	if what == "" {
		what = string(e.Type)
	}
	if e.Host == "" {
		return what
	}
	return e.Host + ": " + what
}

func list[T any](items []T, line func(T) string) []string {
	var lines []string
	for i, item := range items {
		if i == maxListed {
			return append(lines, fmt.Sprintf("and %d more", len(items)-i))
		}
		lines = append(lines, line(item))
	}
	return lines
}

// cardLine leaves out readings that are unavailable, which must not read as 0.
func cardLine(c event.Card) string {
	var parts []string
	if c.Name != "" {
		parts = append(parts, c.Name)
	}
	if c.MemoryFree != nil {
		free := units.FormatSize(*c.MemoryFree) + " free"
		if c.MemoryTotal != nil {
			free += " of " + units.FormatSize(*c.MemoryTotal)
		}
		parts = append(parts, free)
	}
	if c.Util != nil {
		parts = append(parts, fmt.Sprintf("%.0f%% busy", *c.Util))
	}
	if c.Temp != nil {
		parts = append(parts, fmt.Sprintf("%.0f °C", *c.Temp))
	}
	if len(parts) == 0 {
		parts = []string{"no readings"}
	}
	return fmt.Sprintf("GPU %d: %s", c.Index, strings.Join(parts, ", "))
}

func processLine(p event.Process) string {
	line := fmt.Sprintf("PID %d on GPU %d", p.PID, p.GPU)
	if p.Command != "" {
		line += ": " + p.Command
	}
	if p.User != "" {
		line += " (" + p.User + ")"
	}
	if p.Memory != nil {
		line += ", " + units.FormatSize(*p.Memory)
	}
	return line
}

func facts(e event.Event) []string {
	var lines []string
	if e.Job != 0 {
		lines = append(lines, fmt.Sprintf("Job: %d", e.Job))
	}
	if e.ExitCode != nil {
		lines = append(lines, fmt.Sprintf("Exit code: %d", *e.ExitCode))
	}
	if e.User != "" {
		lines = append(lines, "User: "+e.User)
	}
	if e.Lease != "" {
		lines = append(lines, "Lease: "+e.Lease)
	}
	switch held := e.Time.Sub(e.Since); {
	case !e.Since.IsZero() && held >= time.Second:
		lines = append(lines, fmt.Sprintf("Since: %s (%s)", clock(e.Since), units.FormatDuration(held)))
	case !e.Since.IsZero():
		lines = append(lines, "Since: "+clock(e.Since))
	case !e.Time.IsZero():
		lines = append(lines, "At: "+clock(e.Time))
	}
	if e.Rule != "" {
		lines = append(lines, "Rule: "+e.Rule)
	}
	return lines
}

func clock(t time.Time) string { return t.Local().Format("Mon 2 Jan 15:04 MST") }
