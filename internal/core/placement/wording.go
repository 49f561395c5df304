package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// word gives the reason for a refusal.
func (d *decision) word(h *Host) string {
	r := d.request
	switch d.cause {
	case groupFull:
		return fmt.Sprintf("its sweep already runs as many jobs as it may, with --max-running %d", r.GroupLimit)
	case cpuDrained:
		return "jobs that need no GPU are drained: " + text.Line(h.CPUDrained)
	case cpuFull:
		return fmt.Sprintf("%s runs %s without a GPU, and queue.max_cpu_jobs allows no more", text.Line(r.User), text.Count(h.Limits.MaxCPUJobs, "job"))
	case noSample:
		return "the watcher has no recent reading of the GPUs"
	case overQuota:
		return d.quota.Full(d.owned)
	case overLimit:
		return d.limits.Check(r.Need).Error()
	case noInstance:
		return "the driver shows no MIG instance that it could use"
	case keptFree:
		return fmt.Sprintf("%s must stay free, because of queue.keep_free", text.Count(h.Limits.KeepFree, "GPU"))
	}
	needs := "needs " + text.Count(r.Need.GPUs, "GPU")
	if r.Need.MIG != "" {
		needs = "needs a MIG instance"
	}
	switch {
	case len(d.fits) < r.Need.GPUs:
		return fmt.Sprintf("%s, but the driver shows only %d that it could use", needs, len(d.fits))
	case len(d.fits) == 1:
		return fmt.Sprintf("%s: %s", d.fits[0].name(), d.fits[0].describe(r, h.Now))
	case d.holds > 0 && 0 < d.startsIn && d.startsIn != unforeseen:
		return fmt.Sprintf("%s: %s, the rest are free within %s", needs, heldForIt.of(d.holds), units.FormatDuration(d.startsIn))
	}
	return needs + ": " + d.tally(h.Now)
}

// tally counts the GPUs by what is in the way: "1 is free, 3 run jobs".
func (d *decision) tally(now time.Time) string {
	counts := map[phrase]int{}
	var order []phrase
	var stuck string
	for _, f := range slices.SortedStableFunc(slices.Values(d.fits), func(a, b fit) int { return cmp.Compare(a.barrier, b.barrier) }) {
		p := f.phrase(now)
		if f.barrier == none && d.holds > 0 {
			p = heldForIt
		}
		if counts[p]++; counts[p] == 1 {
			order = append(order, p)
		}
		// "Not ready" alone is nothing that a person can act on.
		if p == phrases[notOffered] && stuck == "" && f.whyNotOffered != "" {
			stuck = fmt.Sprintf(" (%s: %s)", f.name(), f.whyNotOffered)
		}
		if f.barrier == bookedForOther && stuck == "" {
			stuck = " (" + f.runsInto.advice(now) + ")"
		}
	}
	parts := make([]string, len(order))
	for i, p := range order {
		parts[i] = p.of(counts[p])
	}
	return strings.Join(parts, ", ") + stuck
}

// A phrase says something of one GPU, or of several.
type phrase struct{ one, many string }

func is(state string) phrase { return phrase{"is " + state, "are " + state} }

func (p phrase) of(n int) string {
	if n == 1 {
		return "1 " + p.one
	}
	return fmt.Sprintf("%d %s", n, p.many)
}

var heldForIt = is("kept for it")

var phrases = [barriers]phrase{
	none:             is("free"),
	leased:           is("leased"),
	reservedForOther: is("reserved"),
	sharedFull:       is("shared and full"),
	settling:         {"was just released", "were just released"},
	outsiders:        is("used outside the queue"),
	notOffered:       is("not ready"),
	conditionUnmet:   {"does not match --when", "do not match --when"},
	tooLittleMemory:  is("short of memory"),
	memoryUnknown:    {"has unknown memory", "have unknown memory"},
	processesUnknown: {"has unknown processes", "have unknown processes"},
	unfit:            is("out of service"),
}

func (f fit) phrase(now time.Time) phrase {
	switch {
	case f.barrier == bookedForOther:
		return is(f.runsInto.state(now))
	case f.barrier == heldForOther:
		return is("kept for " + f.heldFor.Name())
	case f.barrier == leased && f.leases[0].Job != nil:
		return phrase{"runs a job", "run jobs"}
	case f.barrier == unfit && len(f.Instances) > 0:
		return is("split by MIG")
	case f.barrier == notOffered && f.offeredIn > 0:
		return is(f.freeSoon())
	}
	return phrases[f.barrier]
}

