package logs

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A column is one of nvidia-smi's that matter here. It has a number or a text.
type column struct {
	names    []string // the usual one, then others for the same, best first
	quantity quantity
	number   func(*row) *sampler.Reading
	text     func(*row, string)
}

// timeNames are those of the column with the time, best first.
var timeNames = []string{"timestamp", "time", "datetime", "date"}

func knownColumns() []column {
	number := func(q quantity, field func(*row) *sampler.Reading, names ...string) column {
		return column{names: names, quantity: q, number: field}
	}
	textual := func(set func(*row, string), names ...string) column { return column{names: names, text: set} }
	return []column{
		number(gpuIndex, func(r *row) *sampler.Reading { return &r.index }, "index", "gpu_index"),
		number(percent, func(r *row) *sampler.Reading { return &r.gpu.Util }, "utilization.gpu", "utilization"),
		number(percent, func(r *row) *sampler.Reading { return &r.gpu.Encoder }, "utilization.encoder"),
		number(percent, func(r *row) *sampler.Reading { return &r.gpu.Decoder }, "utilization.decoder"),
		number(mebibytes, func(r *row) *sampler.Reading { return &r.gpu.MemoryUsed }, "memory.used"),
		number(mebibytes, func(r *row) *sampler.Reading { return &r.gpu.MemoryFree }, "memory.free"),
		number(mebibytes, func(r *row) *sampler.Reading { return &r.gpu.MemoryTotal }, "memory.total"),
		number(mebibytes, func(r *row) *sampler.Reading { return &r.reserved }, "memory.reserved"),
		number(degrees, func(r *row) *sampler.Reading { return &r.gpu.Temp }, "temperature.gpu", "temperature"),
		number(fanSpeed, func(r *row) *sampler.Reading { return &r.gpu.Fan }, "fan.speed"),
		number(watts, func(r *row) *sampler.Reading { return &r.gpu.Power }, "power.draw", "power.draw.average", "power.draw.instant", "power"),
		number(watts, func(r *row) *sampler.Reading { return &r.gpu.PowerLimit }, "enforced.power.limit", "power.limit"),
		textual(func(r *row, s string) { r.gpu.UUID = s }, "uuid", "gpu_uuid"),
		textual(func(r *row, s string) { r.gpu.BusID = s }, "pci.bus_id", "gpu_bus_id"),
		textual(func(r *row, s string) { r.gpu.Name = s }, "name", "gpu_name"),
		textual(func(r *row, s string) { r.gpu.MIG = strings.EqualFold(s, "Enabled") }, "mig.mode.current"),
		textual(func(r *row, s string) { r.gpu.Mode = computeMode(s) }, "compute_mode"),
		textual(func(r *row, s string) { r.driver = s }, "driver_version"),
		textual(func(r *row, s string) { r.host = s }, "hostname", "host"),
	}
}

func computeMode(s string) sampler.ComputeMode {
	switch s {
	case "Prohibited":
		return sampler.Prohibited
	case "Exclusive_Process", "Exclusive_Thread", "E. Process", "E. Thread":
		return sampler.Exclusive
	}
	return ""
}

// Of the fields of nvidia-smi that are not read, these are listed whole where a
// misspelling could hide a reading, and else by how their names begin.
var (
	unusedFields = []string{
		"utilization.memory", "utilization.jpeg", "utilization.ofa", "temperature.memory", "temperature.gpu.tlimit",
		"power.management", "power.default_limit", "power.min_limit", "power.max_limit", "mig.mode.pending",
		"pstate", "count", "serial", "gpu_serial", "compute_cap", "persistence_mode", "addressing_mode", "vbios_version",
		"gpu_recovery_action", "edpp_multiplier",
	}
	unusedFieldPrefixes = []string{
		"accounting", "c2c", "clocks", "display", "dramEncryption", "driver_model", "ecc", "encoder.stats", "fabric", "gom",
		"gpu_operation_mode", "gsp", "inforom", "module", "pci", "platform", "power_smoothing", "protected_memory",
		"remapped_rows", "reset_status", "retired_pages", "vgpu",
	}
)

// knownKeys holds the key of every whole name above.
var knownKeys = sync.OnceValue(func() map[string]bool {
	keys := map[string]bool{"": true}
	for _, name := range slices.Concat(usedFields(), unusedFields) {
		keys[columnKey(name)] = true
	}
	return keys
})

func usedFields() []string {
	names := slices.Clone(timeNames)
	for _, c := range knownColumns() {
		names = append(names, c.names...)
	}
	return names
}

// isKnownColumn reports whether a heading is empty, read, or a field of nvidia-smi.
func isKnownColumn(heading string) bool {
	key, _ := nameAndUnit(heading)
	return knownKeys()[key] || slices.ContainsFunc(unusedFieldPrefixes, func(prefix string) bool {
		return strings.HasPrefix(key, columnKey(prefix))
	})
}

// unknownColumnNotes has a note for each unknown name in Options.Columns.
func unknownColumnNotes(names []string) (notes []string) {
	for _, name := range slices.DeleteFunc(slices.Clone(names), isKnownColumn) {
		note := fmt.Sprintf("--columns: skipped the unknown column %q", name)
		if closest, ok := text.Closest(name, slices.Concat(usedFields(), unusedFields)); ok {
			note += fmt.Sprintf("; did you mean %q?", closest)
		}
		notes = append(notes, note)
	}
	return notes
}

// nameAndUnit returns the keys of both in a heading such as "memory.used [MiB]".
func nameAndUnit(heading string) (name, unit string) {
	name = strings.ToLower(norm.NFKC.String(heading))
	if open := strings.IndexAny(name, "[("); open >= 0 {
		name, unit = name[:open], name[open:]
	}
	return columnKey(name), columnKey(unit)
}

// columnKey makes memory.used, memory_used and "memory used" the same.
func columnKey(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, name)
}
