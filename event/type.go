package event

// A Type says what happened.
type Type string

// The types of event.
const (
	RuleFired    Type = "rule.fired"
	RuleRepeated Type = "rule.repeated"
	RuleResolved Type = "rule.resolved"
	RuleGaveUp   Type = "rule.gave_up"

	JobQueued    Type = "job.queued"
	JobPaused    Type = "job.paused"
	JobRunning   Type = "job.running"
	JobSucceeded Type = "job.succeeded"
	JobFailed    Type = "job.failed"
	JobCancelled Type = "job.cancelled"
	JobTimedOut  Type = "job.timed_out"
	JobLost      Type = "job.lost"
	JobPreempted Type = "job.preempted"
	JobStrayed   Type = "job.strayed"
	JobEdited    Type = "job.edited"

	LeaseAcquired Type = "lease.acquired"
	LeaseRenewed  Type = "lease.renewed"
	LeaseReleased Type = "lease.released"
	LeaseExpiring Type = "lease.expiring"
	LeaseReaped   Type = "lease.reaped"
	LeaseIntruded Type = "lease.intruded"
	ProcessReaped Type = "process.reaped"

	BookingAdded    Type = "booking.added"
	BookingStarted  Type = "booking.started"
	BookingBlocked  Type = "booking.blocked"
	BookingIntruded Type = "booking.intruded"
	BookingEnded    Type = "booking.ended"

	GPULost          Type = "gpu.lost"
	GPUXid           Type = "gpu.xid"
	GPUFaulty        Type = "gpu.faulty"
	GPURecovered     Type = "gpu.recovered"
	GPUDrained       Type = "gpu.drained"
	GPUUndrained     Type = "gpu.undrained"
	SamplerFailed    Type = "sampler.failed"
	SamplerRecovered Type = "sampler.recovered"

	AlertCancelled Type = "alert.cancelled"
	NotifyFailed   Type = "notify.failed"
	NotifyTest     Type = "notify.test"
	ExecFailed     Type = "exec.failed"
	AllocateFailed Type = "allocate.failed"
	ConfigReloaded Type = "config.reloaded"
	ConfigRejected Type = "config.rejected"

	HostLost       Type = "host.lost"
	HostRecovered  Type = "host.recovered"
	StoreFailed    Type = "store.failed"
	StoreRecovered Type = "store.recovered"
)

// Types returns every type of event.
func Types() []Type {
	return []Type{
		RuleFired, RuleRepeated, RuleResolved, RuleGaveUp,
		JobQueued, JobPaused, JobRunning, JobSucceeded, JobFailed, JobCancelled, JobTimedOut, JobLost, JobStrayed, JobPreempted, JobEdited,
		LeaseAcquired, LeaseRenewed, LeaseReleased, LeaseExpiring, LeaseReaped, LeaseIntruded, ProcessReaped,
		BookingAdded, BookingStarted, BookingBlocked, BookingIntruded, BookingEnded,
		GPULost, GPUXid, GPUFaulty, GPURecovered, GPUDrained, GPUUndrained, SamplerFailed, SamplerRecovered,
		AlertCancelled, NotifyFailed, NotifyTest, ExecFailed, AllocateFailed, ConfigReloaded, ConfigRejected,
		HostLost, HostRecovered, StoreFailed, StoreRecovered,
	}
}
