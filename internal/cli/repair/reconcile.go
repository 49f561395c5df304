package repair

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// A finding is what repair has to say of a job.
type finding struct{ user, what string }

// lostPath stands in for a command or a folder, so that nothing runs in their place.
const lostPath = "/lost-with-the-damaged-state"

// lostSetting has nobody's group, for a missing one would be read as root's.
var lostSetting = json.RawMessage(`{"dir":"` + lostPath + `","env":[],"umask":63,"gid":65534,"groups":[]}`)

// reconcile makes the records agree with each other and with the folders.
func (s *state) reconcile(folders map[int64]*folder, p past, now time.Time) {
	storedLast := s.counter("last_job")
	s.raiseCounters(folders, p)
	s.dropStale()
	unknown := s.completeJobs(folders)
	leases := map[int64][]*model.Lease{}
	for _, l := range s.leases.sorted() {
		leases[l.Job] = append(leases[l.Job], l)
	}
	for _, j := range s.jobs.sorted() {
		f := folders[j.ID]
		if f == nil || f.user.UID != s.submissionOf(j).User.UID {
			f = &folder{}
		}
		s.settle(j, unknown[j.ID], f, leases[j.ID], now)
	}
	s.holdBack(s.completeSettings(), now)
	for id, user := range p.open {
		if s.jobs.records[number(id)] == nil && (s.remains.Damage != nil || id > storedLast) {
			s.findings[id] = finding{user, "lost; submit again"}
		}
	}
}

func (s *state) submissionOf(j *model.Job) *model.Submission {
	return s.submissions.records[number(j.Submission)]
}

func (s *state) note(j *model.Job, what string) {
	s.findings[j.ID] = finding{s.submissionOf(j).User.Name, what}
}

// raiseCounters keeps any id that was seen from being given out again.
func (s *state) raiseCounters(folders map[int64]*folder, p past) {
	last := p.lastJob
	for id := range folders {
		last = max(last, id)
	}
	for _, j := range s.jobs.records {
		last = max(last, j.ID)
	}
	for _, b := range s.submissions.records {
		last = max(last, b.ID)
	}
	for _, l := range s.leases.records {
		last = max(last, l.Job, l.Run)
	}
	s.raise("last_job", last)
	for _, a := range s.alerts.records {
		s.raise("last_alert", a.ID)
	}
}

// dropStale keeps what has been called off from coming back and doing harm.
func (s *state) dropStale() {
	maps.DeleteFunc(s.reaps.records, func(key string, _ *model.Reap) bool { return s.reaps.stale[key] })
	maps.DeleteFunc(s.leases.records, func(key string, l *model.Lease) bool {
		return s.leases.stale[key] && !proc.ID(l.Supervisor).Alive()
	})
}

// completeJobs gives each job a submission, and each submission, folder and
// lease its jobs. It returns the jobs of which nothing but the id is known.
func (s *state) completeJobs(folders map[int64]*folder) (unknown map[int64]bool) {
	users := map[int64]model.User{}
	for id, f := range folders {
		users[id] = f.user
	}
	for _, l := range s.leases.records {
		if l.Job != 0 {
			users[l.Job] = l.User
		}
	}
	last := map[int64]int64{} // of each submission
	var alone []*model.Job
	for _, j := range s.jobs.sorted() {
		if s.submissionOf(j) != nil {
			last[j.Submission] = j.ID
		} else if _, known := users[j.ID]; known {
			alone = append(alone, j)
		} else {
			delete(s.jobs.records, number(j.ID))
			s.findings[j.ID] = finding{what: "lost; submit again"}
			if j.State.Ended() {
				s.findings[j.ID] = finding{what: "had ended; no longer listed"}
			}
		}
	}
	unknown = map[int64]bool{}
	add := func(id, submission int64) *model.Job {
		unknown[id] = true
		j := &model.Job{ID: id, Submission: submission, Command: model.Command{Name: "unknown", Args: []model.Raw{lostPath}}, CommandLost: true}
		s.jobs.records[number(id)] = j
		return j
	}
	for _, b := range s.submissions.records {
		for id := b.ID; id <= max(b.ID, last[b.ID]); id++ {
			if s.jobs.records[number(id)] == nil {
				add(id, b.ID)
			}
		}
	}
	for id := range users {
		if s.jobs.records[number(id)] == nil {
			alone = append(alone, add(id, id))
		}
	}
	for _, j := range alone {
		j.Submission = j.ID
		s.submissions.records[number(j.ID)] = &model.Submission{ID: j.ID, User: users[j.ID]}
		delete(s.settings.records, number(j.ID))
	}
	return unknown
}

