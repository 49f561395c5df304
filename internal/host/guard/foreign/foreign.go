// Package foreign holds what every guard does with the holds of others, which
// it reads from a store that it cannot trust: check, judge, show and report them.
package foreign

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/guard"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// Text makes a string from the store one harmless line of modest length.
func Text(s string) string {
	const maxLength = 200
	if len(s) > maxLength {
		s = strings.ToValidUTF8(s[:maxLength], "") + "…"
	}
	return text.Line(s)
}

// Lease returns another watcher's claim as it may be shown, on the GPUs that
// have these indices here. Its id names the watcher, so that it cannot pass for
// one of this watcher's, and is the same whichever guard found it.
func Lease(watcher string, c guard.Claim, host string, gpus []int) sampler.Lease {
	lease := sampler.Lease{
		ID:      Text(c.ID) + "@" + Text(fmt.Sprintf("%.8s", watcher)),
		User:    sampler.Text(Text(string(c.User))),
		Host:    host,
		GPUs:    gpus,
		Job:     c.Job,
		Note:    Text(c.Note),
		Shared:  c.Shared,
		Memory:  max(c.Memory, 0),
		Foreign: true,
	}
	if len(c.UUIDs) == len(gpus) { // otherwise it is not known which of them are here
		for _, uuid := range c.UUIDs {
			lease.Devices = append(lease.Devices, Text(uuid))
		}
	}
	if slices.ContainsFunc(c.Keepers, proc.ID.Visible) { // elsewhere the number means another process
		lease.PID = c.PID
	}
	if Plausible(c.Since) {
		lease.Since = c.Since.UTC()
	}
	if c.Expires != nil && Plausible(*c.Expires) {
		lease.Expires = new(c.Expires.UTC())
	}
	return lease
}

// Plausible reports whether a time from the store may be used. Others could make
// a snapshot impossible to encode.
func Plausible(t time.Time) bool { return t.Year() >= 2000 && t.Year() < 3000 }

// Refusal is the error for a claim that this lease stands in the way of.
func Refusal(lease sampler.Lease) error {
	return fmt.Errorf("%w: %s", guard.ErrHeld, Describe(lease))
}

// Describe says who holds what: "alice holds GPU 1".
func Describe(lease sampler.Lease) string {
	who := string(lease.User)
	switch {
	case who != "":
	case lease.PID != nil:
		who = fmt.Sprint("PID ", *lease.PID)
	default:
		who = "an unknown process"
	}
	return who + " holds " + mig.Name(lease.GPUs, lease.Devices)
}

// Owner returns the name of the account that a living process runs as, if known.
func Owner(id proc.ID) sampler.Text {
	if !id.Visible() || !id.Alive() {
		return ""
	}
	uid, err := proc.UID(id.PID)
	if err != nil {
		return ""
	}
	return sampler.Text(proc.UserName(uid))
}

// Watchable returns those of the processes whose exit can be waited for here.
func Watchable(ids ...proc.ID) []proc.ID {
	const limit = 8 // each costs the watcher a descriptor
	ids = slices.Clone(ids[:min(len(ids), limit)])
	return slices.DeleteFunc(ids, func(id proc.ID) bool { return !id.Visible() || !id.Alive() })
}

// Abandoned reports whether a hold on a GPU of this machine is surely over: its
// keepers are all dead, and nothing that they may have started is on the GPU.
// gpu is nil without a fresh reading.
func Abandoned(keepers []proc.ID, gpu *sampler.GPU) bool {
	if gpu == nil || len(keepers) == 0 || slices.ContainsFunc(keepers, proc.ID.Alive) {
		return false
	}
	thisBoot := func(id proc.ID) bool { return id.Boot == proc.Local(0, 0).Boot }
	return Vacant(gpu) || !slices.ContainsFunc(keepers, thisBoot)
}

// Vacant reports whether the GPU is known to have no computing process that
// could be a stranger's. One that belongs to this watcher's own leases is not.
func Vacant(gpu *sampler.GPU) bool {
	if gpu == nil || gpu.Error != "" || gpu.Processes == nil {
		return false
	}
	return !slices.ContainsFunc(gpu.Processes, func(p sampler.Process) bool {
		// Only the ids that Lease makes have an @.
		return p.Occupies() && !p.Server && (p.Lease == "" || strings.Contains(p.Lease, "@"))
	})
}

// GPU returns the card with this index in a snapshot, which may be nil, or nil.
func GPU(now *sampler.Snapshot, index int) *sampler.GPU {
	if now == nil {
		return nil
	}
	if i := slices.IndexFunc(now.GPUs, func(g sampler.GPU) bool { return g.Index == index }); i >= 0 {
		return &now.GPUs[i]
	}
	return nil
}

// Find looks up a bare PID, as the old scripts record. A process that is hidden
// from this user is alive, and only its PID is known.
func Find(pid int) (id proc.ID, alive bool) {
	id, err := proc.Find(pid)
	id.PID = pid
	return id, !errors.Is(err, proc.ErrGone)
}
