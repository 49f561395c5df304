package draft

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// cardLines has one line for all the cards of which there is the same to say.
func cardLines(cards []event.Card) (lines []string) {
	indices := map[string][]int{}
	for _, c := range cards {
		line := describeCard(c)
		if line != "" && indices[line] == nil {
			lines = append(lines, line)
		}
		indices[line] = append(indices[line], c.Index)
	}
	for i, line := range lines {
		lines[i] = text.GPUsInProse(indices[line]) + ": " + line
	}
	return lines
}

// describeCard leaves out readings that are unavailable, which must not read as 0.
func describeCard(c event.Card) string {
	var parts []string
	if c.Name != "" {
		parts = append(parts, c.Name)
	}
	if c.MemoryFree != nil {
		free := units.FormatSize(*c.MemoryFree) + " free"
		if c.MemoryTotal != nil {
			free += " of " + units.FormatSize(*c.MemoryTotal)
		}
		parts = append(parts, free)
	}
	if c.Util != nil {
		parts = append(parts, fmt.Sprintf("%.0f%% busy", *c.Util))
	}
	if c.Temp != nil {
		parts = append(parts, fmt.Sprintf("%.0f °C", *c.Temp))
	}
	return strings.Join(parts, ", ")
}

// processLines has one line for each process, however many GPUs it is on.
func processLines(processes []event.Process) (lines []string) {
	var pids []int
	places := map[int][]event.Process{}
	for _, p := range processes {
		if places[p.PID] == nil {
			pids = append(pids, p.PID)
		}
		places[p.PID] = append(places[p.PID], p)
	}
	for _, pid := range pids {
		lines = append(lines, describeProcess(places[pid]))
	}
	return lines
}

func describeProcess(places []event.Process) string {
	p, total, known := places[0], 0.0, true
	var gpus []int
	for _, place := range places {
		if gpus, known = append(gpus, place.GPU), known && place.Memory != nil; known {
			total += *place.Memory
		}
	}
	who := strings.TrimSuffix(fmt.Sprintf("PID %d, %s", p.PID, p.User), ", ")
	what := "is"
	if known {
		what = "has " + units.FormatSize(total)
	}
	return fmt.Sprintf("%s (%s) %s on %s", cmp.Or(p.Command, "A process"), who, what, text.GPUsInProse(gpus))
}
