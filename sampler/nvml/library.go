package nvml

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const libraryName = "libnvidia-ml.so.1"

// abilities says which calls the library has. To make one that it lacks ends
// the process, beyond the reach of recover.
type abilities struct {
	version, name, pci                         bool
	memory, oldMemory, util, temp, fan         bool
	power, powerLimit, encoder, decoder        bool
	throttle, remappedRows, fields             bool
	mig, instances, mode, persistence          bool
	compute, graphics, mps, processUtil        bool
	events, ancestor, nvlink, nvlinkDeviceType bool
	// garbled marks driver 535.54, whose process lists have entries of the wrong size.
	garbled bool
}

// initialize loads the library and starts it. If it succeeds, nvml.Shutdown is due.
func initialize() (abilities, error) {
	// go-nvml would keep the loader's reason to itself, and call nvmlInit unseen.
	library := dl.New(libraryName, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	if err := library.Open(); err != nil {
		return abilities{}, fmt.Errorf("no NVIDIA driver found (%w); install it, or give this container the GPUs "+
			"(docker run --gpus all); `gpuwatch demo` needs none", err)
	}
	defer library.Close()

	// go-nvml picks the newest version of a call that there is.
	has := func(call string) bool {
		return slices.ContainsFunc([]string{"", "_v2", "_v3"}, func(version string) bool { return library.Lookup(call+version) == nil })
	}
	for _, call := range []string{"nvmlInit", "nvmlShutdown", "nvmlErrorString", "nvmlDeviceGetCount", "nvmlDeviceGetHandleByIndex", "nvmlDeviceGetUUID"} {
		if !has(call) {
			return abilities{}, fmt.Errorf("%s lacks %s; reinstall the NVIDIA driver, and check LD_LIBRARY_PATH for a stray copy", libraryName, call)
		}
	}
	if ret := nvml.Init(); ret != nvml.SUCCESS {
		return abilities{}, explain(ret)
	}
	return abilities{
		version:          has("nvmlSystemGetDriverVersion"),
		name:             has("nvmlDeviceGetName"),
		pci:              has("nvmlDeviceGetPciInfo"),
		memory:           has("nvmlDeviceGetMemoryInfo_v2"),
		oldMemory:        library.Lookup("nvmlDeviceGetMemoryInfo") == nil,
		util:             has("nvmlDeviceGetUtilizationRates"),
		temp:             has("nvmlDeviceGetTemperature"),
		fan:              library.Lookup("nvmlDeviceGetFanSpeed") == nil, // its _v2 is another call
		power:            has("nvmlDeviceGetPowerUsage"),
		powerLimit:       has("nvmlDeviceGetEnforcedPowerLimit"),
		encoder:          has("nvmlDeviceGetEncoderUtilization"),
		decoder:          has("nvmlDeviceGetDecoderUtilization"),
		throttle:         has("nvmlDeviceGetCurrentClocksThrottleReasons"),
		remappedRows:     library.Lookup("nvmlDeviceGetRemappedRows") == nil, // its _v2 is another call
		fields:           has("nvmlDeviceGetFieldValues"),
		mig:              has("nvmlDeviceGetMigMode"),
		instances:        has("nvmlDeviceGetMaxMigDeviceCount") && has("nvmlDeviceGetMigDeviceHandleByIndex"),
		mode:             has("nvmlDeviceGetComputeMode"),
		persistence:      has("nvmlDeviceGetPersistenceMode"),
		compute:          has(computeCall),
		graphics:         has(graphicsCall),
		mps:              has(mpsCall),
		processUtil:      has("nvmlDeviceGetProcessUtilization"),
		events:           has("nvmlEventSetCreate") && has("nvmlDeviceRegisterEvents") && has("nvmlEventSetWait") && has("nvmlEventSetFree"),
		ancestor:         has("nvmlDeviceGetTopologyCommonAncestor"),
		nvlink:           has("nvmlDeviceGetNvLinkState") && has("nvmlDeviceGetNvLinkRemotePciInfo"),
		nvlinkDeviceType: has("nvmlDeviceGetNvLinkRemoteDeviceType"),
		garbled:          has("nvmlDeviceGetConfComputeMemSizeInfo") && !has("nvmlDeviceGetRunningProcessDetailList"),
	}, nil
}

// explain words a failure of the driver as a whole.
func explain(ret nvml.Return) error {
	switch ret {
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return errors.New("the NVIDIA driver is not loaded; load it with `sudo modprobe nvidia`, or reboot if it was just installed")
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return errors.New("NVIDIA driver/library version mismatch: the driver was upgraded while the old kernel module is loaded; " +
			"reboot, or reload the nvidia modules")
	case nvml.ERROR_NO_PERMISSION:
		return errors.New("no permission to use the NVIDIA driver; give this user access to /dev/nvidia*, often through the group video")
	}
	return fmt.Errorf("the NVIDIA driver failed with %s; see whether nvidia-smi works, and look in dmesg", describe(ret))
}

// describe puts a code into words. While the library is closed, go-nvml knows
// only the code's name in C.
func describe(ret nvml.Return) string {
	words := ret.Error()
	if name, ok := strings.CutPrefix(words, "ERROR_"); ok {
		words = strings.ToLower(strings.ReplaceAll(name, "_", " "))
	}
	return fmt.Sprintf("error %d (%s)", int(ret), words)
}
