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
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/internal/ui/fold"
)

// QueueOptions say how Queue lays out its table.
type QueueOptions struct {
	// Expand gives each job of a sweep its own row.
	Expand bool
	// Fleet writes ids as HOST:ID.
	Fleet bool
	Now   time.Time
}

// Queue draws jobs, which are in order of owner and id. A reason is never cut.
func Queue(w io.Writer, jobs []model.JobView, o QueueOptions, style Style) error {
	t := Table{Columns: []Column{
		{Title: "ID"}, {Title: "NAME"}, {Title: "USER"}, {Title: "STATE"}, {Title: "GPUS"}, {Title: "TIME", Right: true}, {Title: "NOTE", Wrap: true},
	}}
	jobs = slices.Clone(jobs)
	for i := range jobs {
		jobs[i].Reason = withFindings(jobs[i].Reason, jobs[i].Findings)
	}
	rows := fold.Sweeps(jobs)
	if o.Expand {
		rows = slices.Chunk(fold.Row(jobs), 1)
	}
	for row := range rows {
		t.Add(queueRow(row, o)...)
	}
	return t.Write(w, style)
}

// withFindings adds to a reason what the log tells, unless it says that already.
func withFindings(reason string, f model.Findings) string {
	switch found := cmp.Or(f.Cause, f.Progress); {
	case strings.Contains(reason, found):
		return reason
	case strings.Contains(found, reason):
		return found
	default:
		return reason + ": " + found
	}
}

var stateTones = map[model.State]Tone{
	model.Queued: Accent, model.Paused: Warn, model.Running: Good, model.Succeeded: Faint,
	model.Failed: Bad, model.Cancelled: Faint, model.TimedOut: Bad, model.Lost: Bad,
}

// queueRow draws one job, or a sweep as the job of it that matters most.
func queueRow(jobs fold.Row, o QueueOptions) []Cell {
	j := jobs.Lead()
	id, name, note := strconv.FormatInt(j.ID, 10), jobs.Name(), j.Reason
	if j.Requeued > 0 {
		note = strings.TrimSuffix("requeued "+text.Count(j.Requeued, "time")+"; "+note, "; ")
	}
	if j.Preemptible && !j.State.Ended() {
		note = strings.TrimSuffix("preemptible; "+note, "; ")
	}
	if j.GuestOf != "" {
		note = strings.TrimSuffix("for "+j.GuestOf+"; "+note, "; ")
	}
	if len(jobs) == 1 && j.Sweep != 0 && len(j.Command) > 0 {
		note = strings.TrimPrefix(note+"; "+text.Shell(j.Command), "; ") // what sets it apart from its siblings
	}
	if len(jobs) > 1 {
		id, note = fmt.Sprintf("%d-%d", jobs[0].ID, jobs.Last()), sweepNote(jobs)
	}
	if start := ExpectedStart(j.ExpectedStart, o.Now); start != "" && j.ExpectedStart.Likely.After(o.Now) {
		note += "; " + start
	}
	if o.Fleet {
		id = j.Owner + ":" + id
	}
	const maxNameLength = 24
	if runes := []rune(name); len(runes) > maxNameLength {
		name = string(runes[:maxNameLength-1]) + "…"
	}
	return []Cell{
		Strong.Cell(id), Plain.Cell(name), Plain.Cell(j.User), stateTones[j.State].Cell(string(j.State)),
		whereCell(jobs, j), Plain.Cell(elapsed(j, o.Now)), Plain.Cell(note),
	}
}

// sweepNote counts the jobs in each state, and gives a reason for each state that has one.
func sweepNote(jobs fold.Row) string {
	var counts, reasons []string
	for i, g := range jobs.Groups() {
		counts = append(counts, g.Tally())
		switch {
		case g.Reason == "":
		case i == 0 && g.State.Waiting(): // why the sweep does not go on
			reasons = append(reasons, g.Reason)
		default:
			reasons = append(reasons, fmt.Sprintf("job %d: %s", g.Job, g.Reason))
		}
	}
	return strings.Join(slices.Insert(reasons, 0, strings.Join(counts, ", ")), "; ")
}

// whereCell names the GPUs that jobs in the state of their lead j have, or how many j wants.
func whereCell(jobs fold.Row, j model.JobView) Cell {
	if j.Started == nil {
		return Faint.Cell("wants " + cmp.Or(strings.Replace(j.MIG, mig.Any, "MIG", 1), strconv.Itoa(j.GPUCount)))
	}
	gpus, oneHost := jobs.GPUs()
	if !oneHost {
		return Plain.Cell("fleet")
	}
	where := text.Indices(gpus)
	if j.Host != j.Owner {
		where = strings.TrimSuffix(j.Host+":"+where, ":")
	}
	if where == "" {
		return Faint.Cell("none")
	}
	return Plain.Cell(where)
}

// elapsed is how long a job has waited, has run, or ran.
func elapsed(j model.JobView, now time.Time) string {
	from := j.Submitted
	if j.Started != nil {
		from = *j.Started
	}
	if j.Ended != nil {
		now = *j.Ended
	}
	return units.FormatDuration(now.Sub(from).Round(time.Second))
}

// JobIDs writes count ids from first on: for a person as a range, which every
// command takes, and for a program one to a line.
func JobIDs(w io.Writer, first int64, count int, style Style) error {
	if style.Terminal && count > 1 {
		return writeLines(w, []string{fmt.Sprintf("%d-%d", first, first+int64(count)-1)})
	}
	ids := make([]string, count)
	for i := range ids {
		ids[i] = strconv.FormatInt(first+int64(i), 10)
	}
	return writeLines(w, ids)
}

// Standing draws why a job waits.
func Standing(w io.Writer, s model.JobStanding) error {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(text.Line(fmt.Sprintf(format, args...)) + "\n") }
	j := s.Job
	state := "is " + string(j.State)
	if j.State.Ended() {
		state = "has ended as " + string(j.State)
	}
	line("%s", strings.TrimSuffix(fmt.Sprintf("Job %d (%s) of %s %s: %s", j.ID, j.Name, j.User, state, j.Reason), ": "))
	if start := ExpectedStart(j.ExpectedStart, time.Now()); start != "" {
		line("It is %s.", start)
	}
	if j.State == model.Running && len(j.GPUs) > 0 {
		line("It has %s on %s.", mig.Name(j.GPUs, j.Devices), j.Host)
	}
	for _, h := range s.Hosts {
		line("")
		if h.Place > 0 {
			line("On %s it is number %d in line: %s", h.Host, h.Place, h.Reason)
		} else {
			line("On %s: %s", h.Host, h.Reason)
		}
		for _, obstacle := range h.Obstacles {
			line("  %s: %s", obstacle.Place(), obstacle.Text)
		}
		if h.When == nil {
			continue
		}
		line("  --when %s", h.When.When)
		for _, finding := range h.When.Subjects {
			for _, clause := range finding.Clauses {
				line("    %s: %s is %s (%s)", finding.Subject, clause.Text, clause.Truth, strings.Join(clause.Values, "; "))
			}
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