// settle takes a job's progress from its folder, unless its record can be
// believed. It leaves the job one lease if it runs here, and else none.
func (s *state) settle(j *model.Job, unknown bool, f *folder, leases []*model.Lease, now time.Time) {
	b := s.submissionOf(j)
	if b.Submitted.IsZero() {
		b.Submitted = cmp.Or(j.Started, f.Started, now)
	}
	runsHere := j.State == model.Running && j.Away == nil
	agree := len(leases) == 0 && !runsHere && f.running == nil ||
		len(leases) == 1 && (runsHere || j.State == model.Lost) && !s.leases.stale[leases[0].ID]
	if agree && !unknown && f.Attempt <= j.Attempt {
		return
	}
	var lease *model.Lease
	for _, l := range leases {
		delete(s.leases.records, l.ID)
		if proc.ID(l.Supervisor).Alive() || f.running != nil && f.running.Supervisor.PID == l.Supervisor.PID {
			lease = l
		}
	}
	if f.running != nil && (lease == nil || lease.Supervisor.PID != f.running.Supervisor.PID) {
		lease = s.newLease(j, f)
	}
	if lease == nil && j.State.Ended() && !unknown && f.Attempt <= j.Attempt {
		return // only a lease was left over
	}
	if unknown {
		j.Retried = b.Retries // its command is gone
	}
	if unknown || f.Attempt > j.Attempt {
		j.Progress, j.Away = model.Progress{Attempt: f.Attempt, Started: f.Started}, nil
	}
	switch {
	case lease != nil:
		s.leases.records[lease.ID] = lease
		if unknown && f.running != nil {
			j.Name = cmp.Or(f.running.Main.Name, j.Name)
		}
		if b.Need.GPUs == 0 && b.ID == j.ID {
			b.Need.GPUs = len(lease.GPUs)
		}
		j.Away, lease.Note = nil, cmp.Or(lease.Note, j.Name)
		j.Progress = model.Progress{State: model.Running, Attempt: max(j.Attempt, 1), GPUs: lease.GPUs, Devices: lease.UUIDs, Started: lease.Since}
		s.note(j, "found running")
		if len(lease.GPUs) > 0 {
			s.note(j, "found running on "+text.GPUs(lease.GPUs))
		}
	case f.result != nil && f.Attempt == j.Attempt:
		j.State, j.Reason, j.ExitCode, j.Ended, j.Cancelling = model.Failed, f.result.Reason(), &f.result.ExitCode, f.result.Ended, false
		if f.result.TimedOut {
			j.State = model.TimedOut
		} else if f.result.ExitCode == 0 {
			j.State = model.Succeeded
		}
		s.note(j, "found ended: "+strings.ReplaceAll(string(j.State), "_", " "))
	default:
		j.State, j.Reason, j.Ended, j.Cancelling = model.Lost, "the state was damaged", now, false
		s.note(j, "lost; submit again")
		if j.Attempt > 0 {
			s.note(j, "started, but how it ended is not known")
		}
	}
}

// newLease has only GPUs whose locks the job holds, so it takes none from another.
func (s *state) newLease(j *model.Job, f *folder) *model.Lease {
	b, r := s.submissionOf(j), f.running
	l := &model.Lease{
		ID: r.Token, User: b.User, Job: j.ID, Supervisor: model.Process(r.Supervisor), Since: f.Started,
		Shared: r.shared, Memory: b.Need.Memory, UUIDs: []string{}, GPUs: []int{},
	}
	if l.ID == "" || s.leases.records[l.ID] != nil {
		l.ID = strings.ToLower(rand.Text()[:16])
	}
	if b.Need.Time > 0 {
		l.Expires = l.Since.Add(b.Need.Time)
	}
	indices := map[string]int{}
	maps.Copy(indices, r.indices)
	for uuid, known := range s.gpus.records {
		indices[uuid] = known.Index
	}
	for _, uuid := range slices.SortedFunc(slices.Values(r.uuids), func(a, b string) int { return cmp.Compare(indices[a], indices[b]) }) {
		if index, ok := indices[uuid]; ok { // without one, the lock alone keeps the GPU
			l.UUIDs, l.GPUs = append(l.UUIDs, uuid), append(l.GPUs, index)
		}
	}
	if mig.Among(l.UUIDs) != "" {
		l.Fraction = mig.LeastFraction(b.Need.MIG)
	}
	return l
}

// completeSettings leaves each submission a setting. It returns those whose own is lost.
func (s *state) completeSettings() (lost map[int64]bool) {
	maps.DeleteFunc(s.settings.records, func(key string, _ *json.RawMessage) bool { return s.submissions.records[key] == nil })
	lost = map[int64]bool{}
	for key, b := range s.submissions.records {
		if s.settings.records[key] == nil && b.Origin == nil {
			s.settings.records[key], b.Retries, b.Offer, lost[b.ID] = &lostSetting, 0, nil, true
			b.EnvironmentLost = true
		}
	}
	return lost
}

// holdBack keeps waiting jobs from starting on a guess.
func (s *state) holdBack(settingLost map[int64]bool, now time.Time) {
	// A job that has just been found to have failed has not been passed on to those that wait for it.
	unsettled := func(id int64) bool {
		parent := s.jobs.records[number(id)]
		_, touched := s.findings[id]
		return parent == nil || touched && parent.State.Ended() && parent.State != model.Succeeded
	}
	for _, j := range s.jobs.sorted() {
		after := s.submissionOf(j).After
		switch i := slices.IndexFunc(after, unsettled); {
		case !j.State.Waiting():
		case settingLost[j.Submission]:
			j.State, j.Reason, j.Ended = model.Cancelled, "the state was damaged", now
			s.note(j, "cancelled, because its folder and variables are lost; submit again")
		case j.State == model.Paused:
		case i >= 0:
			j.State, j.Reason = model.Paused, fmt.Sprintf("it waits for job %d, which is lost or has failed", after[i])
			s.note(j, "paused: "+j.Reason)
		case s.jobs.stale[number(j.ID)]:
			j.State, j.Reason = model.Paused, "the state was damaged, and it may have been cancelled"
			s.note(j, "paused, because it may have been cancelled; if not, use `gpuwatch resume`")
		}
	}
}
