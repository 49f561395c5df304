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
)

// notifyOfEnd serves --notify: a job's end, or a sweep's first failure and its summary.
func (k *Book) notifyOfEnd(j *entry, e event.Event) {
	b := j.batch
	if len(b.Notify) == 0 {
		return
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
	m := messages.Compose(d)
	m.Buttons = b.buttons(d.Event)
	for _, via := range b.Notify {
		k.sender.Send(model.Delivery{Notifier: via, Message: m, Requested: true}, []string{config.Owner})
	}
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
