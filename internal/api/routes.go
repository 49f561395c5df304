// Package api carries commands' requests to the watcher: JSON over HTTP on a
// Unix socket, on which the kernel says who is calling.
package api

import (
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// The routes. A command of one release may talk to the watcher of another, so
// their names and JSON can only grow.
var (
	Info     = Route[None, WatcherInfo]{"info", Optional}
	Stop     = Route[None, proc.ID]{"stop", Local}
	Snapshot = Route[None, *sampler.Snapshot]{"snapshot", Optional}
	Follow   = Route[int64, News]{"follow", Unbounded}
	Forecast = Route[model.ForecastRequest, model.Forecast]{"forecast", FleetWide}
	Hosts    = Route[None, []model.Host]{"hosts", Optional}
	Drain    = Route[model.DrainRequest, []int]{"drain", Local}
	Undrain  = Route[model.DrainRequest, []string]{"undrain", FleetWide}

	Submit = Route[model.SubmitRequest, int64]{"submit", Local}
	Queue  = Route[model.QueueRequest, []model.JobView]{"queue", FleetWide}
	Cancel = Route[model.JobsRequest, []int64]{"cancel", FleetWide}
	Retry  = Route[model.JobsRequest, []int64]{"retry", FleetWide}
	Pause  = Route[model.JobsRequest, []int64]{"pause", FleetWide}
	Resume = Route[model.JobsRequest, []int64]{"resume", FleetWide}
	Await  = Route[model.JobsRequest, model.JobCounts]{"await", FleetWide}
	Log    = Route[LogRequest, LogChunk]{"log", FleetWide}
	WhyJob = Route[int64, model.JobStanding]{"why-job", FleetWide}

	DefaultTime = Route[None, time.Duration]{"default-time", Local}
	Show        = Route[int64, model.JobDetails]{"show", FleetWide}
	Edit        = Route[model.EditRequest, model.Edited]{"edit", FleetWide}
	// Editable takes a request that has no commands yet.
	Editable = Route[model.EditRequest, model.Editable]{"editable", FleetWide}
	// Inspect reads the ends of the logs of up to MaxInspected jobs, and skips those of others.
	Inspect = Route[[]int64, map[int64]model.Findings]{"inspect", FleetWide}

	Acquire = Route[model.AcquireRequest, model.Grant]{"acquire", Unbounded}
	Reserve = Route[model.ReserveRequest, model.Grant]{"reserve", FleetWide}
	Release = Route[model.LeaseRequest, []int]{"release", FleetWide}
	Renew   = Route[model.LeaseRequest, []sampler.Lease]{"renew", Local}
	Leases  = Route[None, []sampler.Lease]{"leases", FleetWide}

	Book          = Route[model.BookRequest, model.Booked]{"book", FleetWide}
	CancelBooking = Route[int64, None]{"cancel-booking", FleetWide}
	Bookings      = Route[None, []model.BookingView]{"bookings", FleetWide}

	WhyRule     = Route[string, rules.Explanation]{"why-rule", Local}
	AddAlert    = Route[model.AlertRequest, model.Alert]{"add-alert", Local}
	Alerts      = Route[None, []model.Alert]{"alerts", Local}
	CancelAlert = Route[int64, None]{"cancel-alert", Local}

	AnswerWarning = Route[model.WarningAnswer, None]{"answer-warning", FleetWide}
)

// MaxInspected keeps a list of jobs quick, however long it is.
const MaxInspected = 1000

// A Route is one kind of request, typed for both ends.
type Route[Request, Reply any] struct {
	Name  string
	Reach Reach
}

// A Reach says from where a route may be called, and for how long.
type Reach int

// The reaches.
const (
	Local     Reach = iota
	Unbounded       // local, and may wait for ever
	FleetWide       // also from other hosts
	Optional        // local, and given up if the watcher is suspended
)

// None is the request or the reply of a call that has none.
type None struct{}

// WatcherInfo describes a running watcher.
type WatcherInfo struct {
	PID      int    `json:"pid"`
	Host     string `json:"host"`
	User     string `json:"user"`
	Config   string `json:"config"`
	StateDir string `json:"state_dir"`
	// Cursor is where Follow finds the first event that is not in the history yet.
	Cursor int64 `json:"cursor"`
	// The rest is zero from a watcher that is too old to tell.
	ConfigState config.State `json:"config_state"`
	Version     string       `json:"version"`
	Locks       guard.State  `json:"locks"`
}

// News is a run of events, and the cursor at which the next begins.
type News struct {
	Events []event.Event `json:"events"`
	Cursor int64         `json:"cursor"`
	// Missed counts the events of this run that the history does not have.
	Missed int `json:"missed,omitempty"`
}

// A LogRequest asks for a job's output from an offset on.
type LogRequest struct {
	// Job is zero for the caller's latest.
	Job int64 `json:"job"`
	// Place is that of the chunk before. If the job has moved, the offset starts over.
	Place  string `json:"place"`
	Offset int64  `json:"offset"`
	// Tail, if set, asks for this many lines at the end, in place of Offset.
	Tail *int `json:"tail,omitempty"`
}

// Features names those that the request uses.
func (r *LogRequest) Features() []string {
	if r.Tail != nil {
		return []string{"tail"}
	}
	return nil
}

// A LogChunk is the next part of a job's output.
type LogChunk struct {
	Data []byte `json:"data"`
	// Next is the request for what follows.
	Next  LogRequest  `json:"next"`
	State model.State `json:"state"`
	// Reason says how the job ended.
	Reason string `json:"reason"`
	// Over was true before the data was read, so an empty chunk is the end.
	Over bool `json:"over"`
	// Output is the file that --output names, if the job is the caller's own.
	Output model.Raw `json:"output,omitempty"`
}
