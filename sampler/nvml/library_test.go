package nvml

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/reader"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "serve" {
		if err := reader.Serve(os.Stdin, os.Stdout, New()); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		return
	}
	os.Exit(m.Run())
}

// newChildHost reads in a child, since a process keeps the first library that it loads.
func newChildHost(t *testing.T, gpus int) host {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	h := host{driver.New(t, gpus), t, reader.New("/proc/self/exe", "serve")}
	h.Use(t)
	t.Cleanup(h.close)
	return h
}

func TestOldDriverLacksSymbols(t *testing.T) {
	h := newChildHost(t, 2)
	h.Without("nvmlSystemGetDriverVersion", "nvmlDeviceGetName", "nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetMemoryInfo_v2",
		"nvmlDeviceGetUtilizationRates", "nvmlDeviceGetTemperature", "nvmlDeviceGetFanSpeed", "nvmlDeviceGetPowerUsage",
		"nvmlDeviceGetEnforcedPowerLimit", "nvmlDeviceGetEncoderUtilization", "nvmlDeviceGetDecoderUtilization", "nvmlDeviceGetMigMode",
		"nvmlDeviceGetComputeMode", graphicsCall+"_v3", mpsCall+"_v3", "nvmlDeviceGetProcessUtilization", "nvmlEventSetWait_v2",
		"nvmlDeviceGetTopologyCommonAncestor", "nvmlDeviceGetNvLinkRemoteDeviceType",
		"nvmlDeviceGetCurrentClocksThrottleReasons", "nvmlDeviceGetRemappedRows", "nvmlDeviceGetFieldValues")
	h.Link(0, 1)
	h.AddProcess(0, driver.Process{PID: driver.UnresolvablePID, Memory: 1000, Stays: true})
	s := h.sample()
	equal(t, s.ReserveInUsed, true)
	equal(t, s.GPUs[0], sampler.GPU{
		UUID: driver.UUID(0), MemoryUsed: known(1479), MemoryFree: known(80080), MemoryTotal: known(81559), Distances: []int{0, farthest},
		Processes: []sampler.Process{{PID: driver.UnresolvablePID, Kind: sampler.Compute, Memory: known(1000)}},
	})
}

func TestLibraryWithoutAnEssentialSymbol(t *testing.T) {
	h := newChildHost(t, 1)
	h.Without("nvmlDeviceGetUUID")
	h.mustFail("lacks nvmlDeviceGetUUID", "reinstall")
	h.Without()
	equal(t, h.gpu(0).UUID, driver.UUID(0))
}

func TestGarbledListIsUnknownUnlessEmpty(t *testing.T) {
	h := newChildHost(t, 2)
	h.Garble()
	h.AddProcess(1, driver.Process{PID: os.Getpid(), Memory: 1000})
	s := h.sample()
	equal(t, [][]sampler.Process{s.GPUs[0].Processes, s.GPUs[1].Processes}, [][]sampler.Process{{}, nil})
	equal(t, s.GPUs[1].MemoryUsed, known(1000))
}

func TestNoDriver(t *testing.T) {
	// A file that is no library ends the loader's search, so this holds on a host with a driver too.
	h, dir := newChildHost(t, 0), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, libraryName), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("LD_LIBRARY_PATH", dir)
	h.mustFail("no NVIDIA driver", libraryName, "install it")
}
