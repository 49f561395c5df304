package terminal

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// Details draws one job. flags are its terms, as submit would be given them.
func Details(w io.Writer, d model.JobDetails, flags []string, now time.Time, style Style) error {
	state := "is " + string(d.State)
	switch {
	case d.State == model.RunEnded:
		state = "has ended"
	case d.State.Ended():
		state = "has ended as " + string(d.State)
	}
	lines := []string{text.Line(strings.TrimSuffix(fmt.Sprintf("Job %d (%s) of %s %s: %s", d.ID, d.Name, d.User, state, d.Reason), ": ")), ""}
	field := func(name, value string) {
		if value != "" {
			lines = append(lines, style.paint(fmt.Sprintf("%-11s", name), Strong)+text.Line(value))
		}
	}
	field("Cause", d.Cause)
	field("Progress", d.Progress)
	field("Command", text.Shell(d.Command))
	field("Folder", d.Folder)
	field("Commit", commit(d.Git))
	field("Script", script(&d))
	field("Needs", text.Shell(flags))
	field("Sweep", sweep(&d))
	field("Runs for", d.GuestOf)
	field("Submitted", units.FormatTime(d.Submitted, now))
	field("Forecast", ExpectedStart(d.ExpectedStart, now))
	if d.InTerminal && d.Started != nil {
		field("Ran", fmt.Sprintf("%s, with %s", elapsed(d.JobView, now), text.GPUs(d.GPUs)))
	}
	field("Log", logPlace(&d))
	if len(d.Attempts) > 0 {
		lines = append(append(lines, ""), attempts(&d, now).lines(style)...)
	}
	return writeLines(w, lines)
}

func commit(c model.Checkout) string {
	if c.Modified {
		return c.Commit + ", with changes that were not committed"
	}
	return c.Commit
}

func script(d *model.JobDetails) string {
	if d.ScriptChanged {
		return d.Script + " was changed between submit and start"
	}
	return d.Script
}

func sweep(d *model.JobDetails) string {
	if d.Sweep == 0 {
		return ""
	}
	parts := []string{fmt.Sprintf("jobs %d-%d", d.Sweep, d.Sweep+int64(d.SweepSize)-1)}
	for _, p := range d.Params {
		parts = append(parts, p.Name+"="+string(p.Text))
	}
	return strings.Join(parts, ", ")
}

func logPlace(d *model.JobDetails) string {
	switch {
	case d.LogError != "":
		return strings.TrimPrefix(d.Log+", ", ", ") + "not read: " + d.LogError
	case d.Log != "" && d.Started != nil && d.Host != d.Owner:
		return d.Host + ":" + d.Log
	}
	return d.Log
}

func attempts(d *model.JobDetails, now time.Time) *Table {
	t := &Table{Columns: []Column{
		{Title: "ATTEMPT"}, {Title: "STATE"}, {Title: "GPUS"}, {Title: "STARTED"}, {Title: "TIME", Right: true}, {Title: "NOTE", Wrap: true},
	}}
	for _, a := range d.Attempts {
		j := model.JobView{Host: a.Host, Owner: d.Owner, GPUs: a.GPUs, Started: &a.Started, Ended: a.Ended}
		note := withFindings(a.Reason, a.Findings)
		if a.PeakMemory > 0 {
			note += "; peak GPU memory " + units.FormatSize(a.PeakMemory)
		}
		if a.ScriptChanged {
			note += "; the script had changed"
		}
		t.Add(Plain.Cell(strconv.Itoa(a.Attempt)), stateTones[a.State].Cell(string(a.State)), whereCell([]model.JobView{j}, j),
			Plain.Cell(units.FormatTime(a.Started, now)), Plain.Cell(elapsed(j, now)), Plain.Cell(strings.TrimPrefix(note, "; ")))
	}
	return t
}
