package placement

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// word gives the reason for a refusal.
func (d *decision) word(h *Host) string {
	r := d.request
	switch d.cause {
	case groupFull:
		return fmt.Sprintf("its sweep is at --max-running %d", r.GroupLimit)
	case noSample:
		return "no fresh sample of the GPUs"
	case overQuota:
		return fmt.Sprintf("quota: %s holds %s, max_gpus_per_user is %d",
			text.Line(r.User), text.Count(d.owned, "GPU"), h.Limits.MaxGPUsPerUser)
	case keptFree:
		return fmt.Sprintf("keep_free leaves %s unleased", text.Count(h.Limits.KeepFree, "GPU"))
	}
	needs := "needs " + text.Count(r.Need.GPUs, "GPU")
	switch {
	case len(d.fits) < r.Need.GPUs:
		return fmt.Sprintf("%s, but the driver shows only %d that it could use", needs, len(d.fits))
	case len(d.fits) == 1:
		return fmt.Sprintf("GPU %d: %s", d.fits[0].Index, d.fits[0].describe(r, h.Now))
	case d.holds > 0 && 0 < d.startsIn && d.startsIn != unforeseen:
		return fmt.Sprintf("%s: %d held for it, the rest within %s", needs, d.holds, units.FormatDuration(d.startsIn))
	}
	return needs + ": " + d.tally()
}

// tally counts the GPUs by what is in the way: "1 free, 3 leased".
func (d *decision) tally() string {
	var parts []string
	for b := range barriers {
		n, label := 0, ""
		for _, f := range d.fits {
			if f.barrier == b {
				n, label = n+1, cmp.Or(label, f.label())
			}
		}
		if b == none && d.holds > 0 {
			label = "held for it"
		}
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, label))
		}
	}
	return strings.Join(parts, ", ")
}

var labels = [barriers]string{
	none:             "free",
	leased:           "leased",
	reservedForOther: "reserved",
	sharedFull:       "shared and full",
	settling:         "just released",
	outsiders:        "used by outsiders",
	notOffered:       "not offered by a launch rule",
	conditionUnmet:   "not matching --when",
	tooLittleMemory:  "short of memory",
	memoryUnknown:    "with unknown memory",
	processesUnknown: "with unknown processes",
	unfit:            "out of service",
}

func (f fit) label() string {
	if f.barrier == heldForOther {
		return "held for " + f.heldFor.name()
	}
	return labels[f.barrier]
}

func (r *Request) name() string {
	if r.ID > 0 {
		return fmt.Sprintf("job %d", r.ID)
	}
	return "a request by " + text.Line(r.User)
}

func (d *decision) obstacles(now time.Time) []Obstacle {
	var obstacles []Obstacle
	for _, f := range d.fits {
		if f.barrier != none {
			obstacles = append(obstacles, Obstacle{f.Index, f.describe(d.request, now)})
		}
	}
	return obstacles
}

// describe says who or what the barrier is, and since when.
func (f fit) describe(r *Request, now time.Time) string {
	var s string
	switch f.barrier {
	case heldForOther:
		s = f.label() + ", which is ahead in line"
		if f.lendsFor(1) {
			s += "; a job with --time under " + units.FormatDuration(f.heldIn) + " may use it meanwhile"
		}
	case leased:
		s = "leased by " + describeLeases(f.leases, now)
		if r.Need.Share && f.Mode == sampler.Exclusive {
			s += "; its exclusive compute mode rules out sharing"
		}
	case reservedForOther:
		s = "reserved for " + describeLeases(f.leases, now)
	case sharedFull:
		s = fmt.Sprintf("room for %s of the %s needed; shared by %s",
			units.FormatSize(max(f.room, 0)), units.FormatSize(r.Need.Memory), describeLeases(f.leases, now))
	case settling:
		s = "just released; waiting for the next sample"
	case outsiders:
		s = f.describeOutsiders(now)
	case notOffered:
		s = "no launch rule offers it"
		if f.offered.OnceFree {
			s += " yet"
		}
		if !f.LastOutsider.IsZero() {
			s += "; an outsider was on it " + units.FormatDuration(now.Sub(f.LastOutsider)) + " ago"
		}
	case conditionUnmet:
		s = "--when does not hold: " + r.Need.When
	case tooLittleMemory:
		s = fmt.Sprintf("%s free of the %s needed", units.FormatSize(f.room), units.FormatSize(r.Need.Memory))
	case memoryUnknown:
		s = "its free memory is unknown"
	case processesUnknown:
		s = "its process list is unknown"
	case unfit:
		s = f.Unfit()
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
		if l.Expires != nil {
			s += ", " + units.FormatDuration(l.Expires.Sub(now)) + " left"
		}
		parts[i] = s
	}
	return strings.Join(parts, "; ")
}

func (c *card) describeOutsiders(now time.Time) string {
	p := c.outsider
	s := fmt.Sprintf("used without a lease by %s (%s)%s", cmp.Or(string(p.User), "an unknown user"),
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
