package messages

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text/draft"
	"github.com/gpuwatch/gpuwatch/notify"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Observe takes the snapshot from which drafts get what their events lack.
func (s *Sender) Observe(snapshot *sampler.Snapshot) { s.latest = snapshot }

// Draft words an event for reader, with what this host knows of its GPUs and its lease.
func (s *Sender) Draft(e event.Event, reader string) draft.Draft {
	if s.latest == nil || e.Host != s.latest.Host {
		return draft.Of(e, reader)
	}
	known := e
	if len(e.Cards) == 0 && (e.Job == 0 || e.Lease != "") { // a job's GPUs may be another host's
		known.Cards = s.Models(e.GPUs)
	}
	d := draft.Of(known, reader)
	d.Event = e
	i := slices.IndexFunc(s.latest.Leases, func(l sampler.Lease) bool { return l.ID == e.Lease })
	if e.Type == event.LeaseExpiring && i >= 0 && s.latest.Leases[i].Expires != nil {
		d.WarnOfEnd(*s.latest.Leases[i].Expires, s.latest.Leases[i].PID != nil)
	}
	return d
}

// Models returns cards of this host, with their names and no readings.
func (s *Sender) Models(indices []int) (cards []event.Card) {
	if s.latest == nil {
		return nil
	}
	for _, gpu := range s.latest.GPUs {
		if slices.Contains(indices, gpu.Index) {
			cards = append(cards, event.Card{Index: gpu.Index, Name: gpu.Name})
		}
	}
	return cards
}

// Compose lays out a draft.
func Compose(d draft.Draft) notify.Message {
	return notify.Message{Event: d.Event, Subject: d.Subject(), SubjectRepeats: true, Text: d.Text(), Brief: d.Event.Message + d.Postscript()}
}
