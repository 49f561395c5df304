package nvml

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A session is the driver from one nvmlInit to its nvmlShutdown. It holds what
// is read only once, because it is costly and does not change.
type session struct {
	can     abilities
	version string
	cards   []*card
	events  nvml.EventSet // nil if the driver has none
	owners  owners
}

// A card is what is remembered of a GPU between samples.
type card struct {
	device            nvml.Device // nil until the driver has given it out
	uuid, name, busID string
	distances         []int
	mig               bool
	mode              sampler.ComputeMode
	reserve           sampler.Reading // the MiB that the driver keeps, if it has ever told
	xidFault          string
	health            health
	details           *details // nil until they have been read
}

// open starts a session. A card that the driver cannot name keeps the name that it has in known.
func open(known []*card) (*session, error) {
	can, err := initialize()
	if err != nil {
		return nil, err
	}
	s := &session{can: can, owners: newOwners()}
	count, ret := nvml.DeviceGetCount()
	if ret != nvml.SUCCESS {
		err := explain(ret)
		_ = s.close()
		return nil, err
	}
	for i := range count {
		s.cards = append(s.cards, &card{})
		if len(known) == count {
			*s.cards[i] = card{uuid: known[i].uuid, name: known[i].name, busID: known[i].busID}
		}
	}
	if can.version {
		s.version, _ = nvml.SystemGetDriverVersion()
	}
	if can.events {
		if events, ret := nvml.EventSetCreate(); ret == nvml.SUCCESS {
			s.events = events
		}
	}
	return s, nil
}

func (s *session) close() error {
	if s.events != nil {
		_ = s.events.Free() // the shutdown frees it anyway
	}
	if ret := nvml.Shutdown(); ret != nvml.SUCCESS {
		return fmt.Errorf("letting go of the NVIDIA driver: %s", describe(ret))
	}
	return nil
}

// read fills in the driver's part of a snapshot.
func (s *session) read(snapshot *sampler.Snapshot, quick bool) error {
	snapshot.Driver = sampler.Text(s.version)
	snapshot.GPUs = make([]sampler.GPU, len(s.cards))
	attached := false
	for i, c := range s.cards {
		gpu, ret := &snapshot.GPUs[i], nvml.SUCCESS
		if c.device == nil {
			ret = s.attach(c, i)
			attached = attached || ret == nvml.SUCCESS
		}
		if ret == nvml.SUCCESS {
			ret = s.measure(c, i, gpu, quick)
		}
		if driverGone(ret) {
			return explain(ret)
		}
		if ret != nvml.SUCCESS {
			*gpu, c.details = sampler.GPU{Error: cardError(ret)}, nil
		}
	}
	if attached {
		s.survey()
	}
	s.pollXids(snapshot.GPUs)
	s.owners.name(snapshot.GPUs)
	for i, c := range s.cards {
		gpu := &snapshot.GPUs[i]
		gpu.Index, gpu.UUID, gpu.Name, gpu.BusID = i, c.uuid, c.name, c.busID
		gpu.MIG, gpu.Mode, gpu.Distances = c.mig, c.mode, slices.Clone(c.distances)
		s.checkHealth(c, gpu)
		gpu.Fault = cmp.Or(c.xidFault, c.health.fault())
		gpu.FaultClears = gpu.Fault != c.xidFault
		_, hasMemory := gpu.MemoryUsed.Get()
		if _, hasReserve := c.reserve.Get(); hasMemory && !hasReserve {
			snapshot.ReserveInUsed = true
		}
	}
	return nil
}

// attach gets a card's handle and reads who it is.
func (s *session) attach(c *card, index int) nvml.Return {
	device, ret := nvml.DeviceGetHandleByIndex(index)
	if ret != nvml.SUCCESS {
		return ret
	}
	uuid, ret := device.GetUUID()
	if ret != nvml.SUCCESS {
		return ret
	}
	*c = card{device: device, uuid: uuid}
	if s.can.name {
		c.name, _ = device.GetName()
	}
	if s.can.pci {
		c.busID = busID(device.GetPciInfo())
	}
	if s.events != nil {
		_ = device.RegisterEvents(nvml.EventTypeXidCriticalError, s.events) // not every card reports them
	}
	return nvml.SUCCESS
}
