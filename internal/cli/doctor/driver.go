package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

const (
	// driverTimeout allows for a driver that must first wake its cards.
	driverTimeout = 60 * time.Second
	// slowSample is the default time between samples, and slowStart more than
	// people expect of `status`.
	slowSample = time.Second
	slowStart  = 3 * time.Second

	persistenceFix = "sudo systemctl enable --now nvidia-persistenced, or until the next reboot: sudo nvidia-smi -pm 1"
	driverFix      = "see whether nvidia-smi works, and look in dmesg"
)

// examineDriver also returns a snapshot, or nil if there is none to be had.
func examineDriver(ctx context.Context, driver *nvml.Source) (*sampler.Snapshot, []Row) {
	before, start, err := timedSample(ctx, driver)
	if err != nil {
		return nil, []Row{failure("driver", err.Error(), driverFix)}
	}
	if len(before.GPUs) == 0 {
		return before, []Row{{"driver", Fail, fmt.Sprintf("NVIDIA driver %s has no GPU", before.Driver), driverFix}}
	}
	// Our two samples enclose nvidia-smi's, so that a changing load is no difference.
	theirs, smiErr := askSMI(ctx)
	after, sample, err := timedSample(ctx, driver)
	var probe nvml.Probe
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, driverTimeout)
		defer cancel()
		probe, err = driver.Probe(ctx)
	}
	if err != nil {
		return before, []Row{failure("driver", err.Error(), driverFix)}
	}
	rows := []Row{
		ok("driver", "NVIDIA driver %s, with %s", after.Driver, text.Count(len(after.GPUs), "GPU")),
		speedRow(start, sample, probe), persistenceRow(probe.Persistent), smiRow(theirs, smiErr, after),
	}
	for _, gpu := range after.GPUs {
		earlier := gpu
		if i := slices.IndexFunc(before.GPUs, func(g sampler.GPU) bool { return g.UUID == gpu.UUID }); i >= 0 {
			earlier = before.GPUs[i]
		}
		rows = append(rows, gpuRow(earlier, gpu, theirs[gpu.UUID]))
	}
	return after, rows
}

func timedSample(ctx context.Context, driver *nvml.Source) (*sampler.Snapshot, time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	began := time.Now()
	s, err := driver.Sample(ctx)
	return s, time.Since(began), err
}

func speedRow(start, sample time.Duration, probe nvml.Probe) Row {
	calls := slices.SortedFunc(maps.Keys(probe.Times), func(a, b string) int {
		return cmp.Or(cmp.Compare(probe.Times[b], probe.Times[a]), cmp.Compare(a, b))
	})
	for i, name := range calls {
		calls[i] = name + " " + milliseconds(probe.Times[name])
	}
	row := ok("driver speed", "the start took %s ms, and a sample %s ms. Each call on its slowest GPU, in ms: %s",
		milliseconds(start), milliseconds(sample), strings.Join(calls, ", "))
	if start > slowStart || sample > slowSample {
		row.Status, row.Detail = Warn, "the driver is slow: "+row.Detail
		row.Fix = "see whether nvidia-smi is slow too, and look in dmesg"
		if len(gpusWithout(probe.Persistent)) > 0 {
			row.Fix = "turn on persistence mode"
		}
	}
	return row
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()*1000) }

func gpusWithout(persistent map[int]bool) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(persistent)), func(index int) bool { return persistent[index] })
}

func persistenceRow(persistent map[int]bool) Row {
	const name = "persistence mode"
	switch off := gpusWithout(persistent); {
	case len(off) > 0:
		return Row{name, Warn, "it is off on " + text.GPUs(off) + ", so the driver can take seconds to start and to answer", persistenceFix}
	case len(persistent) == 0:
		return ok(name, "this driver does not tell")
	}
	return ok(name, "it is on")
}

// gpuRow shows a GPU's readings, beside nvidia-smi's unless theirs is nil.
func gpuRow(before, gpu sampler.GPU, theirs *sampler.GPU) Row {
	name := fmt.Sprintf("gpu %d", gpu.Index)
	if problem := cmp.Or(string(gpu.Error), gpu.Fault); problem != "" {
		return failure(name, "it is out of service: "+problem, driverFix)
	}
	readings, differing := compare(before, gpu, theirs)
	row := ok(name, "%s: %s", gpu.Name, strings.Join(readings, ", "))
	switch {
	case len(differing) > 0:
		row.Status, row.Detail = Warn, row.Detail+". nvidia-smi differs in "+strings.Join(differing, ", ")
		row.Fix = "run this again under a steady load; if it stays, report it as a bug, with this output"
	case gpu.Processes == nil:
		row.Status, row.Detail = Warn, row.Detail+". The driver does not list its processes"
		row.Fix = "see docs/gpus.md for what such a card can be used for"
	}
	return row
}
