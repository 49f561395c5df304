package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// outcome tells a rule that was never true from one that could not be judged.
func (r *Replay) outcome(i int) string {
	rule := r.Rules[i]
	var missing, hosts []string
	for _, name := range slices.Sorted(maps.Keys(r.hosts)) {
		if unanswered := r.hosts[name].engine.Status()[i].Unanswered; len(unanswered) > 0 {
			missing, hosts = append(missing, unanswered...), append(hosts, cmp.Or(name, r.Host))
		}
	}
	slices.Sort(missing)
	unknown := "unknown the whole time, because the samples have no " + strings.Join(slices.Compact(missing), ", ")
	outcome := "never fired"
	if n := r.fired[rule.Name]; n > 0 {
		outcome = "fired " + text.Count(n, "time")
	}
	switch {
	case len(hosts) == len(r.hosts):
		return "the log cannot answer it: " + unknown
	case len(hosts) > 0:
		return outcome + "; on " + strings.Join(hosts, ", ") + " it is " + unknown
	case rule.Each == rules.Lease && !r.known.leases:
		return outcome + ": the samples have no leases"
	case len(rule.On) > 0 && r.events == 0 && r.fired[rule.Name] == 0:
		return "the log cannot answer it: it reacts to events, which only the watcher's own history supplies"
	}
	return outcome
}

// known says what at least one sample has had.
type known struct{ util, memory, temp, power, processes, leases bool }

func (k *known) add(s *sampler.Snapshot) {
	var unknown sampler.Reading
	k.leases = k.leases || len(s.Leases) > 0
	for i := range s.GPUs {
		g := &s.GPUs[i]
		k.util = k.util || g.Util != unknown
		k.memory = k.memory || g.MemoryUsed != unknown
		k.temp = k.temp || g.Temp != unknown
		k.power = k.power || g.Power != unknown
		k.processes = k.processes || g.Processes != nil
	}
}

// missing lists the readings that no sample has had, by their names in a rule.
func (k *known) missing() string {
	var names []string
	for name, has := range map[string]bool{"util": k.util, "memory_used": k.memory, "temp": k.temp, "power": k.power, "processes": k.processes} {
		if !has {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
