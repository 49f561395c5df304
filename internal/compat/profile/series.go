package profile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// A Profile is what was measured during one run. All its series have one length.
type Profile struct {
	tag      string
	gpus     []gpuSeries
	cpu, ram series
}

type series []sampler.Reading

type gpuSeries struct {
	index int
	Name  string          `json:"name"`
	Total sampler.Reading `json:"memory_total"`
	Used  series          `json:"memory_used"`
}

// A point is one sample. It has no GPUs if they could not be read.
type point struct {
	gpus     []sampler.GPU
	cpu, ram sampler.Reading
}

func (p *Profile) add(next point) {
	now := len(p.cpu)
	p.cpu, p.ram = append(p.cpu, next.cpu), append(p.ram, next.ram)
	for i := range p.gpus {
		p.gpus[i].Used = append(p.gpus[i].Used, sampler.Reading{})
	}
	for _, gpu := range next.gpus {
		i, found := slices.BinarySearchFunc(p.gpus, gpu.Index, func(s gpuSeries, index int) int { return s.index - index })
		if !found {
			p.gpus = slices.Insert(p.gpus, i, gpuSeries{index: gpu.Index, Used: make(series, now+1)})
		}
		s := &p.gpus[i]
		s.Name, s.Total, s.Used[now] = cmp.Or(s.Name, gpu.Name), cmp.Or(s.Total, gpu.MemoryTotal), gpu.MemoryUsed
	}
}

// MarshalJSON writes the profile's file, with the GPUs in order.
func (p *Profile) MarshalJSON() ([]byte, error) {
	data := appendJSON([]byte(`{"tag":`), p.tag)
	data = append(data, `,"system":{`...)
	for _, gpu := range p.gpus {
		data = append(appendJSON(fmt.Appendf(data, `"gpu_%d":`, gpu.index), gpu), ',')
	}
	data = appendJSON(append(data, `"cpu_utilization":`...), append(series{}, p.cpu...))
	data = appendJSON(append(data, `,"ram_utilization":`...), append(series{}, p.ram...))
	return append(data, "}}"...), nil
}

func appendJSON[T string | gpuSeries | series](data []byte, value T) []byte {
	encoded, _ := json.Marshal(value) // strings and readings cannot fail
	return append(data, encoded...)
}

// save replaces the file atomically.
func (p *Profile) save(path string) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	fresh := fmt.Sprintf("%s.%d.new", path, os.Getpid())
	defer os.Remove(fresh)
	file, err := os.OpenFile(fresh, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		_, err = file.Write(append(data, '\n'))
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(fresh, path)
	}
	if err != nil {
		return fmt.Errorf("saving the profile: %w", err)
	}
	return nil
}

// Summary is a table of peaks and means.
func (p *Profile) Summary() string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	percent := func(n float64) string { return fmt.Sprintf("%.1f%%", n) }
	fmt.Fprintf(table, "%s (%s)\tPEAK\tMEAN\n", text.Line(p.tag), text.Count(len(p.cpu), "sample"))
	for _, gpu := range p.gpus {
		fmt.Fprintf(table, "GPU %d %s\t%s\n", gpu.index, text.Line(gpu.Name), gpu.Used.peakAndMean(units.FormatSize))
	}
	fmt.Fprintf(table, "CPU\t%s\nRAM\t%s\n", p.cpu.peakAndMean(percent), p.ram.peakAndMean(percent))
	_ = table.Flush() // a Builder cannot fail
	return out.String()
}

func (s series) peakAndMean(format func(float64) string) string {
	var peak, sum, known float64
	for _, reading := range s {
		if value, ok := reading.Get(); ok {
			peak, sum, known = max(peak, value), sum+value, known+1
		}
	}
	if known == 0 {
		return "unknown\tunknown"
	}
	return format(peak) + "\t" + format(sum/known)
}
