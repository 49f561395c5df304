package sweep

import (
	"encoding/json"
	"errors"
	"fmt"
)

// maxBytes bounds all of a sweep's commands together, as they are sent to the watcher.
const maxBytes = 64 << 20

// ErrTooLarge ends the error for a sweep whose commands are too long together.
var ErrTooLarge = errors.New("over the limit of 64 MiB; move the long part into a script, or split the sweep")

// gridSize returns how many combinations the params have, if that many for each
// of the commands is within the limit.
func gridSize(commands int, params []param) (int, error) {
	total := float64(commands) // no overflow, whatever the grid
	for _, p := range params {
		total *= float64(len(p.values))
	}
	if total > MaxMembers {
		return 0, fmt.Errorf("the sweep has %.0f jobs, over the limit of %d; split it", total, MaxMembers)
	}
	return int(total) / commands, nil
}

// sweepBytes works out the size of all the members without making any, so that
// a sweep of terabytes is refused as quickly as one that is just too large.
func sweepBytes(commands [][]string, o Options, params []param, points int) float64 {
	// Each value of a param is used equally often, so its mean stands for them all.
	growth := map[string]float64{}
	for _, p := range params {
		total := 0
		for _, value := range p.values {
			total += sentBytes(value)
		}
		growth[p.name] = float64(total)/float64(len(p.values)) - float64(len(p.name)+len("{}"))
	}
	meanBytes := func(template string) float64 {
		size := float64(sentBytes(template) + len(`"",`))
		for _, name := range placeholders(template) {
			size += growth[name]
		}
		return size
	}
	each := meanBytes(o.Name) + meanBytes(o.Output) + float64(len(`{"name":"args":[]}`))
	if o.Array != "" {
		each += meanBytes("{index}") + float64(len("index:"))
	}
	size := float64(len(commands)) * each
	for _, command := range commands {
		for _, arg := range command {
			size += meanBytes(arg)
		}
	}
	return size * float64(points)
}

// sentBytes is the length of s inside a JSON string.
func sentBytes(s string) int {
	quoted, _ := json.Marshal(s) // a string always can be
	return len(quoted) - len(`""`)
}
