package notify

import (
	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
)

const maxSubject = 150 // characters

// Compose gives an event its default wording: a first line that is enough for
// a lock screen, then the GPUs and processes, and what the reader can do.
func Compose(e event.Event) Message {
	d := draft.Of(e, "")
	return Message{Event: e, Subject: d.Subject(), Text: d.Text()}
}
