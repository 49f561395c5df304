package terminal

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// maxGPULines is four servers of eight, which fit on a screen.
const maxGPULines = 32

// Fleet draws a line for each GPU, or for each host if there are many. Of a
// stale host it draws only that it is.
func Fleet(w io.Writer, hosts []model.Host, style Style) error {
	gpus := 0
	for _, h := range hosts {
		gpus += len(devicesOf(h.Snapshot))
	}
	columns, rows := gpuColumns, gpuRows
	if gpus > maxGPULines {
		columns, rows = hostColumns, hostRows
	}
	table := Table{Columns: slices.Concat([]Column{{Title: "HOST"}}, columns, []Column{{Title: "USED BY", Wrap: true}})}
	for _, h := range hosts {
		name := Strong.Cell(h.Name)
		if h.Snapshot.Simulated {
			name.Text += " [SIMULATED]"
		}
		blank := slices.Repeat([]Cell{Faint.Cell(absent)}, len(columns))
		switch count := len(h.Snapshot.GPUs); {
		case h.Stale:
			stale := Bad.Cell(fmt.Sprintf("STALE, with %s unknown: %s", text.Count(count, "GPU"), h.Problem))
			table.Add(slices.Concat([]Cell{name}, blank, []Cell{stale})...)
		case count == 0:
			table.Add(slices.Concat([]Cell{name}, blank, []Cell{Faint.Cell("it has no GPUs")})...)
		default:
			for _, row := range rows(h.Snapshot) {
				table.Add(slices.Insert(row, 0, name)...)
			}
		}
	}
	return table.Write(w, style)
}

// modelCell leaves the room on the line to the users.
func modelCell(name string) Cell {
	const maxWidth = 18
	name, _ = cut(name, maxWidth)
	return Plain.Cell(name)
}

var gpuColumns = []Column{{Title: "GPU", Right: true}, {Title: "NAME"}, {Title: "UTIL", Right: true}, {Title: "MEMORY", Right: true}}

func gpuRows(s *sampler.Snapshot) (rows [][]Cell) {
	for _, d := range devicesOf(s) {
		rows = append(rows, []Cell{
			Strong.Cell(d.number), modelCell(d.name), percentGauge(d.Util, 0),
			gauge(percentOf(d.MemoryUsed, d.MemoryTotal), 0, memoryLabel(d.GPU)), usedBy(d.host, d.GPU),
		})
	}
	return rows
}

// usedBy is the notes of a GPU, cut down to one line.
func usedBy(s *sampler.Snapshot, gpu *sampler.GPU) Cell {
	var users []string
	tone := Accent
	for i := range s.Leases {
		if lease := &s.Leases[i]; slices.Contains(lease.GPUs, gpu.Index) {
			kind := "lease"
			if lease.Job != nil || lease.Booking != 0 {
				kind = holder(lease, s.Time)
			}
			users = append(users, fmt.Sprintf("%s (%s)", userName(lease.User), kind))
		}
	}
	for _, user := range outsiders(gpu) {
		users, tone = append(users, user+" (no lease)"), Warn
	}
	switch p := problem(gpu); {
	case p.Text != "":
		return p.Tone.Cell(strings.TrimPrefix(strings.Join(users, ", ")+"; "+p.Text, "; "))
	case len(users) == 0:
		return Good.Cell("nobody")
	}
	return tone.Cell(strings.Join(users, ", "))
}

var hostColumns = []Column{{Title: "GPUS", Right: true}, {Title: "NAME"}, {Title: "NOBODY ON"}}

// hostRows returns one row, which counts the GPUs of each user.
func hostRows(s *sampler.Snapshot) [][]Cell {
	var models, users []string
	var unused, split, unavailable []int
	counts := map[string]int{}
	for i := range s.GPUs {
		gpu := &s.GPUs[i]
		if name := modelName(gpu); gpu.Name != "" && !slices.Contains(models, name) {
			models = append(models, name)
		}
		here := usersOf(s, gpu)
		for _, user := range here {
			if counts[user]++; counts[user] == 1 {
				users = append(users, user)
			}
		}
		if len(gpu.Instances) > 0 {
			split = append(split, gpu.Index)
		} else if problem(gpu).Text != "" {
			unavailable = append(unavailable, gpu.Index)
		} else if len(here) == 0 {
			unused = append(unused, gpu.Index)
		}
	}
	slices.SortStableFunc(users, func(a, b string) int { return counts[b] - counts[a] })
	for i, user := range users {
		users[i] = fmt.Sprintf("%s (%d)", user, counts[user])
	}
	who := Plain.Cell(cmp.Or(strings.Join(users, ", "), "nobody"))
	if len(split) > 0 {
		who.Text += fmt.Sprintf("; %s split by MIG", text.GPUs(split))
	}
	if len(unavailable) > 0 {
		who = Warn.Cell(fmt.Sprintf("%s; %s unavailable", who.Text, text.GPUs(unavailable)))
	}
	return [][]Cell{{
		Plain.Cell(strconv.Itoa(len(s.GPUs))), modelCell(cmp.Or(strings.Join(models, ", "), unknown)),
		Good.Cell(cmp.Or(text.Indices(unused), absent)), who,
	}}
}

// usersOf names those on a GPU, with or without a lease, once each.
func usersOf(s *sampler.Snapshot, gpu *sampler.GPU) []string {
	users := outsiders(gpu)
	for i := range s.Leases {
		if lease := &s.Leases[i]; slices.Contains(lease.GPUs, gpu.Index) {
			users = append(users, userName(lease.User))
		}
	}
	slices.Sort(users)
	return slices.Compact(users)
}
