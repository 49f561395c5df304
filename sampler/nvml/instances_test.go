package nvml

import (
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestInstancesHaveTheirOwnMemoryAndProcesses(t *testing.T) {
	h := newChildHost(t, 2)
	h.Split(1, "3g.40gb", "-", "1g.10gb")
	h.Fail(1, driver.ComputeList, driver.NoPermission)
	h.AddProcess(driver.Instance(1, 2), driver.Process{PID: driver.UnresolvablePID, Memory: 600, Stays: true})
	card := h.gpu(1)
	equal(t, card.Instances, []sampler.Instance{
		{Index: 0, UUID: driver.InstanceUUID(1, 0), Profile: "3g.40gb", Fraction: 3.0 / 7, MemoryUsed: known(0), MemoryFree: known(40000), MemoryTotal: known(40000)},
		{Index: 2, UUID: driver.InstanceUUID(1, 2), Profile: "1g.10gb", Fraction: 1.0 / 7, MemoryUsed: known(600), MemoryFree: known(9400), MemoryTotal: known(10000)},
	})
	equal(t, card.Processes, []sampler.Process{{PID: driver.UnresolvablePID, Kind: sampler.Compute, Memory: known(600), Instance: driver.InstanceUUID(1, 2)}})
	equal(t, h.gpu(0).Instances, nil)
}

func TestCardIsSplitAnewWhileTheDriverIsOpen(t *testing.T) {
	h := newHost(t, 1)
	h.Split(0, "1g.10gb", "1g.10gb")
	before := h.gpu(0).Instances
	h.Split(0, "7g.80gb")
	after := h.gpu(0).Instances
	equal(t, []int{len(before), len(after)}, []int{2, 1})
	equal(t, after[0].Profile, "7g.80gb")
	equal(t, after[0].UUID == before[0].UUID, false)

	h.SetMIG(0, false)
	equal(t, h.gpu(0).Instances, nil)
}

func TestDriverThatCannotListInstances(t *testing.T) {
	h := newChildHost(t, 1)
	h.Without("nvmlDeviceGetMigDeviceHandleByIndex")
	h.Split(0, "1g.10gb")
	equal(t, h.gpu(0).MIG, true)
	equal(t, h.gpu(0).Instances, nil)
}

func TestProfileOf(t *testing.T) {
	type size struct {
		Profile string
		Slices  int
	}
	for name, want := range map[string]size{
		"NVIDIA A100-SXM4-40GB MIG 3g.20gb":    {"3g.20gb", 3},
		"NVIDIA A100-SXM4-40GB MIG 1c.3g.20gb": {"1c.3g.20gb", 1},
		"NVIDIA A30 MIG 2g.12gb+me":            {"2g.12gb+me", 2},
		"":                                     {"unknown", 1},
	} {
		profile, slices := profileOf(name)
		equal(t, size{profile, slices}, want)
	}
}
