package jobs

import (
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/messages"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/internal/text/logtail"
	"github.com/gpuwatch/gpuwatch/notify"
)

// notifyOfEnd serves --notify: a job's end, or a sweep's first failure and its summary.
func (k *Book) notifyOfEnd(j *entry, e event.Event) {
	b := j.batch
	if len(b.Notify) == 0 {
		return
	}
	if j.State == model.Failed {
		j.LastCause = j.Explain(logtail.Lines(j.tail))
		k.save(j)
	}
	d := k.draftEnd(j, e)
	j.tail = ""
	if !b.sweep() {
		k.notify(b, d)
		return
	}
	if j.State.IsFailure() && !b.FailureSent {
		b.FailureSent = true
		k.saveBatch(b)
		d.Facts = append(d.Facts, "Further failures of this sweep will be in its summary.")
		k.notify(b, d)
	}
	if b.open == 0 && !slices.ContainsFunc(b.jobs, func(other *entry) bool { return !other.over() }) {
		k.notify(b, k.draftSummary(b))
	}
}

// Warn sends an event about a running job to a submitter who asked for messages.
func (k *Book) Warn(id int64, e event.Event) {
	b := k.byID[id].batch
	k.notify(b, k.draft(b, e))
}

func (k *Book) notify(b *batch, d draft.Draft) {
	k.send(b.Notify, d, b.buttons(d.Event))
}

func (k *Book) send(notifiers []string, d draft.Draft, buttons []notify.Button) {
	m := messages.Compose(d)
	m.Buttons = buttons
	for _, via := range notifiers {
		k.sender.Send(model.Delivery{Notifier: via, Message: m, Requested: true}, []string{config.Owner})
	}
}

// cleanTail keeps the last lines of an attempt's output, as a terminal would show them.
// The line that names an error goes first if it came before those.
func cleanTail(end string) string {
	const maxLines, maxLineBytes = 10, 200
	var lines []string
	for _, line := range logtail.Lines(end) {
		if lines = append(lines, line); strings.HasPrefix(line, "gpuwatch: attempt") {
			lines = nil // those were an earlier one's
		}
	}
	kept := lines[max(0, len(lines)-maxLines):]
	if found := logtail.Error(lines); found != logtail.Error(kept) {
		kept = append([]string{found, "…"}, kept...)
	}
	for i, line := range kept {
		kept[i] = text.Line(text.Shorten(strings.ReplaceAll(line, "\t", "    "), maxLineBytes))
	}
	return strings.Join(kept, "\n")
}
