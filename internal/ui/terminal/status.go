package terminal

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Status draws a host: its GPUs, who holds each, and their processes.
func Status(w io.Writer, s *sampler.Snapshot, style Style) error {
	style.Width = min(style.width(), 110) // any wider and the eye loses the row
	rule := []string{style.paint(strings.Repeat("─", style.Width), Faint)}
	lines := slices.Concat(heading(s, style), rule, gpuLines(s, style))
	if processes := processTable(s); len(processes.rows) > 0 {
		lines = slices.Concat(lines, rule, processes.lines(style))
	}
	if warning := model.SlowDriver(s.Took); warning != "" {
		lines = append(lines, rule...)
		for _, clause := range clauses(Warn, warning) {
			line, _ := style.joinCells(style.Width, clause...)
			lines = append(lines, line)
		}
	}
	return writeLines(w, lines)
}

// clauses gives a problem and its cure a line each, so that the cure is not cut off.
func clauses(tone Tone, message string) (lines [][]Cell) {
	for clause := range strings.SplitSeq(message, "; ") {
		lines = append(lines, []Cell{tone.Cell(clause)})
	}
	return lines
}

// barWidth gives the bars a share of what the figures leave.
func barWidth(style Style) int { return max(0, min(20, (style.Width-60)/2)) }

func heading(s *sampler.Snapshot, style Style) []string {
	title := []Cell{Strong.Cell(s.Host)}
	if s.Simulated {
		title = slices.Insert(title, 0, Banner.Cell("[SIMULATED]"))
	}
	if s.Driver != "" {
		title = append(title, Faint.Cell("driver "+string(s.Driver)))
	}
	load := func(name string, r sampler.Reading) Cell {
		return level(r, 60, 90).Cell(name + " " + percentGauge(r, barWidth(style)).Text)
	}
	var jobs string
	if _, watched := s.Queued.Get(); watched {
		jobs = number("%.0f", s.Running) + " running, " + number("%.0f", s.Queued) + " queued"
	}
	return []string{
		justify(style, title, Faint.Cell(s.Time.Local().Format(time.DateTime))),
		justify(style, []Cell{load("CPU", s.CPU), load("RAM", s.RAM)}, Accent.Cell(jobs)),
	}
}

// justify puts cells at both ends of a line.
func justify(style Style, left []Cell, right Cell) string {
	end, endWidth := style.joinCells(style.Width/2, right)
	start, startWidth := style.joinCells(style.Width-endWidth-1, left...)
	return strings.TrimRight(start+strings.Repeat(" ", max(1, style.Width-startWidth-endWidth))+end, " ")
}

// gpuLines gives each GPU a row of readings, and under it a line for each thing
// that keeps it from being free.
func gpuLines(s *sampler.Snapshot, style Style) []string {
	if len(s.GPUs) == 0 {
		return []string{"The driver shows no GPUs."}
	}
	table := Table{Columns: []Column{
		{Title: "GPU", Right: true}, {Title: "NAME", Shrink: true}, {Title: "TEMP", Right: true},
		{Title: "POWER", Right: true}, {Title: "UTIL"}, {Title: "MEMORY"},
	}}
	devices, memoryWidth := devicesOf(s), 0
	for _, d := range devices {
		memoryWidth = max(memoryWidth, len(memoryLabel(d.GPU)))
	}
	for _, d := range devices {
		row := []Cell{Strong.Cell(d.number), Plain.Cell(d.name), {}, {}, {}}
		if !d.isInstance() {
			row[2], row[3] = level(d.Temp, 75, 85).Cell(number("%.0f°C", d.Temp)), Plain.Cell(powerLabel(d.GPU))
			row[4] = percentGauge(d.Util, barWidth(style))
		}
		table.Add(append(row, gauge(percentOf(d.MemoryUsed, d.MemoryTotal), barWidth(style), fmt.Sprintf("%*s", memoryWidth, memoryLabel(d.GPU))))...)
	}
	const indent = "     "
	rows := table.lines(style)
	lines := []string{rows[0]}
	for i, d := range devices {
		lines = append(lines, rows[i+1])
		notes := notes(d.host, d.GPU)
		if len(notes) == 0 && !style.Terminal {
			notes = [][]Cell{{Good.Cell("nobody on it")}} // never "free": that is for rules to decide
		}
		for _, note := range notes {
			line, _ := style.joinCells(style.Width-len(indent), note...)
			lines = append(lines, indent+line)
		}
	}
	return lines
}

// A device is a card or a MIG instance, with the host as it looks from there.
type device struct {
	*sampler.GPU
	host         *sampler.Snapshot
	number, name string
}

func (d device) isInstance() bool { return mig.IsInstance(d.UUID) }

