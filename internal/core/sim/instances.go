package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// split gives a card new instances in place of any that it had. With no profile it is whole.
func (c *card) split(profiles string) {
	c.splits++
	c.instances = nil
	for slot, profile := range strings.FieldsFunc(profiles, isComma) {
		var size, gib float64
		must(fmt.Sscanf(profile, "%fg.%fgb", &size, &gib))
		c.instances = append(c.instances, sampler.Instance{
			Index: slot, UUID: fmt.Sprintf("MIG-%s-%d-%d", c.uuid, c.splits, slot), Profile: profile,
			Fraction: size / 7, MemoryTotal: sampler.Known(gib * 1024),
		})
	}
}

// readInstances adds to a card's reading, which has its processes, what MIG changes.
func (c *card) readInstances(gpu *sampler.GPU) {
	if len(c.instances) == 0 {
		return
	}
	gpu.MIG, gpu.Util, gpu.Instances = true, sampler.Reading{}, slices.Clone(c.instances)
	for i := range gpu.Instances {
		in, used := &gpu.Instances[i], 0.0
		for k := range gpu.Processes {
			if p := &gpu.Processes[k]; p.Instance == in.UUID {
				memory, _ := p.Memory.Get()
				used, p.Util = used+memory, sampler.Reading{}
			}
		}
		total, _ := in.MemoryTotal.Get()
		in.MemoryUsed, in.MemoryFree = sampler.Known(used), sampler.Known(total-used)
	}
}

// devices returns the UUIDs of a card and of its instances.
func (c *card) devices() []string {
	uuids := []string{c.uuid}
	for _, in := range c.instances {
		uuids = append(uuids, in.UUID)
	}
	return uuids
}

// place puts a process on the GPUs that a command names, and with slot on an instance of the first.
func (c *command) place(p *process) {
	if p.gpus, p.instance = c.indices(), ""; c.has("slot") {
		p.instance = c.machine.cards[p.gpus[0]].instances[c.number("slot", 0)].UUID
	}
}

// where words the devices of a job or a lease. An instance's UUID ends with its card,
// the count of that card's splits, and its slot.
func where(gpus []int, devices []string) string {
	if uuid := mig.Among(devices); uuid != "" {
		return uuid
	}
	return mig.Name(gpus, devices)
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(uuid string) bool { return slices.Contains(b, uuid) })
}
