package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/config"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// minCPUJobs is the least that queue.max_cpu_jobs defaults to.
const minCPUJobs = 64

// A group is one of the config's, with the members of its Unix group among its Members.
type group struct {
	name string
	config.Group
}

// UnixGroups has the members of the Unix groups that a config names. It comes before
// the Reload of that config, and again from time to time.
type UnixGroups struct{ Members map[string][]string }

func (in UnixGroups) apply(s *State) {
	// Those of the config in force must stay until the next has taken its place.
	known := map[string][]string{}
	maps.Copy(known, s.setup.UnixGroups)
	maps.Copy(known, in.Members)
	s.setup.UnixGroups = known
	s.setGroups()
}

// setGroups follows a change of the config or of the Unix groups.
func (s *State) setGroups() {
	s.groups = nil
	for _, name := range slices.Sorted(maps.Keys(s.cfg.Groups)) {
		g := s.cfg.Groups[name]
		g.Members = slices.Concat(g.Members, s.setup.UnixGroups[g.UnixGroup])
		slices.Sort(g.Members)
		g.Members = slices.Compact(g.Members)
		s.groups = append(s.groups, group{name, g})
	}
}

// limitsOf returns the limits that bind a user now. A user's own come before those of
// a group, and these before the queue's. Of several groups, every quota binds, and the
// most generous time and priority count.
func (s *State) limitsOf(user string) model.UserLimits {
	var l model.UserLimits
	now, queue := s.out.Now(), &s.cfg.Queue
	own := s.cfg.Users[user].At(now)
	if own.MaxGPUs > 0 {
		l.Quotas = []model.Quota{{Key: "users." + user + ".max_gpus", Holder: user, Users: []string{user}, Max: own.MaxGPUs}}
	} else if queue.MaxGPUsPerUser > 0 {
		l.Quotas = []model.Quota{{Key: "queue.max_gpus_per_user", Holder: user, Users: []string{user}, Max: queue.MaxGPUsPerUser}}
	}
	for _, g := range s.groups {
		if _, member := slices.BinarySearch(g.Members, user); !member {
			continue
		}
		shared := g.At(now)
		if shared.MaxGPUs > 0 {
			l.Quotas = append(l.Quotas, model.Quota{Key: "groups." + g.name + ".max_gpus", Holder: "group " + g.name, Users: g.Members, Max: shared.MaxGPUs})
		}
		if shared.MaxTime > l.MaxTime {
			l.MaxTime, l.MaxTimeKey = shared.MaxTime, "groups."+g.name+".max_time"
		}
		l.Priority = max(l.Priority, shared.Priority)
	}
	if own.MaxTime > 0 {
		l.MaxTime, l.MaxTimeKey = own.MaxTime, "users."+user+".max_time"
	} else if l.MaxTime == 0 {
		l.MaxTime, l.MaxTimeKey = queue.MaxTime, "queue.max_time"
	}
	l.Priority, l.DefaultTime = cmp.Or(own.Priority, l.Priority), cmp.Or(queue.DefaultTime, l.MaxTime)
	if l.MaxTime > 0 {
		l.DefaultTime = min(l.DefaultTime, l.MaxTime)
	}
	return l
}

// timeFor returns the time limit that a user's request gets. One that was accepted
// before there was a default has none of its own.
func (s *State) timeFor(user string, asked time.Duration) time.Duration {
	return s.limitsOf(user).TimeFor(asked)
}

// checkExtension refuses to let a lease last longer, from its start, than its user may ask for.
func (s *State) checkExtension(l *model.Lease, until time.Time) error {
	limits := s.limitsOf(l.User.Name)
	last := l.Since.Add(limits.MaxTime)
	if limits.MaxTime == 0 || !until.After(last) || !until.After(l.Expires) {
		return nil
	}
	return model.Refused.Errorf("%s cannot last beyond %s, because %s is %s; to go on after that, ask for GPUs again",
		l, units.FormatTime(last, s.out.Now()), limits.MaxTimeKey, units.FormatDuration(limits.MaxTime))
}

// DefaultTime returns the time limit of a user's request that asks for none, or zero.
func (s *State) DefaultTime(user string) time.Duration { return s.timeFor(user, 0) }

// hasQuotas reports whether the config has any, lapsed or not.
func (s *State) hasQuotas() bool {
	for _, u := range s.cfg.Users {
		if u.MaxGPUs > 0 {
			return true
		}
	}
	return s.cfg.Queue.MaxGPUsPerUser > 0 || slices.ContainsFunc(s.groups, func(g group) bool { return g.MaxGPUs > 0 })
}

func (s *State) checkPriority(c model.Caller, priority int) error {
	highest := s.limitsOf(c.Name).Priority
	if priority <= highest {
		return nil
	}
	return s.self.Permit(c, model.ToAdminister(fmt.Sprintf("raise a priority above %d, the highest that the config allows %[2]s; the key for more is users.%[2]s.priority", highest, c.Name)))
}

func (s *State) limits() placement.Limits {
	q := &s.cfg.Queue
	return placement.Limits{
		Users: s.limitsOf, KeepFree: q.KeepFree, MaxCPUJobs: cmp.Or(q.MaxCPUJobs, max(s.setup.Cores, minCPUJobs)), GPUOrder: q.GPUOrder,
		BookingMargin: q.BookingMargin,
	}
}
