package model

import (
	"slices"
	"time"
)

// A JobRange names the jobs From to To, both included. An empty Host is this host.
type JobRange struct {
	Host     string
	From, To int64
}

// A SubmitRequest is one job, or a sweep.
type SubmitRequest struct {
	Terms
	// Parents becomes Terms.After.
	Parents []JobRange `json:"parents"`
	// AnyParents becomes Terms.AfterAny.
	AnyParents []JobRange `json:"any_parents,omitempty"`
	Commands   []Command  `json:"commands"`
	Dir        Raw        `json:"dir"`
	Env        []Raw      `json:"env"`
	Umask      int        `json:"umask"`
	// OpenFiles is the caller's soft limit on open files, or zero.
	OpenFiles uint64 `json:"open_files,omitempty"`
	// Checkout is only ever shown, so an older watcher may skip it.
	Checkout Checkout `json:"checkout,omitzero"`
	// Host is empty for this one, another's name, or AnyHost.
	Host string `json:"host"`
	// DryRun only checks the request.
	DryRun bool `json:"dry_run"`
}

// A JobsRequest picks jobs of this watcher.
type JobsRequest struct {
	Jobs []JobRange `json:"jobs"`
	// Failed, for a retry, picks those that failed, timed out or were lost: among Jobs,
	// or with none among all of the caller's.
	Failed bool `json:"failed"`
	// All picks the caller's that are not over, with the rest of their sweeps.
	All bool `json:"all,omitempty"`
	// Force, for a cancel, gives up on a job whose host does not answer.
	Force bool `json:"force"`
}

// A QueueRequest picks the jobs that wait or run, or with All every one kept.
type QueueRequest struct {
	All bool `json:"all"`
	// Sweeps adds the ended jobs of sweeps that are not over.
	Sweeps bool `json:"sweeps"`
	// After is the last id of the page before, inside a watcher.
	After int64 `json:"-"`
	// Fold lets a job of a sweep stand for those like it. A watcher that ignores this
	// lists them all, which sums up to the same.
	Fold bool `json:"fold,omitempty"`
	// Limit, unless zero, keeps the running jobs and then the oldest.
	Limit int `json:"most"`
	// User, Mine and States each leave out the jobs that do not match, if they are set.
	User   string  `json:"user,omitempty"`
	Mine   bool    `json:"mine,omitempty"`
	States []State `json:"states,omitempty"`
}

// Matches reports whether a job passes the filters of a caller's request.
func (r *QueueRequest) Matches(c Caller, owner User, state State) bool {
	return (r.User == "" || r.User == owner.Name) && (!r.Mine || c.UID == owner.UID) && (len(r.States) == 0 || slices.Contains(r.States, state))
}

// An AcquireRequest asks for a lease that a process or the clock holds.
type AcquireRequest struct {
	// Lease is the id to give it, from event.NewID. With it the request is safe to
	// repeat, and can be taken back even if its answer never came.
	Lease string `json:"lease"`
	Need  Need   `json:"need"`
	// Holder is the process that holds it. With none it lasts for Need.Time; with
	// both, the holder is ended at that time.
	Holder Process `json:"holder"`
	Note   string  `json:"note"`
	// Run marks a command that stays in the queue's list while it holds the lease.
	Run bool `json:"run"`
	// Notify, for a run, names the notifiers that tell of its end.
	Notify []string `json:"notify,omitempty"`
	// NoWait gives up after one look, and Timeout after that long.
	NoWait  bool          `json:"no_wait"`
	Timeout time.Duration `json:"timeout_ns"`
	// Reserved is set if it was made from a ReserveRequest.
	Reserved bool `json:"-"`
}

// A LeaseRequest picks leases by id, by GPU, or all of the caller's. With none of
// these it picks those that Holder holds, or else the caller's only timed one.
type LeaseRequest struct {
	IDs    []string `json:"ids"`
	GPUs   []int    `json:"gpus"`
	All    bool     `json:"all"`
	Holder Process  `json:"holder"`
	// TTL is, for a renewal, how long they last from now.
	TTL time.Duration `json:"ttl_ns"`
}

// An AlertRequest is an alert, with the notifier and address that were asked for.
type AlertRequest struct {
	Alert
	Via string `json:"via"`
	To  string `json:"to"`
}

// A DrainRequest names GPUs by index; with none it means all.
type DrainRequest struct {
	GPUs          []int  `json:"gpus"`
	Reason        string `json:"reason"`
	ReleaseDriver bool   `json:"release_driver"`
	// CPUJobs also holds the jobs that need no GPU.
	CPUJobs bool `json:"cpu_jobs,omitempty"`
}
