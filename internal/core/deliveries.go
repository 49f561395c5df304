package core

import (
	"fmt"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// Delivered is news of a message: that it has arrived, or with Err that it has not.
type Delivered struct {
	Delivery model.Delivery
	Err      error
	// Delayed says that it will be tried again, and FirstFailure that this begins an outage.
	Delayed, FirstFailure bool
}

func (in Delivered) apply(s *State) {
	d := in.Delivery
	raise := func(format string) {
		about := d.Message.Event
		s.rules.RaiseFailure(event.Event{Type: event.NotifyFailed, Rule: about.Rule, Job: about.Job,
			Message: fmt.Sprintf(format, d.Notifier, about.Message, in.Err)})
	}
	if in.Delayed {
		s.sender.Delayed(d)
		if in.FirstFailure {
			raise("notifier %s could not send %q, and will keep trying: %v")
		}
		return
	}
	if in.Err != nil {
		raise("notifier %s has given up on %q: %v")
	}
	s.sender.Done(d, in.Err == nil)
	s.rules.Warned(d.ID, in.Err == nil)
}

// HookEnded is the outcome of effect.RunHook.
type HookEnded struct {
	Rule string
	Err  error
}

func (in HookEnded) apply(s *State) { s.rules.HookEnded(in.Rule, in.Err) }

// Summarized is the outcome of effect.Summarize: a table in plain text, and an HTML page.
type Summarized struct {
	Order model.ReportOrder
	Table string
	Page  []byte
	Err   error
}

func (in Summarized) apply(s *State) { s.rules.SendReport(in.Order, in.Table, in.Page, in.Err) }
