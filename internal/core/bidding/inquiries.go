package bidding

import (
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

const cancelTable = effect.Table[model.OpenInquiry]("cancels") // by token, until its host has heard of it

// forgetAfter is how long a host is asked to end a job that its owner has given up on.
// By then the fleet has forgotten the host.
const forgetAfter = 7 * units.Day

// An inquiry is about an assignment that is not known to have arrived, or that is
// to be cancelled.
type inquiry struct {
	model.OpenInquiry
	due time.Time
}

// AskAfter inquires about an assignment until its host answers.
func (o *Owner) AskAfter(job int64, away model.Assignment, cancel bool) {
	q := model.OpenInquiry{Inquiry: model.Inquiry{Job: job, Token: away.Token, Cancel: cancel}, Watcher: away.Watcher}
	if cancel {
		q.Since = o.out.Now()
		cancelTable.Put(o.out, q.Token, q)
	}
	o.inquiries[q.Token] = &inquiry{OpenInquiry: q}
}

// Inquire sends the inquiries that are due.
func (o *Owner) Inquire() {
	now := o.out.Now()
	for _, token := range slices.Sorted(maps.Keys(o.inquiries)) {
		switch q := o.inquiries[token]; {
		case now.Before(q.due) || o.out.Failure() != nil:
		case q.Cancel && now.Sub(q.Since) > forgetAfter && !o.runs(q.Watcher, q.Job, token):
			o.dropInquiry(token)
		default:
			q.due = now.Add(CallTimeout + time.Second)
			o.out.AfterCommit(effect.Inquire{Watcher: q.Watcher, Inquiry: q.Inquiry})
		}
	}
}

func (o *Owner) dropInquiry(token string) {
	if q := o.inquiries[token]; q != nil && q.Cancel {
		cancelTable.DeleteLazily(o.out, token)
	}
	delete(o.inquiries, token)
}

// runs reports whether an assignment is the attempt that its job is in.
func (o *Owner) runs(watcher string, job int64, token string) bool {
	j, _ := o.book.Get(job)
	return j.State == model.Running && j.Away != nil && j.Away.Token == token && j.Away.Watcher == watcher
}

// Answered takes a host's answer to an inquiry.
func (o *Owner) Answered(from string, asked model.Inquiry, r model.Report) {
	if r.Stage == model.BidOpen {
		return
	}
	// A cancel that came meanwhile has yet to be heard.
	if q := o.inquiries[asked.Token]; q != nil && q.Inquiry == asked {
		o.dropInquiry(asked.Token)
	}
	o.apply(from, r)
}

// Reported takes a host's own report of an attempt's end.
func (o *Owner) Reported(from string, r model.Report) {
	o.dropInquiry(r.Token)
	o.apply(from, r)
}

// apply ignores a report about any but the attempt that is running.
func (o *Owner) apply(from string, r model.Report) {
	switch {
	case !o.runs(from, r.Job, r.Token):
	case r.Stage == model.NeverTaken:
		o.book.Unstart(r.Job)
	case r.Stage == model.Over && r.Progress.State.Ended():
		o.book.FinishAway(r.Job, r.Progress, r.Tail)
	}
}
