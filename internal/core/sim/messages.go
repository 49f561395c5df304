package sim

import (
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/notify"
)

// ShowOnlyMessages has transcripts show each message in full, and no events.
func (w *World) ShowOnlyMessages() { w.onlyMessages = true }

func (x *watcher) showMessage(d model.Delivery) {
	to := strings.Join(append([]string{d.Notifier}, d.Message.To...), " ")
	x.note("(message to %s: %s)", to, d.Message.Subject)
	if x.onlyMessages {
		x.printf("To: %s\n%s", to, Quote(d.Message))
	}
}

// Quote shows a message in full.
func Quote(m notify.Message) string {
	lines := []string{"Subject: " + m.Subject}
	for line := range strings.SplitSeq(m.Text, "\n") {
		lines = append(lines, strings.TrimRight("| "+line, " "))
	}
	for _, b := range m.Buttons {
		lines = append(lines, "["+b.Label+"]")
	}
	return strings.Join(lines, "\n")
}

// notice stands in for a worker that reports an event.
func (c *command) notice() {
	c.post(core.Noticed{Event: event.Event{Type: event.Type(c.word()), Host: c.options["host"], Message: c.options["message"]}})
}
