package model

import "time"

// Findings are what an attempt's output and folder tell. They are for the job's user
// and root alone.
type Findings struct {
	// Cause is the line that explains a failure.
	Cause string `json:"cause,omitempty"`
	// Progress is the last line or bar of an attempt that runs, or was cut short.
	Progress string `json:"progress,omitempty"`
	// ScriptChanged is set if the script at its start was not the one that was queued.
	ScriptChanged bool `json:"script_changed,omitempty"`
	// Log is the path of the output, on the attempt's host.
	Log string `json:"log,omitempty"`
	// LogError says why the output could not be read.
	LogError string `json:"log_error,omitempty"`
}

// JobDetails are a job as `show --json` shows it.
type JobDetails struct {
	JobView
	Need Need `json:"need"`
	// Attempts lists the latest, oldest first.
	Attempts []AttemptView `json:"attempts"`
	// InTerminal marks a run or an acquire, whose output and exit code are never seen.
	InTerminal bool `json:"in_terminal,omitempty"`

	// The rest is shown only to its user and root.
	Terms *Terms `json:"terms,omitempty"`
	// OfferedTo is its --host.
	OfferedTo string   `json:"offered_to,omitempty"`
	Folder    string   `json:"folder,omitempty"`
	Git       Checkout `json:"git,omitzero"`
	Script    string   `json:"script,omitempty"`
	Params    []Param  `json:"params,omitempty"`
}

// An AttemptView is one start of a job.
type AttemptView struct {
	Attempt  int        `json:"attempt"`
	State    State      `json:"state"`
	Reason   string     `json:"reason"`
	Host     string     `json:"host"`
	GPUs     []int      `json:"gpus"`
	Started  time.Time  `json:"started"`
	Ended    *time.Time `json:"ended"`
	ExitCode *int       `json:"exit_code"`
	// Devices has the UUIDs of its GPUs, or that of its MIG instance.
	Devices []string `json:"devices,omitempty"`
	// PeakMemory is the most MiB that it was seen to hold on all its GPUs.
	PeakMemory float64 `json:"peak_memory,omitempty"`
	Findings
}

// Attempts returns those that are kept, oldest first.
func (j *Job) Attempts() []Attempt {
	attempts := append([]Attempt{}, j.Earlier...)
	if !j.Started.IsZero() {
		attempts = append(attempts, Attempt{j.Progress, j.Away})
	}
	return attempts
}

// An EndedRun is what is kept of a run command once its lease has ended.
type EndedRun struct {
	ID      int64     `json:"id"`
	User    User      `json:"user"`
	Name    string    `json:"name"`
	GPUs    []int     `json:"gpus"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
}

// RunEnded is the state of a run that is over, in whichever way. No job has it.
const RunEnded State = "ended"

// Ranges joins ids that are in order into the fewest ranges.
func Ranges(ids []int64) (ranges []JobRange) {
	for _, id := range ids {
		if last := len(ranges) - 1; last >= 0 && ranges[last].To == id-1 {
			ranges[last].To = id
		} else {
			ranges = append(ranges, JobRange{From: id, To: id})
		}
	}
	return ranges
}
