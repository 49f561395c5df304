package core

import (
	"cmp"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/jobs"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
)

// maxOverstay is how long after its deadline a job is left to its supervisor.
const maxOverstay = 5 * time.Second

// graceOf is the time that a job has to save its work when it is asked to stop.
func (s *State) graceOf(j *jobs.Job) time.Duration { return cmp.Or(j.Of.Grace, s.cfg.Queue.Grace) }

// giveWay warns the job of a preemptible lease, ends it after its grace, and queues it
// again. to names what it makes room for, such as "job 7". It leaves alone a draft, a
// lease that is not preemptible, and one that is giving way already.
func (s *State) giveWay(lease, to string) {
	l, _ := s.leases.Get(lease)
	if !l.Preemptible || l.Draft || !l.GivesWayBy.IsZero() {
		return
	}
	j, _ := s.jobs.Get(l.Job)
	s.leases.GiveWay(l.ID, s.out.Now().Add(s.graceOf(&j)))
	s.jobs.GiveWay(j.ID, to, s.graceOf(&j))
}

// pressPreempted sees to it that jobs do give way: the first request may have been lost
// with a watcher, and a supervisor may be dead or stuck.
func (s *State) pressPreempted() {
	for l := range s.leases.All() {
		if l.GivesWayBy.IsZero() {
			continue
		}
		s.leases.GiveWay(l.ID, l.GivesWayBy)
		if j, _ := s.jobs.Get(l.Job); j.State == model.Lost || s.out.Due(l.GivesWayBy.Add(maxOverstay)) {
			s.leases.EndStrays(l.ID)
		}
	}
}
