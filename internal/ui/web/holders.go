package web

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A holder is a user's processes of one program, or a lease that has none on the card.
type holder struct {
	User      string `json:"user"`
	Command   string `json:"command,omitempty"`
	Processes int    `json:"processes"`
	// Graphics marks a program that only draws, such as a desktop.
	Graphics bool            `json:"graphics,omitempty"`
	Memory   sampler.Reading `json:"memory"`
	Since    time.Time       `json:"since,omitzero"`
	Lease    string          `json:"lease,omitempty"`
	// Expires and Note are the lease's. Only its first holder has them.
	Expires *time.Time `json:"expires,omitempty"`
	Note    string     `json:"note,omitempty"`

	leaseID string
}

// holdersOf returns those with the most memory first.
func holdersOf(s *sampler.Snapshot, gpu *sampler.GPU) []holder {
	holders := programsOn(gpu)
	slices.SortStableFunc(holders, func(a, b holder) int { return cmp.Compare(b.size(), a.size()) })
	for i := range s.Leases {
		lease := &s.Leases[i]
		first := slices.IndexFunc(holders, func(h holder) bool { return h.leaseID == lease.ID })
		if first < 0 {
			if !slices.Contains(lease.GPUs, gpu.Index) {
				continue
			}
			first, holders = 0, slices.Insert(holders, 0, holder{User: userName(lease.User), Since: lease.Since, leaseID: lease.ID})
		}
		holders[first].Expires, holders[first].Note = lease.Expires, text.Line(lease.Note)
		for j := range holders {
			if holders[j].leaseID == lease.ID {
				holders[j].Lease = leaseLabel(lease)
			}
		}
	}
	return holders
}

// programsOn adds up the processes that differ only in memory and age.
func programsOn(gpu *sampler.GPU) (holders []holder) {
	for _, p := range gpu.Processes {
		next := holder{
			User: userName(p.User), Command: text.Line(string(p.Command)), Processes: 1, Graphics: p.Kind == sampler.Graphics,
			Memory: p.Memory, Since: p.Started, leaseID: p.Lease,
		}
		if i := slices.IndexFunc(holders, next.sameProgram); i >= 0 {
			holders[i].add(next)
		} else {
			holders = append(holders, next)
		}
	}
	return holders
}

func (h holder) sameProgram(other holder) bool {
	return h.User == other.User && h.Command == other.Command && h.Graphics == other.Graphics && h.leaseID == other.leaseID
}

func (h *holder) add(other holder) {
	h.Processes += other.Processes
	h.Memory = sampler.Known(h.size() + other.size()) // not finite, and so unknown, if either is
	if h.Since.IsZero() || !other.Since.IsZero() && other.Since.Before(h.Since) {
		h.Since = other.Since
	}
}

// size takes memory that is unknown for the largest, which it may be.
func (h holder) size() float64 {
	if mib, ok := h.Memory.Get(); ok {
		return mib
	}
	return math.Inf(1)
}

func leaseLabel(lease *sampler.Lease) string {
	if lease.Job != nil {
		return fmt.Sprintf("job %d", *lease.Job)
	}
	if lease.Booking != 0 {
		return fmt.Sprintf("booking %d", lease.Booking)
	}
	return "lease"
}

func userName(user sampler.Text) string { return text.Line(cmp.Or(string(user), "unknown")) }