// devicesOf returns the cards, each followed by its instances. Those have its users.
func devicesOf(s *sampler.Snapshot) (devices []device) {
	for _, card := range s.GPUs {
		views, host := mig.ViewsOf(s, &card), s
		if len(views) > 0 {
			card.Processes, host = []sampler.Process{}, &sampler.Snapshot{}
		}
		devices = append(devices, device{&card, host, strconv.Itoa(card.Index), modelName(&card)})
		for _, view := range views {
			devices = append(devices, device{view.GPU(), view.Snapshot, view.Number(), "MIG " + view.Profile})
		}
	}
	return devices
}

// modelName leaves out the brand.
func modelName(gpu *sampler.GPU) string {
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(gpu.Name, "NVIDIA "), "GeForce "), unknown)
}

// problem says what is wrong with a GPU, if anything is.
func problem(gpu *sampler.GPU) Cell {
	switch why := gpu.Unfit(); {
	case gpu.Error != "" || gpu.Fault != "":
		return Bad.Cell(why)
	case why == "" && gpu.Processes == nil:
		return Warn.Cell("its process list is unknown")
	default:
		return Warn.Cell(why)
	}
}

// notes says who has a GPU and what is wrong with it.
func notes(s *sampler.Snapshot, gpu *sampler.GPU) [][]Cell {
	var notes [][]Cell
	if p := problem(gpu); p.Tone == Bad {
		notes = clauses(p.Tone, p.Text)
	} else if p.Text != "" {
		notes = [][]Cell{{p}}
	}
	for i := range s.Leases {
		if lease := &s.Leases[i]; slices.Contains(lease.GPUs, gpu.Index) {
			notes = append(notes, leaseNote(lease, s.Time))
		}
	}
	if users := outsiders(gpu); len(users) > 0 {
		note := []Cell{Warn.Cell("in use by " + strings.Join(users, ", "))}
		if s.Leased(gpu.Index) {
			note = []Cell{Bad.Cell("also in use by " + strings.Join(users, ", ")), Faint.Cell("without a lease")}
		}
		notes = append(notes, note)
	}
	return notes
}

func leaseNote(lease *sampler.Lease, now time.Time) []Cell {
	verb, details := "leased by ", []string{}
	if lease.Job != nil || lease.PID != nil {
		details = append(details, holder(lease, now))
	}
	if lease.Booking != 0 {
		verb, details = "booked by ", append(details, holder(lease, now))
	}
	if lease.Shared {
		verb, details = "shared by ", append(details, units.FormatSize(lease.Memory))
	}
	if !lease.Since.IsZero() && !onlyLock(lease) {
		details = append(details, "for "+age(lease.Since, now))
	}
	if lease.Expires != nil {
		details = append(details, age(now, *lease.Expires)+" left")
	}
	return []Cell{Accent.Cell(verb + userName(lease.User)), Faint.Cell(strings.Join(details, ", ")), Plain.Cell(lease.Note)}
}

func outsiders(gpu *sampler.GPU) []string {
	var users []string
	for i := range gpu.Processes {
		if p := &gpu.Processes[i]; p.Outsider() && !slices.Contains(users, userName(p.User)) {
			users = append(users, userName(p.User))
		}
	}
	return users
}

func userName(user sampler.Text) string { return cmp.Or(string(user), "an unknown user") }

func processTable(s *sampler.Snapshot) *Table {
	table := &Table{Columns: []Column{
		{Title: "GPU", Right: true}, {Title: "PID", Right: true}, {Title: "USER", Shrink: true}, {Title: "MEMORY", Right: true},
		{Title: "UTIL", Right: true}, {Title: "TIME", Right: true}, {Title: "LEASE"}, {Title: "COMMAND", Shrink: true},
	}}
	for _, d := range devicesOf(s) {
		for _, p := range d.Processes {
			tone, memory := Plain, unknown
			if !p.Occupies() {
				tone = Faint
			}
			if mib, ok := p.Memory.Get(); ok {
				memory = units.FormatSize(mib)
			}
			table.Add(
				tone.Cell(d.number), tone.Cell(strconv.Itoa(p.PID)), tone.Cell(cmp.Or(string(p.User), unknown)),
				tone.Cell(memory), tone.Cell(number("%.0f%%", p.Util)), tone.Cell(age(p.Started, s.Time)),
				leaseCell(s, &p), tone.Cell(command(&p)),
			)
		}
	}
	return table
}

func leaseCell(s *sampler.Snapshot, p *sampler.Process) Cell {
	if p.Lease == "" {
		return Faint.Cell(absent)
	}
	for i := range s.Leases {
		if lease := &s.Leases[i]; lease.ID == p.Lease && lease.Job != nil {
			return Accent.Cell(holder(lease, s.Time))
		}
	}
	return Accent.Cell("yes")
}

func command(p *sampler.Process) string {
	s := cmp.Or(string(p.Command), unknown)
	if p.Kind == sampler.Graphics || p.Kind == sampler.MPS {
		s += " (" + string(p.Kind) + ")"
	}
	if p.Container != "" {
		s += " in " + p.Container
	}
	return s
}
