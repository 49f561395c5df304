package terminal

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/internal/watcher"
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
func Queue(w io.Writer, jobs []watcher.JobView, o QueueOptions, style Style) error {
	t := Table{Columns: []Column{
		{Title: "ID"}, {Title: "NAME"}, {Title: "USER"}, {Title: "STATE"}, {Title: "GPUS"}, {Title: "TIME", Right: true}, {Title: "NOTE", Wrap: true},
	}}
	for len(jobs) > 0 {
		n := 1
		for !o.Expand && n < len(jobs) && jobs[n].Sweep != 0 && jobs[n].Sweep == jobs[0].Sweep && jobs[n].Owner == jobs[0].Owner {
			n++
		}
		t.Add(queueRow(jobs[:n], o)...)
		jobs = jobs[n:]
	}
	return t.Write(w, style)
}

var stateTones = map[model.State]Tone{
	model.Queued: Accent, model.Paused: Warn, model.Running: Good, model.Succeeded: Faint,
	model.Failed: Bad, model.Cancelled: Faint, model.TimedOut: Bad, model.Lost: Bad,
}

// queueRow draws one job, or a sweep as the job of it that matters most.
func queueRow(jobs []watcher.JobView, o QueueOptions) []Cell {
	urgency := []model.State{model.Running, model.Queued, model.Paused, model.Lost, model.Failed, model.TimedOut, model.Cancelled, model.Succeeded}
	j := slices.MinFunc(jobs, func(a, b watcher.JobView) int { return slices.Index(urgency, a.State) - slices.Index(urgency, b.State) })
	id, name, note := strconv.FormatInt(j.ID, 10), j.Name, j.Reason
	if j.GuestOf != "" {
		note = strings.TrimSuffix("for "+j.GuestOf+"; "+note, "; ")
	}
	if len(jobs) == 1 && j.Sweep != 0 && len(j.Command) > 0 {
		note = strings.TrimPrefix(note+"; "+text.Shell(j.Command), "; ") // what sets it apart from its siblings
	}
	if len(jobs) > 1 {
		id = fmt.Sprintf("%d-%d", jobs[0].ID, jobs[len(jobs)-1].ID)
		name, note = sweepName(jobs), sweepNote(jobs)
	}
	if o.Fleet {
		id = j.Owner + ":" + id
	}
	const longestName = 24
	if runes := []rune(name); len(runes) > longestName {
		name = string(runes[:longestName-1]) + "…"
	}
	return []Cell{
		Strong.Cell(id), Plain.Cell(name), Plain.Cell(j.User), stateTones[j.State].Cell(string(j.State)),
		whereCell(jobs, j), Plain.Cell(elapsed(j, o.Now)), Plain.Cell(note),
	}
}

// sweepName returns the words with which all the names begin.
func sweepName(jobs []watcher.JobView) string {
	first, _, _ := strings.Cut(jobs[0].Name, " ")
	if slices.ContainsFunc(jobs, func(j watcher.JobView) bool { return !strings.HasPrefix(j.Name, first) }) {
		return first + " …"
	}
	return first
}

func sweepNote(jobs []watcher.JobView) string {
	counts, reason := map[model.State]int{}, ""
	for _, j := range jobs {
		counts[j.State]++
		if reason == "" && j.State.Waiting() {
			reason = "; " + j.Reason
		}
	}
	// Successes must not hide that work was cut short.
	if i := slices.IndexFunc(jobs, func(j watcher.JobView) bool { return j.State == model.Succeeded && j.Reason != "" }); i >= 0 && reason == "" {
		reason = fmt.Sprintf("; job %d: %s", jobs[i].ID, jobs[i].Reason)
	}
	return model.Tally(counts) + reason
}

// whereCell names the GPUs that jobs in the state of j have, or how many j wants.
func whereCell(jobs []watcher.JobView, j watcher.JobView) Cell {
	if j.Started == nil {
		return Faint.Cell(fmt.Sprintf("wants %d", j.Wants))
	}
	var gpus []int
	for _, other := range jobs {
		if other.State == j.State && other.Host != j.Host {
			return Plain.Cell("fleet")
		} else if other.State == j.State {
			gpus = append(gpus, other.GPUs...)
		}
	}
	slices.Sort(gpus)
	where := text.Indices(slices.Compact(gpus))
	if j.Host != j.Owner {
		where = strings.TrimSuffix(j.Host+":"+where, ":")
	}
	if where == "" {
		return Faint.Cell("none")
	}
	return Plain.Cell(where)
}

// elapsed is how long a job has waited, has run, or ran.
func elapsed(j watcher.JobView, now time.Time) string {
	from := j.Submitted
	if j.Started != nil {
		from = *j.Started
	}
	if j.Ended != nil {
		now = *j.Ended
	}
	return units.FormatDuration(now.Sub(from).Round(time.Second))
}

// Standing draws why a job waits.
func Standing(w io.Writer, s watcher.JobStanding) error {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(text.Line(fmt.Sprintf(format, args...)) + "\n") }
	j := s.Job
	state := "is " + string(j.State)
	if j.State.Ended() {
		state = "has ended as " + string(j.State)
	}
	line("%s", strings.TrimSuffix(fmt.Sprintf("Job %d (%s) of %s %s: %s", j.ID, j.Name, j.User, state, j.Reason), ": "))
	if j.State == model.Running && len(j.GPUs) > 0 {
		line("It has %s on %s.", text.GPUs(j.GPUs), j.Host)
	}
	for _, h := range s.Hosts {
		line("")
		if h.Place > 0 {
			line("On %s it is number %d in line: %s", h.Host, h.Place, h.Reason)
		} else {
			line("On %s: %s", h.Host, h.Reason)
		}
		for _, obstacle := range h.Obstacles {
			line("  GPU %d: %s", obstacle.GPU, obstacle.Text)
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
