package effect

import "github.com/gpuwatch/gpuwatch/internal/core/model"

// Post replaces what this watcher offers to the fleet.
type Post struct {
	effect
	Posting model.Posting
}

// Listen turns the input Offered on or off. Turned on, it comes at once.
type Listen struct {
	effect
	On bool
}

// Invite tells a host that there is an offer for it alone. It has no outcome, for
// the host finds the offer in its turn anyway.
type Invite struct {
	effect
	Host string
}

// Vet looks for the user, folder and program of another watcher's jobs. Its outcome is Vetted.
type Vet struct {
	effect
	Owner string
	Kind  model.JobKind
}

// Bid offers GPUs to an owner. Its outcome is BidAnswered.
type Bid struct {
	effect
	Owner string
	Bid   model.Bid
}

// Inquire asks a host about an assignment. If it answers, the outcome is InquiryAnswered.
type Inquire struct {
	effect
	Watcher string
	Inquiry model.Inquiry
}

// Report tells an owner how its attempt ended. Its outcome is ReportAnswered.
type Report struct {
	effect
	Owner  string
	Report model.Report
}

// Survey reads the state of the fleet's hosts. Its outcome is Surveyed.
type Survey struct{ effect }
