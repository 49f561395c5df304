package nvml

import (
	"context"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// A Probe says how the driver behaves, to find out why it is slow.
type Probe struct {
	// Times holds, by name, the longest that each call of a sample took on any GPU.
	Times map[string]time.Duration
	// Persistent says, by index, whether persistence mode is on. It lacks the
	// GPUs that do not tell.
	Persistent map[int]bool
}

// Probe times the calls that a sample makes, on the GPUs that the last Sample
// found. Like Sample, it returns when ctx ends.
func (s *Source) Probe(ctx context.Context) (Probe, error) {
	p := Probe{Times: map[string]time.Duration{}, Persistent: map[int]bool{}}
	err := s.call(ctx, func() error {
		if s.session != nil {
			s.session.probe(p)
		}
		return nil
	})
	if err != nil {
		return Probe{}, err
	}
	return p, nil
}

func (s *session) probe(p Probe) {
	for index, c := range s.cards {
		device, can := c.device, s.can
		if device == nil {
			continue
		}
		timed(p, "MIG mode", can.mig, first(device.GetMigMode))
		timed(p, "compute mode", can.mode, device.GetComputeMode)
		timed(p, "memory", can.memory, device.GetMemoryInfo_v2)
		timed(p, "memory", can.oldMemory && !can.memory, device.GetMemoryInfo)
		timed(p, "compute processes", can.compute && !can.garbled, device.GetComputeRunningProcesses)
		timed(p, "graphics processes", can.graphics && !can.garbled, device.GetGraphicsRunningProcesses)
		timed(p, "MPS processes", can.mps && !can.garbled, device.GetMPSComputeRunningProcesses)
		timed(p, "process utilization", can.processUtil, func() ([]nvml.ProcessUtilizationSample, nvml.Return) { return recentUtil(device) })
		timed(p, "utilization", can.util, device.GetUtilizationRates)
		timed(p, "temperature", can.temp, func() (uint32, nvml.Return) { return device.GetTemperature(nvml.TEMPERATURE_GPU) })
		timed(p, "power", can.power, device.GetPowerUsage)
		timed(p, "power limit", can.powerLimit, device.GetEnforcedPowerLimit)
		timed(p, "fan", can.fan, device.GetFanSpeed)
		timed(p, "encoder", can.encoder, first(device.GetEncoderUtilization))
		timed(p, "decoder", can.decoder, first(device.GetDecoderUtilization))
		timed(p, "throttling", can.throttle, device.GetCurrentClocksThrottleReasons)
		if mode, ret := ask(&visit{}, can.persistence, device.GetPersistenceMode); ret == nvml.SUCCESS {
			p.Persistent[index] = mode == nvml.FEATURE_ENABLED
		}
	}
}

// timed makes a call, if the library has it, for the sake of its time alone.
func timed[T any](p Probe, name string, can bool, call func() (T, nvml.Return)) {
	if can {
		began := time.Now()
		_, _ = call()
		p.Times[name] = max(p.Times[name], time.Since(began))
	}
}
