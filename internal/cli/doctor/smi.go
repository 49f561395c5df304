package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A measure is a reading that both we and nvidia-smi take.
type measure struct {
	name, unit string
	// query is nvidia-smi's name for it.
	query string
	// slack allows for rounding, and for what changes between two looks.
	slack float64
	of    func(*sampler.GPU) *sampler.Reading
}

var measures = []measure{
	{"util", "%", "utilization.gpu", 25, func(g *sampler.GPU) *sampler.Reading { return &g.Util }},
	{"memory_used", " MiB", "memory.used", 64, func(g *sampler.GPU) *sampler.Reading { return &g.MemoryUsed }},
	{"memory_free", " MiB", "memory.free", 64, func(g *sampler.GPU) *sampler.Reading { return &g.MemoryFree }},
	{"memory_total", " MiB", "memory.total", 1, func(g *sampler.GPU) *sampler.Reading { return &g.MemoryTotal }},
	{"temp", " °C", "temperature.gpu", 3, func(g *sampler.GPU) *sampler.Reading { return &g.Temp }},
	{"power", " W", "power.draw", 50, func(g *sampler.GPU) *sampler.Reading { return &g.Power }},
	{"power_limit", " W", "enforced.power.limit", 1, func(g *sampler.GPU) *sampler.Reading { return &g.PowerLimit }},
	{"fan", "%", "fan.speed", 5, func(g *sampler.GPU) *sampler.Reading { return &g.Fan }},
}

// askSMI returns the GPUs as nvidia-smi sees them, by UUID. Of a process, only the PID is set.
func askSMI(ctx context.Context) (map[string]*sampler.GPU, error) {
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	var (
		listing    sync.WaitGroup
		processes  [][]string
		listingErr error
	)
	listing.Go(func() { processes, listingErr = querySMI(ctx, "compute-apps", "gpu_uuid", "pid") })
	fields := []string{"uuid"}
	for _, m := range measures {
		fields = append(fields, m.query)
	}
	cards, err := querySMI(ctx, "gpu", fields...)
	listing.Wait()
	if err = cmp.Or(err, listingErr); err != nil {
		return nil, err
	}
	gpus := map[string]*sampler.GPU{}
	for _, cells := range cards {
		gpu := &sampler.GPU{UUID: cells[0]}
		for i, m := range measures {
			if value, err := strconv.ParseFloat(cells[1+i], 64); err == nil { // else it is [N/A] or the like
				*m.of(gpu) = sampler.Known(value)
			}
		}
		gpus[gpu.UUID] = gpu
	}
	for _, cells := range processes {
		if pid, err := strconv.Atoi(cells[1]); err == nil && gpus[cells[0]] != nil {
			gpus[cells[0]].Processes = append(gpus[cells[0]].Processes, sampler.Process{PID: pid})
		}
	}
	return gpus, nil
}

// querySMI returns a record of these fields for each GPU or process.
func querySMI(ctx context.Context, subject string, fields ...string) ([][]string, error) {
	cmd := exec.CommandContext(ctx, "nvidia-smi", "--query-"+subject+"="+strings.Join(fields, ","), "--format=csv,noheader,nounits")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		said, _, _ := strings.Cut(strings.TrimSpace(string(out)+string(exit.Stderr)), "\n")
		return nil, fmt.Errorf("%w: %s", err, said)
	} else if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(out))
	reader.FieldsPerRecord, reader.TrimLeadingSpace = len(fields), true
	return reader.ReadAll()
}

func smiRow(theirs map[string]*sampler.GPU, err error, ours *sampler.Snapshot) Row {
	const name = "nvidia-smi"
	if errors.Is(err, exec.ErrNotFound) {
		return ok(name, "it is not installed, so the readings below are not compared with it")
	} else if err != nil {
		return Row{name, Warn, fmt.Sprintf("it gave no readings to compare with: %v", err), "run nvidia-smi by itself, and look in dmesg"}
	}
	common := 0
	for _, gpu := range ours.GPUs {
		if theirs[gpu.UUID] != nil {
			common++
		}
	}
	if common != len(theirs) || common != len(ours.GPUs) {
		return Row{name, Warn, fmt.Sprintf("it lists %s and gpuwatch %d, of which %d have the same UUID", text.Count(len(theirs), "GPU"), len(ours.GPUs), common),
			"compare `nvidia-smi -L` with `gpuwatch status --json`, and report it as a bug, with this output"}
	}
	return ok(name, "it lists the same GPUs; its readings are in brackets below")
}

// compare words a GPU's readings, and names those for which nvidia-smi's lies
// outside what we read before and after it.
func compare(before, after sampler.GPU, theirs *sampler.GPU) (readings, differing []string) {
	for _, m := range measures {
		reading := m.name + " " + format(*m.of(&after), m.unit)
		if theirs != nil {
			reading += " (" + format(*m.of(theirs), "") + ")"
			if !m.agrees(*m.of(&before), *m.of(&after), *m.of(theirs)) {
				differing = append(differing, m.name)
			}
		}
		readings = append(readings, reading)
	}
	reading := "processes unknown"
	if after.Processes != nil {
		reading = fmt.Sprintf("processes %d", len(after.Processes))
	}
	if theirs != nil {
		reading += fmt.Sprintf(" (%d)", len(theirs.Processes))
		// Ours may be more, for nvidia-smi lists only those that compute.
		ours := slices.Concat(before.Processes, after.Processes)
		missed := func(p sampler.Process) bool {
			return !slices.ContainsFunc(ours, func(own sampler.Process) bool { return own.PID == p.PID })
		}
		if slices.ContainsFunc(theirs.Processes, missed) {
			differing = append(differing, "processes")
		}
	}
	return append(readings, reading), differing
}

func (m measure) agrees(before, after, theirs sampler.Reading) bool {
	a, knownBefore := before.Get()
	b, known := after.Get()
	value, knownToThem := theirs.Get()
	if !known || !knownToThem {
		return known == knownToThem
	}
	if !knownBefore {
		a = b
	}
	return min(a, b)-m.slack <= value && value <= max(a, b)+m.slack
}

func format(r sampler.Reading, unit string) string {
	if value, known := r.Get(); known {
		return fmt.Sprintf("%.0f%s", math.Round(value), unit)
	}
	return "unknown"
}
