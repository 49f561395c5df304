package nvml

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwatch/gpuwatch/sampler"
)

// healthEvery is how often a card that seems sound is asked about its health.
const healthEvery = time.Minute

// resetAdvice ends the text of a fault that a reset cures.
const resetAdvice = "; reboot, or reset the GPU as `gpuwatch help undrain` shows"

// health is what a card says of itself. Unlike an Xid, it also tells of errors
// from before the driver was opened. Each fault is empty if there is none.
type health struct {
	rows, recovery string
	checked        time.Time
}

func (h *health) fault() string { return cmp.Or(h.rows, h.recovery) }

// checkHealth keeps the last answer where a call fails, so that a failure frees no card.
func (s *session) checkHealth(c *card, gpu *sampler.GPU) {
	h := &c.health
	if gpu.Error != "" {
		h.checked = time.Time{}
		return
	}
	if h.fault() == "" && len(gpu.Xids) == 0 && time.Since(h.checked) < healthEvery {
		return
	}
	h.checked = time.Now()
	if s.can.remappedRows {
		if _, _, pending, failed, ret := c.device.GetRemappedRows(); ret == nvml.SUCCESS {
			h.rows = rowFault(pending, failed)
		}
	}
	if s.can.fields {
		field := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
		if c.device.GetFieldValues(field) == nvml.SUCCESS && nvml.Return(field[0].NvmlReturn) == nvml.SUCCESS {
			const junk = 100 // far above any action
			if action := binary.NativeEndian.Uint32(field[0].Value[:]); action < junk {
				h.recovery = recoveryFault(nvml.DeviceGpuRecoveryAction(action))
			}
		}
	}
}

func rowFault(pending, failed bool) string {
	switch {
	case failed:
		return "a bad row of memory could not be replaced (row remapping failed); ask the vendor to replace the card"
	case pending:
		return "a bad row of memory waits to be replaced (row remapping is pending)" + resetAdvice
	}
	return ""
}

func recoveryFault(action nvml.DeviceGpuRecoveryAction) string {
	switch action {
	case nvml.GPU_RECOVERY_ACTION_NONE:
		return ""
	case nvml.GPU_RECOVERY_ACTION_GPU_RESET, nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET:
		return "the driver asks for a reset" + resetAdvice
	case nvml.GPU_RECOVERY_ACTION_DRAIN_P2P:
		return "the driver asks that traffic between the GPUs stop; end the programs that use this GPU together with others"
	case nvml.GPU_RECOVERY_ACTION_NODE_REBOOT, nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:
		return "the driver cannot recover while the host runs; reboot"
	}
	return "the driver asks for a repair; see \"GPU Recovery Action\" in `nvidia-smi -q`"
}

// throttled reads the reasons for slower clocks. An idle card and one at its
// power limit are slower by design.
func throttled(reasons uint64, ret nvml.Return) *bool {
	const (
		slowdown = nvml.ClocksThrottleReasonHwSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown |
			nvml.ClocksThrottleReasonHwPowerBrakeSlowdown | nvml.ClocksEventReasonSwThermalSlowdown
		junk = 1 << 24 // far above any reason
	)
	if ret != nvml.SUCCESS || reasons >= junk {
		return nil
	}
	return new(reasons&slowdown != 0)
}

// cardError says why a card cannot be read, and what to do.
func cardError(ret nvml.Return) sampler.Text {
	switch ret {
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND:
		return "the GPU is lost to the driver; reboot, and check the card's power and cooling"
	case nvml.ERROR_RESET_REQUIRED:
		return "the GPU needs a reset" + resetAdvice
	case nvml.ERROR_INSUFFICIENT_POWER:
		return "the GPU has too little power; check its power cables"
	case nvml.ERROR_NO_PERMISSION:
		return "this user may not use the GPU; give access to its /dev/nvidia* file"
	}
	return sampler.Text("the driver answers with " + describe(ret) + "; look in dmesg, and reboot if it lasts")
}
