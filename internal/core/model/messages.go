package model

import (
	"encoding/json"
	"time"
)

// A JobKind is all that decides whether a host can run a job. Jobs that agree in
// it are offered as one, and the owner picks which of them a bid gets.
type JobKind struct {
	Offer
	User    User `json:"user"`
	Need    Need `json:"need"`
	Program Raw  `json:"program"`
	// Sweep is set if it has a --max-running.
	Sweep int64 `json:"sweep,omitempty"`
	// Features are those of its terms.
	Features []string `json:"features,omitempty"`
}

// Key is the same for kinds that are the same.
func (k JobKind) Key() string {
	data, _ := json.Marshal(k) // it has been stored or sent as JSON
	return string(data)
}

// A Posting is what an owner offers to the fleet.
type Posting struct {
	Serial Serial      `json:"serial"`
	Offers []ReadyJobs `json:"offers"`
	// Featured holds the kinds that have features, out of the first release's sight.
	Featured []ReadyJobs `json:"featured,omitempty"`
}

// A Serial numbers an owner's postings. A posting and the answer to a bid may
// overtake each other, and it tells which of them is newer.
type Serial struct {
	Run    string `json:"run"`
	Number int64  `json:"number"`
}

// After reports whether s is newer than other, as far as can be told.
func (s Serial) After(other Serial) bool { return s.Run != other.Run || s.Number > other.Number }

// ReadyJobs are those of one kind that could start now.
type ReadyJobs struct {
	JobKind
	Ready []FleetTime `json:"ready"`
}

// A FleetTime is when a job was submitted, in microseconds on Redis's clock. A
// host whose own clock is wrong thus neither gains nor loses places in line.
type FleetTime int64

// FleetTimeOf converts from a clock that Redis's is ahead of by skew.
func FleetTimeOf(t time.Time, skew time.Duration) FleetTime {
	return FleetTime(t.Add(skew).UnixMicro())
}

// Local undoes FleetTimeOf.
func (t FleetTime) Local(skew time.Duration) time.Time { return time.UnixMicro(int64(t)).Add(-skew) }

// A Bid says that its sender holds GPUs for one job of a kind.
type Bid struct {
	Kind  JobKind `json:"offer"`
	Token string  `json:"token"`
	GPUs  []int   `json:"gpus"`
	// Devices and Fraction are the UUIDs and the Fraction of its lease.
	Devices  []string `json:"devices,omitempty"`
	Fraction float64  `json:"fraction,omitempty"`
}

// An Award answers a Bid. If that won nothing, only Serial is set.
type Award struct {
	Owner       string         `json:"owner"`
	Job         int64          `json:"job"`
	Attempt     int            `json:"attempt,omitempty"`
	Command     Command        `json:"command"`
	Environment JobEnvironment `json:"setting"`
	// Terms come from ForGuest. The first release sends none.
	Terms Terms `json:"terms,omitzero"`
	// Tail is set if the owner wants the end of the log with the result.
	Tail bool `json:"tail"`
	// Left is the jobs of its kind that could start after it.
	Left []FleetTime `json:"left"`
	// Serial is the latest posting's.
	Serial Serial `json:"serial"`
}

// An Inquiry asks a host what became of an assignment, and may cancel it.
type Inquiry struct {
	Job    int64  `json:"job"`
	Token  string `json:"token"`
	Cancel bool   `json:"cancel"`
}

// An OpenInquiry is one that has had no answer yet. Those that cancel are stored.
type OpenInquiry struct {
	Inquiry
	Watcher string `json:"watcher"`
	// Since is when the job was cancelled, if it was.
	Since time.Time `json:"since"`
}

// A Report is a host's word on an assignment.
type Report struct {
	Job      int64    `json:"job"`
	Token    string   `json:"token"`
	Stage    Stage    `json:"fate"`
	Progress Progress `json:"progress,omitzero"`
	Tail     string   `json:"tail,omitempty"`
}

// A Stage is how far an assignment has come on its host.
type Stage string

// The stages of an assignment.
const (
	BidOpen    Stage = "open"  // the bid still waits for its answer
	NeverTaken Stage = "never" // the attempt did not start there, and cannot now
	Taken      Stage = "taken"
	Over       Stage = "over"
)
