package model

import (
	"fmt"
	"time"

	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A JobView is a job as `queue --json` shows it.
type JobView struct {
	ID     int64  `json:"id"`
	Name   string `json:"name"`
	User   string `json:"user"`
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Host is where it runs or ran, and else where it is to run.
	Host      string     `json:"host"`
	GPUs      []int      `json:"gpus"`
	Attempt   int        `json:"attempt"`
	ExitCode  *int       `json:"exit_code"`
	Submitted time.Time  `json:"submitted"`
	Started   *time.Time `json:"started"`
	Ended     *time.Time `json:"ended"`
	// ExpectedStart is nil where nothing can be said.
	ExpectedStart *Estimate `json:"expected_start"`
	// Owner is the host that accepted it, and so the HOST of HOST:ID.
	Owner string `json:"owner"`
	// GPUCount is how many GPUs it asks for.
	GPUCount int `json:"gpu_count"`
	// MIG is the profile that it asks for, and Devices has the UUIDs of its GPUs or its instance.
	MIG     string   `json:"mig,omitempty"`
	Devices []string `json:"devices,omitempty"`
	// Sweep is the id of its sweep's first job, and SweepSize how many there are.
	Sweep       int64 `json:"sweep,omitempty"`
	SweepSize   int   `json:"sweep_size,omitempty"`
	Preemptible bool  `json:"preemptible,omitempty"`
	// Requeued counts its attempts that were cut short and followed by another.
	Requeued int `json:"requeued,omitempty"`
	// Alike counts, in a folded list, the later jobs of its sweep that it stands for.
	// LastAlike is the id of the last.
	Alike     int   `json:"alike,omitempty"`
	LastAlike int64 `json:"last_alike,omitempty"`
	// GuestOf is the HOST:ID of the job that this is an attempt of.
	GuestOf string `json:"guest_of,omitempty"`
	// Command is shown only to its user and root.
	Command []string `json:"command,omitempty"`
	// Findings are left out of a watcher's list, and asked for by those who may see them.
	Findings
}

// JobCounts is how some jobs stand.
type JobCounts struct {
	Counts map[State]int `json:"counts"`
	// Open counts those that are not over. A lost job is not while its processes run.
	Open int `json:"open"`
	// Failure is the first that is over and did not succeed.
	Failure *JobView `json:"failure"`
	// Picked names the jobs, if the request was for All.
	Picked []JobRange `json:"picked,omitempty"`
}

// A JobStanding says why a job waits.
type JobStanding struct {
	Job JobView `json:"job"`
	// Hosts has an entry for each host that might run it.
	Hosts []HostStanding `json:"hosts"`
}

// A HostStanding is what keeps a job off one host.
type HostStanding struct {
	Host   string `json:"host"`
	Reason string `json:"reason"`
	// Never is set if waiting will not help.
	Never bool `json:"never,omitempty"`
	// Place is its place in that host's line, from 1.
	Place     int        `json:"place,omitempty"`
	Obstacles []Obstacle `json:"obstacles,omitempty"`
	// When is the job's own condition, clause by clause.
	When *rules.Explanation `json:"when,omitempty"`
}

// An Obstacle is who or what keeps a request off a GPU.
type Obstacle struct {
	GPU int `json:"gpu"`
	// Instance is set if it is about one MIG instance of the GPU, and is that one's number, such as "2.0".
	Instance string `json:"instance,omitempty"`
	Text     string `json:"text"`
}

// Place names the GPU or the instance.
func (o Obstacle) Place() string {
	if o.Instance != "" {
		return "MIG instance " + o.Instance
	}
	return fmt.Sprintf("GPU %d", o.GPU)
}

// An Overview is the watcher at one moment, for the dashboard and the metrics.
// It holds nothing that a Visitor may not see.
type Overview struct {
	Host string
	// Snapshot is the latest, or nil if there has been none. Unless Fresh, its
	// readings tell of the past.
	Snapshot *sampler.Snapshot
	Fresh    bool
	// SamplerError and StoreError say what is wrong, if anything.
	SamplerError, StoreError string
	Samples, SampleFailures  int64
	SampleTook               time.Duration
	// Jobs counts those that are kept.
	Jobs       map[State]int
	Rules      []rules.Status
	Deliveries map[string]DeliveryCounts
	// Guards tells, by its key in the config, whether each works.
	Guards  map[string]bool
	InFleet bool
}

// UnlessZero returns nil for the zero value, which in JSON is null.
func UnlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return new(v)
}
