package core

import (
	"github.com/gpuwatch/gpuwatch/internal/core/bidding"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// A Peer is another watcher that has called, and where the answer goes. Only an
// answer that has been committed reaches it.
type Peer struct {
	Call     effect.Call
	ID, Host string
}

// BidReceived asks this watcher for a job. The reply has the Award and its Submission.
type BidReceived struct {
	Peer
	Bid model.Bid
}

func (in BidReceived) apply(s *State) {
	reply := effect.Reply{Call: in.Call, Err: model.Unavailable.Errorf("%s cannot assign a job now", s.self.Host)}
	if s.out.Failure() == nil {
		reply.Err = nil
		to := model.Assignment{Watcher: in.ID, Host: in.Host, Token: in.Bid.Token}
		reply.Award, reply.Submission = s.fleet.owner.Award(to, in.Bid, func(id int64) bool {
			r, _ := s.line.Get(id)
			return r.Draft != ""
		})
	}
	s.out.Reply(reply)
}

// ReportReceived tells this watcher how its attempt ended on another.
type ReportReceived struct {
	Peer
	Report model.Report
}

func (in ReportReceived) apply(s *State) {
	s.fleet.owner.Reported(in.ID, in.Report)
	s.out.Reply(effect.Reply{Call: in.Call})
}

// InquiryAnswered is the outcome of effect.Inquire.
type InquiryAnswered struct {
	Watcher string
	Inquiry model.Inquiry
	Report  model.Report
}

func (in InquiryAnswered) apply(s *State) { s.fleet.owner.Answered(in.Watcher, in.Inquiry, in.Report) }

// Offered is all that other watchers offer now, by their ids.
type Offered struct{ Postings map[string]model.Posting }

func (in Offered) apply(s *State) {
	if s.fleet.bidder.Consider(in.Postings) {
		s.sampling.RequestSample()
	}
}

// Invited says that another watcher has an offer for this host alone.
type Invited struct{}

func (Invited) apply(s *State) {
	s.fleet.bidder.Attend()
	s.listenIfRoom()
}

// Vetted is the outcome of effect.Vet: who would run the jobs, or what this host lacks.
type Vetted struct {
	Owner   string
	Kind    model.JobKind
	Account *model.Account
	Err     error
}

func (in Vetted) apply(s *State) {
	able := in.Err == nil && s.CheckHere(model.Caller{User: in.Kind.User}, in.Kind.Need) == nil
	if s.fleet.bidder.Vetted(in.Owner, in.Kind, in.Account, able) {
		s.sampling.RequestSample()
	}
}

// BidAnswered is the outcome of effect.Bid.
type BidAnswered struct {
	Token string
	Award model.Award
	Err   error
}

func (in BidAnswered) apply(s *State) {
	win, won := s.fleet.bidder.Answered(in.Token, in.Award, in.Err)
	if !won || s.stopping {
		s.leases.Discard(in.Token)
		s.sampling.RequestSample()
		return
	}
	award, env := in.Award, in.Award.Environment
	env.MaxOpenFiles = 0 // what the user may have on another host says nothing about this one
	if win.Account != nil {
		env.GID, env.Groups = win.Account.GID, win.Account.Groups
	}
	guest := model.Submission{
		ID: s.newIDs(1), User: win.User, Submitted: s.out.Now(), Terms: award.Terms.ForGuest(),
		Origin: &model.Origin{Assignment: model.Assignment{Watcher: win.Owner, Host: award.Owner, Token: in.Token}, Job: award.Job, Attempt: award.Attempt, Tail: award.Tail},
	}
	guest.Need = win.Need
	s.jobs.AddGuest(guest, env, award.Command)
	draft, _ := s.leases.Get(in.Token)
	s.beginAttempt(guest.ID, draft.Lease)
}

// InquiryReceived asks this watcher about an assignment. The reply has the Report.
type InquiryReceived struct {
	Peer
	Inquiry model.Inquiry
}

func (in InquiryReceived) apply(s *State) {
	q := in.Inquiry
	report := model.Report{Job: q.Job, Token: q.Token, Stage: model.NeverTaken}
	if j, here := s.fleet.guests.Get(in.ID, q.Token); here {
		if q.Cancel {
			_ = s.cancelJob(j.ID, false) // refused only if it is over
			j, _ = s.jobs.Get(j.ID)
		}
		report = bidding.ReportOn(&j)
	} else if s.fleet.bidder.Open(q.Token) {
		report.Stage = model.BidOpen
	}
	s.out.Reply(effect.Reply{Call: in.Call, Report: report})
}

// ReportAnswered is the outcome of effect.Report.
type ReportAnswered struct {
	Token string
	Err   error
}

func (in ReportAnswered) apply(s *State) { s.fleet.guests.Answered(in.Token, in.Err) }
