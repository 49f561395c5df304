package terminal

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// expiringSoon is the time left at which a lease stands out.
const expiringSoon = 5 * time.Minute

// Leases draws a table of leases, for a fleet with their hosts.
func Leases(w io.Writer, leases []sampler.Lease, fleet bool, now time.Time, style Style) error {
	if len(leases) == 0 {
		return writeLines(w, []string{"No leases."})
	}
	columns := []Column{
		{Title: "HOST", Shrink: true}, {Title: "ID"}, {Title: "GPUS"}, {Title: "USER", Shrink: true}, {Title: "HOLDER"},
		{Title: "HELD", Right: true}, {Title: "LEFT", Right: true}, {Title: "NOTE", Shrink: true},
	}
	first := 1
	if fleet {
		first = 0
	}
	table := Table{Columns: columns[first:]}
	for i := range leases {
		lease := &leases[i]
		row := []Cell{
			Plain.Cell(lease.Host), idCell(lease), gpusCell(lease),
			Accent.Cell(cmp.Or(string(lease.User), unknown)), Plain.Cell(holder(lease, now)),
			Plain.Cell(held(lease, now)), timeLeft(lease, now), Plain.Cell(leaseDetails(lease)),
		}
		table.Add(row[first:]...)
	}
	return table.Write(w, style)
}

func gpusCell(lease *sampler.Lease) Cell {
	if mig.Among(lease.Devices) != "" {
		return Strong.Cell(text.Indices(lease.GPUs) + " (MIG)")
	}
	return Strong.Cell(cmp.Or(text.Indices(lease.GPUs), absent))
}

// idCell shows only an id that release and renew take.
func idCell(lease *sampler.Lease) Cell {
	if lease.Foreign || lease.Booking != 0 {
		return Faint.Cell(absent)
	}
	return Faint.Cell(lease.ID)
}

// onlyLock reports whether all that is known of a lease is its lock and user.
func onlyLock(lease *sampler.Lease) bool {
	return lease.Foreign && strings.HasPrefix(lease.ID, "lock-")
}

func held(lease *sampler.Lease, now time.Time) string {
	if onlyLock(lease) {
		return absent
	}
	return age(lease.Since, now)
}

func holder(lease *sampler.Lease, now time.Time) string {
	switch {
	case onlyLock(lease):
		return "its lock"
	case lease.Booking != 0:
		return fmt.Sprintf("booking %d", lease.Booking)
	case lease.Job != nil:
		return fmt.Sprintf("job %d", *lease.Job)
	case lease.PID != nil:
		return fmt.Sprintf("PID %d", *lease.PID)
	case lease.Expires != nil:
		return "until " + units.FormatTime(*lease.Expires, now)
	}
	return unknown
}

func timeLeft(lease *sampler.Lease, now time.Time) Cell {
	switch {
	case lease.Expires == nil:
		return Faint.Cell(absent)
	case lease.Expires.Sub(now) < expiringSoon:
		return Warn.Cell(age(now, *lease.Expires))
	}
	return Plain.Cell(age(now, *lease.Expires))
}

func leaseDetails(lease *sampler.Lease) string {
	var parts []string
	if lease.Shared {
		parts = append(parts, "shared, "+units.FormatSize(lease.Memory))
	}
	if lease.Note != "" {
		parts = append(parts, lease.Note)
	}
	if lease.Foreign && !onlyLock(lease) {
		parts = append(parts, "granted elsewhere")
	}
	return strings.Join(parts, "; ")
}

// age is the time between two moments, in whole seconds.
func age(from, to time.Time) string {
	if from.IsZero() {
		return unknown
	}
	return units.FormatDuration(to.Sub(from).Truncate(time.Second))
}