func (c *card) freeSoon() string {
	return "free in " + units.FormatDuration(max(c.offeredIn, time.Second))
}

// Name is what messages call it.
func (r *Request) Name() string {
	if r.ID > 0 {
		return fmt.Sprintf("job %d", r.ID)
	}
	return "a request by " + text.Line(r.User)
}

func (d *decision) obstacles(now time.Time) []model.Obstacle {
	var obstacles []model.Obstacle
	for _, f := range d.fits {
		if f.barrier != none {
			o := model.Obstacle{GPU: f.Index, Text: f.describe(d.request, now)}
			if f.instance != nil {
				o.Instance = f.instance.Number()
			}
			obstacles = append(obstacles, o)
		}
	}
	return obstacles
}

// describe says who or what the barrier is, and since when.
func (f fit) describe(r *Request, now time.Time) string {
	var s string
	switch f.barrier {
	case heldForOther:
		s = "kept for " + f.heldFor.Name() + ", which is ahead in the queue"
		if f.lendsFor(1) {
			s += "; a job with --time under " + units.FormatDuration(f.heldIn) + " may use it meanwhile"
		}
	case leased:
		s = "leased by " + describeLeases(f.leases, now)
		if r.Need.Share && f.Mode == sampler.Exclusive {
			s += "; it cannot be shared, because its compute mode is exclusive"
		}
	case reservedForOther:
		s = "reserved for " + describeLeases(f.leases, now)
	case bookedForOther:
		s = f.runsInto.state(now) + " (" + f.runsInto.advice(now) + ")"
	case sharedFull:
		s = fmt.Sprintf("room for %s of the %s needed; shared by %s",
			units.FormatSize(max(f.room, 0)), units.FormatSize(r.Need.Memory), describeLeases(f.leases, now))
	case settling:
		s = "it was just released, and its memory is still clearing"
	case outsiders:
		s = f.describeOutsiders(now)
	case notOffered:
		s = cmp.Or(f.whyNotOffered, "no launch rule matches it")
		if f.offeredIn > 0 {
			s = f.freeSoon() + ": " + s
		}
	case conditionUnmet:
		s = "--when is false: " + r.Need.When
	case tooLittleMemory:
		s = fmt.Sprintf("%s free of the %s needed", units.FormatSize(f.room), units.FormatSize(r.Need.Memory))
	case memoryUnknown:
		s = "its free memory is unknown; leave out --memory to use it"
	case processesUnknown:
		s = "its process list is unknown; see whether nvidia-smi lists the processes"
		if f.NoProcesses {
			s = "it gives no process list, " + withoutQueue
		}
	case unfit:
		if s = f.Unfit(); len(f.Instances) > 0 {
			s += "; --mig asks for one of its instances"
		}
	}
	return text.Line(s)
}

func describeLeases(leases []*sampler.Lease, now time.Time) string {
	parts := make([]string, len(leases))
	for i, l := range leases {
		s := cmp.Or(string(l.User), "an unknown user")
		switch {
		case l.Job != nil:
			s += fmt.Sprintf(" (job %d)", *l.Job)
		case l.PID != nil:
			s += fmt.Sprintf(" (PID %d)", *l.PID)
		}
		s += since(l.Since, now)
		if l.Preemptible {
			s += ", preemptible"
		}
		if l.Expires != nil {
			s += ", " + units.FormatDuration(l.Expires.Sub(now)) + " left"
		}
		parts[i] = s
	}
	return strings.Join(parts, "; ")
}

func (c *card) describeOutsiders(now time.Time) string {
	p := c.outsider
	s := fmt.Sprintf("used outside the queue by %s (%s)%s", cmp.Or(string(p.User), "an unknown user"),
		strings.TrimSpace(fmt.Sprintf("%s PID %d", p.Command, p.PID)), since(p.Started, now))
	if more := count(c.Processes, func(p sampler.Process) bool { return p.Outsider() }) - 1; more > 0 {
		s += fmt.Sprintf(", and %d more", more)
	}
	if c.Mode == sampler.Exclusive {
		s += "; its compute mode is exclusive"
	}
	return s
}

func since(start, now time.Time) string {
	if start.IsZero() {
		return ""
	}
	return " for " + units.FormatDuration(now.Sub(start).Truncate(time.Second))
}
