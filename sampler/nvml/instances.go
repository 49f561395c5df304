package nvml

import (
	"cmp"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwatch/gpuwatch/internal/mig"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// readInstances reads those of a split card, and takes the card's processes from them:
// without rights, its own list is refused. A card can be split anew at any time, and a
// handle then means another instance, so none is kept.
func (s *session) readInstances(v *visit, c *card, index int, gpu *sampler.GPU) {
	slots, ret := ask(v, s.can.instances, c.device.GetMaxMigDeviceCount)
	if ret != nvml.SUCCESS {
		return
	}
	processes, listed := []sampler.Process{}, true
	for slot := range slots {
		device, ret := ask(v, true, func() (nvml.Device, nvml.Return) { return c.device.GetMigDeviceHandleByIndex(slot) })
		if ret == nvml.ERROR_NOT_FOUND {
			continue // slots have gaps
		}
		uuid, _ := ask(v, ret == nvml.SUCCESS, func() (string, nvml.Return) { return device.GetUUID() })
		if !mig.IsInstance(uuid) {
			continue // it has just gone, or is not this user's to see
		}
		var own sampler.GPU
		// What fails stays unknown, and the card's own calls tell whether it is lost.
		_ = s.readMemory(v, &card{device: device, mig: true}, &own)
		_ = s.readProcesses(v, device, index, &own)
		name, _ := ask(v, s.can.name, device.GetName)
		profile, size := profileOf(name)
		gpu.Instances = append(gpu.Instances, sampler.Instance{
			Index: slot, UUID: uuid, Profile: profile, Fraction: min(1, float64(size)/float64(slots)),
			MemoryUsed: own.MemoryUsed, MemoryFree: own.MemoryFree, MemoryTotal: own.MemoryTotal,
		})
		for _, p := range own.Processes {
			p.Instance = uuid
			processes = append(processes, p)
		}
		listed = listed && own.Processes != nil
	}
	if listed && len(gpu.Instances) > 0 {
		gpu.Processes = processes
	}
}

// profileOf reads a name such as "NVIDIA A100-SXM4-40GB MIG 3g.20gb".
func profileOf(name string) (profile string, slices int) {
	_, profile, _ = strings.Cut(name, "MIG ")
	return cmp.Or(profile, "unknown"), mig.Slices(profile)
}
