package nvml

import (
	"cmp"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// maxXids bounds a sample's work in a storm of errors. The rest wait for the next.
const maxXids = 64

// pollXids takes the errors that the driver has queued. It never waits for one,
// because that wait cannot be cancelled.
func (s *session) pollXids(gpus []sampler.GPU) {
	if s.events == nil {
		return
	}
	for range maxXids {
		event, ret := s.events.Wait(0)
		if ret != nvml.SUCCESS {
			return
		}
		i := slices.IndexFunc(s.cards, func(c *card) bool { return c.device == event.Device })
		if i < 0 || event.EventType != nvml.EventTypeXidCriticalError {
			continue
		}
		xid := int(event.EventData)
		gpus[i].Xids = append(gpus[i].Xids, xid)
		// Later errors tend to follow from the first.
		s.cards[i].xidFault = cmp.Or(s.cards[i].xidFault, sampler.Xid(xid).Fault())
	}
}
