package jobs

import (
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/notify"
)

// notifyOfEnd serves --notify: a job's end, or a sweep's first failure and its summary.
func (k *Book) notifyOfEnd(j *entry, e event.Event) {
	b := j.batch
	if len(b.Notify) == 0 {
		return
	}
	details := j.details()
	j.tail = ""
	if !b.sweep() {
		k.notify(b, e, details)
		return
	}
	if j.State != model.Succeeded && j.State != model.Cancelled && !b.FailureSent {
		b.FailureSent = true
		k.saveBatch(b)
		k.notify(b, e, details+"\nFurther failures of this sweep will be in its summary.")
	}
	if b.open == 0 && !slices.ContainsFunc(b.jobs, func(other *entry) bool { return !other.over() }) {
		k.notify(b, b.summary(), "")
	}
}

// Warn sends an event about a running job to a submitter who asked for messages.
func (k *Book) Warn(id int64, e event.Event) { k.notify(k.byID[id].batch, e, "") }

func (k *Book) notify(b *batch, e event.Event, details string) {
	if e.ID == "" {
		e = k.out.Complete(e)
	}
	m := notify.Compose(e)
	m.Text = strings.TrimRight(m.Text, "\n") + details
	m.Buttons = b.buttons(e)
	for _, via := range b.Notify {
		k.sender.Send(model.Delivery{Notifier: via, Message: m, Requested: true}, []string{config.Owner})
	}
}

// details are lines for the submitter's eyes alone, which no event carries.
func (j *entry) details() (lines string) {
	if j.PeakMemory > 0 {
		lines += "\nPeak GPU memory: " + units.FormatSize(j.PeakMemory)
	}
	if j.tail != "" {
		lines += "\nThe log ends:\n" + j.tail
	}
	return lines
}

func (b *batch) summary() event.Event {
	counts, leftBehind := map[model.State]int{}, 0
	e := event.Event{Type: event.JobSucceeded, Job: b.ID, User: b.User.Name, Since: b.Submitted}
	for _, j := range b.jobs {
		counts[j.State]++
		if j.State != model.Succeeded {
			e.Type = event.JobFailed
		} else if j.Reason != "" && !j.Warned { // such a success has no other reason
			leftBehind++
		}
	}
	e.Message = b.String() + " has ended: " + model.Tally(counts)
	if leftBehind > 0 {
		e.Message += "; gpuwatch ended processes that " + text.Count(leftBehind, "job") + " left behind"
	}
	return e
}

// cleanTail keeps the last lines of a log's end, as a terminal would show them.
func cleanTail(end string) string {
	const maxLines, maxLineBytes = 10, 200
	lines := strings.Split(strings.TrimRight(end, "\r\n"), "\n")
	lines = lines[max(0, len(lines)-maxLines):]
	for i, line := range lines {
		line = strings.TrimRight(line, "\r")
		line = line[strings.LastIndexByte(line, '\r')+1:] // a progress bar's last state
		lines[i] = text.Line(strings.ReplaceAll(line[:min(len(line), maxLineBytes)], "\t", "    "))
	}
	return strings.Join(lines, "\n")
}
