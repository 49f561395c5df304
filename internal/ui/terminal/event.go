package terminal

import (
	"fmt"
	"io"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// Event writes an event as one line. It is never cut, as it may go to a log.
func Event(w io.Writer, e event.Event, style Style) error {
	kind := text.Line(string(e.Type))
	padding := max(0, len(event.SamplerRecovered)-len(kind)) // the longest type
	_, err := fmt.Fprintf(w, "%s  %s%*s  %-8s  %s\n", style.paint(e.Time.Local().Format(time.DateTime), Faint),
		style.paint(kind, toneOf(e.Type)), padding, "", text.Line(e.User), text.Line(e.Message))
	return err
}

func toneOf(t event.Type) Tone {
	switch t {
	case event.JobFailed, event.JobTimedOut, event.JobLost, event.GPULost, event.GPUXid, event.GPUFaulty, event.SamplerFailed,
		event.NotifyFailed, event.ExecFailed, event.ConfigRejected, event.HostLost, event.StoreFailed:
		return Bad
	case event.RuleGaveUp, event.JobPaused, event.JobPreempted, event.JobCancelled, event.LeaseExpiring, event.LeaseReaped,
		event.LeaseIntruded, event.ProcessReaped, event.BookingBlocked, event.BookingIntruded:
		return Warn
	case event.JobSucceeded, event.GPURecovered, event.SamplerRecovered, event.HostRecovered, event.StoreRecovered:
		return Good
	case event.RuleFired, event.RuleRepeated, event.JobRunning, event.LeaseAcquired:
		return Accent
	}
	return Plain
}
