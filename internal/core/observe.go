package core

import (
	"slices"

	"github.com/gpuwatch/gpuwatch/internal/core/devices"
	"github.com/gpuwatch/gpuwatch/internal/core/effect"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Sampled is the outcome of effect.Sample.
type Sampled struct {
	Err error
	// Snapshot becomes the state's own. Its leases are those that show as locks of
	// other watchers.
	Snapshot *sampler.Snapshot
	// Processes is by PID.
	Processes map[int]model.ProcessInfo
	// IndicesMislead is set if CUDA might number the GPUs otherwise than the driver does.
	IndicesMislead bool
}

func (in Sampled) apply(s *State) {
	if in.Err != nil {
		s.sampling.Failed(in.Err)
		s.rules.Suspend()
		s.runs.Suspend()
		s.line.Observe(nil)
	} else {
		s.observe(in)
	}
	s.dismissImpatient()
	_, done := s.sampling.Counts()
	s.afterSample = slices.DeleteFunc(s.afterSample, func(r sampleReply) bool {
		if done > r.ordered {
			r.send(s.out)
		}
		return done > r.ordered
	})
	s.guards.sampled(done)
}

// observe takes a snapshot through the whole pipeline.
func (s *State) observe(in Sampled) {
	snapshot, previous := in.Snapshot, s.sampling.Latest()
	s.byUUID = in.IndicesMislead
	s.sampling.Succeeded(snapshot)
	s.annotate(snapshot, in.Processes)
	s.cards.Remember(snapshot, previous)
	// It tells of the past if it took long, or repeats what a new condition reads.
	if s.sampling.Fresh() == nil || s.sampling.Quick() && s.needsDetails() {
		s.sampling.RequestSample()
		return
	}
	s.followBookings(snapshot)
	s.sampling.Record()
	s.learn(snapshot)
	changes := s.rules.Step(snapshot, s.sampling.TakeRecheck())
	s.runs.Observe(snapshot, in.Processes)
	s.line.Observe(snapshot)
	s.listenIfRoom()
	s.plan() // before the actions, so that a reservation does not jump the queue
	s.rules.Act(changes)
	s.rules.Reap(s.reap)
}

// needsDetails reports whether a condition may read what a quick sample repeats. In a
// fleet it may be another host's.
func (s *State) needsDetails() bool {
	return s.rules.ReadDetails() || s.line.ReadsDetails() || s.setup.InFleet
}

// annotate adds what only the watcher knows.
func (s *State) annotate(snapshot *sampler.Snapshot, info map[int]model.ProcessInfo) {
	locked := snapshot.Leases
	snapshot.Host = s.self.Host
	devices.Name(snapshot)
	s.leases.Reindex(snapshot.GPUs)
	s.addWork(snapshot)
	for _, l := range locked {
		if !slices.ContainsFunc(l.GPUs, func(index int) bool { return mig.Leased(snapshot, index, mig.Among(l.Devices)) }) {
			snapshot.Leases = append(snapshot.Leases, l)
		}
	}
	for _, strayed := range s.cards.Attribute(snapshot, info) {
		s.jobs.Warn(strayed.Job, strayed)
	}
	memory := devices.MemoryByLease(snapshot)
	for l := range s.leases.All() {
		if l.Job != 0 && !l.Draft {
			s.jobs.NoteMemory(l.Job, memory[l.ID])
		}
	}
}

// addWork sets the leases and the counts of jobs as they are now.
func (s *State) addWork(snapshot *sampler.Snapshot) {
	snapshot.Leases = s.knownLeases()
	snapshot.Queued = sampler.Known(float64(s.jobs.Waiting() + len(s.line.Commands())))
	snapshot.Running = sampler.Known(float64(s.jobs.Counts()[model.Running]))
}

// knownLeases returns this watcher's leases of GPUs, and those that guards show.
func (s *State) knownLeases() []sampler.Lease {
	known := []sampler.Lease{}
	for l := range s.leases.All() {
		if !l.Draft && len(l.GPUs) > 0 {
			known = append(known, l.Public(s.self.Host))
		}
	}
	for _, g := range s.guards.all { // another watcher's lease shows in each guard that the two share
		known = addMissing(known, g.leases)
	}
	return known
}

// ProcessLeft says that a process which was seen on a GPU has exited.
type ProcessLeft struct{}

func (ProcessLeft) apply(s *State) { s.sampling.AfterExit() }

// AwaitSample is answered once a sample has been taken or has failed. While the driver
// fails it does not wait for another try.
type AwaitSample struct {
	Call effect.Call
	// Any is content with an earlier one.
	Any bool
}

func (in AwaitSample) apply(s *State) {
	if s.sampling.Failure() != nil || in.Any && s.sampling.Latest() != nil {
		s.out.Do(effect.Reply{Call: in.Call})
		return
	}
	s.sampling.RequestDetails()
	s.replyAfterSample(effect.Reply{Call: in.Call}, false)
}

// Viewed says that someone has looked at the latest sample, and is likely to look at the next.
type Viewed struct{}

func (Viewed) apply(s *State) { s.sampling.RequestDetails() }

// A sampleReply waits for a later sample than the last that was ordered before it.
type sampleReply struct {
	effect.Reply
	ordered int64
	// changed is set if it tells of a change, and so must also wait for the commit.
	changed bool
}

func (s *State) replyAfterSample(r effect.Reply, changed bool) {
	ordered, _ := s.sampling.Counts()
	s.afterSample = append(s.afterSample, sampleReply{r, ordered, changed})
	s.sampling.RequestSample()
}

func (r sampleReply) send(out *effect.Buffer) {
	if r.changed {
		out.Reply(r.Reply)
	} else {
		out.Do(r.Reply)
	}
}

// WindowEngine returns an engine with the present rules, or nil if none has a window.
// The caller may fill it from the history, and then hand it back in WindowsFilled.
// Until then the windows hold only what this watcher has seen itself.
func (s *State) WindowEngine() *rules.Engine { return s.rules.Windowed() }

// WindowsFilled hands back the engine from WindowEngine.
type WindowsFilled struct{ Engine *rules.Engine }

func (in WindowsFilled) apply(s *State) {
	s.rules.Filled(in.Engine)
	s.sampling.RequestSample()
}
