package nvml

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// A visit is one round of calls to a card. It keeps the first answer that
// shows the card or the driver to be gone, and makes no call after that.
type visit struct {
	failure nvml.Return
}

// ask makes a call, if the library has it.
func ask[T any](v *visit, can bool, call func() (T, nvml.Return)) (T, nvml.Return) {
	if !can || v.failure != nvml.SUCCESS {
		var nothing T
		return nothing, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	value, ret := call()
	if cardGone(ret) || driverGone(ret) {
		v.failure = ret
	}
	return value, ret
}

func cardGone(ret nvml.Return) bool {
	return ret == nvml.ERROR_GPU_IS_LOST || ret == nvml.ERROR_RESET_REQUIRED || ret == nvml.ERROR_GPU_NOT_FOUND
}

func driverGone(ret nvml.Return) bool {
	return ret == nvml.ERROR_UNINITIALIZED || ret == nvml.ERROR_DRIVER_NOT_LOADED || ret == nvml.ERROR_LIB_RM_VERSION_MISMATCH
}

// A scale turns the driver's number into a reading, unless it is out of range.
type scale struct{ divisor, limit float64 }

var (
	percent    = scale{1, 100}
	fanPercent = scale{1, 200} // a fan may run above its rated speed
	celsius    = scale{1, 200}
	milliwatts = scale{1000, 10e6} // 10 kW
)

func (s scale) of(n uint32, ret nvml.Return) sampler.Reading {
	if ret != nvml.SUCCESS || float64(n) > s.limit {
		return sampler.Reading{}
	}
	return sampler.Known(float64(n) / s.divisor)
}

// maxMemory is more bytes than any card has. The driver's "not available" is all ones.
const maxMemory = 16 << 40

func mebibytes(bytes uint64) sampler.Reading {
	if bytes > maxMemory {
		return sampler.Reading{}
	}
	return sampler.Known(float64(bytes >> 20))
}

// measure reads what changes on a card. It fails only if the card cannot be read at all.
func (s *session) measure(c *card, index int, gpu *sampler.GPU, quick bool) nvml.Return {
	v, device := &visit{}, c.device
	rates, utilRet := ask(v, s.can.util, device.GetUtilizationRates)
	gpu.Util = percent.of(rates.Gpu, utilRet)
	detailsDue := !quick || c.details == nil
	if detailsDue || c.mig || utilRet != nvml.SUCCESS { // a card that is split has no utilization
		s.readMIG(v, c)
	}
	s.readMode(v, c)
	memoryRet := s.readMemory(v, c, gpu)
	if c.mig {
		s.readInstances(v, c, index, gpu)
	}
	if len(gpu.Instances) == 0 {
		if listRet := s.readProcesses(v, device, index, gpu); memoryRet == nvml.ERROR_UNKNOWN && listRet == nvml.ERROR_UNKNOWN {
			return nvml.ERROR_UNKNOWN // how some drivers say that the card is lost
		}
	}
	if detailsDue {
		c.details = s.readDetails(v, device)
	}
	d := c.details
	gpu.Temp, gpu.Power, gpu.PowerLimit, gpu.Throttled = d.temp, d.power, d.powerLimit, d.throttled
	gpu.Fan, gpu.Encoder, gpu.Decoder = d.fan, d.encoder, d.decoder
	return v.failure
}

// details are the readings that do not say whether a card is free or sound.
type details struct {
	temp, power, powerLimit, fan, encoder, decoder sampler.Reading
	throttled                                      *bool
}

func (s *session) readDetails(v *visit, device nvml.Device) *details {
	return &details{
		temp:       celsius.of(ask(v, s.can.temp, func() (uint32, nvml.Return) { return device.GetTemperature(nvml.TEMPERATURE_GPU) })),
		power:      milliwatts.of(ask(v, s.can.power, device.GetPowerUsage)),
		throttled:  throttled(ask(v, s.can.throttle, device.GetCurrentClocksThrottleReasons)),
		powerLimit: milliwatts.of(ask(v, s.can.powerLimit, device.GetEnforcedPowerLimit)),
		fan:        fanPercent.of(ask(v, s.can.fan, device.GetFanSpeed)),
		encoder:    percent.of(ask(v, s.can.encoder, first(device.GetEncoderUtilization))),
		decoder:    percent.of(ask(v, s.can.decoder, first(device.GetDecoderUtilization))),
	}
}

// first drops the second of a call's two results.
func first[T any](call func() (T, T, nvml.Return)) func() (T, nvml.Return) {
	return func() (T, nvml.Return) {
		value, _, ret := call()
		return value, ret
	}
}

// readMIG keeps the last answer if the call fails, so that a failure frees no card.
func (s *session) readMIG(v *visit, c *card) {
	if mig, ret := ask(v, s.can.mig, first(c.device.GetMigMode)); ret == nvml.SUCCESS {
		c.mig = mig == nvml.DEVICE_MIG_ENABLE
	}
}

// readMode keeps the last answer too.
func (s *session) readMode(v *visit, c *card) {
	switch mode, ret := ask(v, s.can.mode, c.device.GetComputeMode); {
	case ret != nvml.SUCCESS:
	case mode == nvml.COMPUTEMODE_DEFAULT:
		c.mode = ""
	case mode == nvml.COMPUTEMODE_PROHIBITED:
		c.mode = sampler.Prohibited
	default:
		c.mode = sampler.Exclusive
	}
}

// readMemory falls back on the older call, which counts the driver's reserve as
// used, if the newer is missing, fails as on WSL, or gives junk.
func (s *session) readMemory(v *visit, c *card, gpu *sampler.GPU) nvml.Return {
	memory, ret := ask(v, s.can.memory, c.device.GetMemoryInfo_v2)
	if ret == nvml.SUCCESS && plausible(memory) {
		c.reserve = mebibytes(memory.Reserved)
	} else if s.can.oldMemory {
		var old nvml.Memory
		old, ret = ask(v, true, c.device.GetMemoryInfo)
		reserve, _ := c.reserve.Get()
		memory = nvml.Memory_v2{Total: old.Total, Free: old.Free, Used: old.Used - uint64(reserve)<<20} // junk wraps around
	}
	gpu.NoMemory = ret == nvml.ERROR_NOT_SUPPORTED && !c.mig
	if ret == nvml.SUCCESS && plausible(memory) {
		gpu.MemoryUsed, gpu.MemoryFree, gpu.MemoryTotal = mebibytes(memory.Used), mebibytes(memory.Free), mebibytes(memory.Total)
	}
	return ret
}

func plausible(m nvml.Memory_v2) bool {
	return m.Total > 0 && m.Total <= maxMemory && max(m.Used, m.Free, m.Reserved) <= m.Total
}
