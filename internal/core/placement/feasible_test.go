package placement_test

import (
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/core/placement"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestFeasible(t *testing.T) {
	l := newLab(3)
	l.compute(0, "", 70*gib)
	l.gpu(0).Drained = "fan"
	l.gpu(1).MemoryFree = sampler.Known(24 * gib)
	*l.gpu(2) = sampler.GPU{Index: 2, NoMemory: true}
	for _, tc := range []struct {
		need   need
		limits placement.Limits
		want   string
	}{
		{need: need{GPUs: 3}},
		{need: need{GPUs: 1, Memory: 80 * gib}},
		{need: need{}, limits: placement.Limits{KeepFree: 9}},
		{need: need{GPUs: 9}, want: "asked for 9 GPUs, but this host has 3"},
		{need: need{GPUs: -1}, want: "--gpus is -1, but cannot be less than 0"},
		{need{GPUs: 3}, placement.Limits{KeepFree: 1}, "asked for 3 GPUs, but this host has 3 and queue.keep_free is 1"},
		{need: need{GPUs: 1, GPUIDs: []int{3}}, want: "there is no GPU 3; this host has GPUs 0,1,2"},
		{need: need{GPUs: 2, GPUIDs: []int{1, 1}}, want: "--gpu-ids 1,1 names a GPU twice"},
		{need: need{GPUs: 1, GPUIDs: []int{0, 1}}, want: "--gpus is 1, but --gpu-ids names 2; give only one of them"},
		{need: need{GPUs: 1, Share: true}, want: "--share needs --memory, to know how many jobs fit on a GPU"},
		{need: need{GPUs: 1, BesideOutsiders: true}, want: "--beside-outsiders needs --memory, to know where there is room"},
		{need: need{GPUs: 1, Memory: 99 * gib}, want: "asked for 99 GiB, but the largest of these GPUs can offer only 80 GiB"},
		{need: need{GPUs: 2, Memory: 40 * gib}, want: "asked for 40 GiB on each of 2 GPUs, but only 1 can offer that much"},
		{need: need{GPUs: 1, GPUIDs: []int{2}, Memory: 1}, want: "these GPUs have no memory figures, so --memory can never be met; leave it out"},
	} {
		got := ""
		if err := placement.Feasible(tc.need, l.Snapshot.GPUs, tc.limits); err != nil {
			got = err.Error()
		}
		if got != tc.want {
			t.Errorf("%+v: got %q, want %q", tc.need, got, tc.want)
		}
	}
	for _, unknown := range [][]sampler.GPU{nil, {{Error: "lost"}}} {
		if err := placement.Feasible(need{GPUs: 1, Memory: gib}, unknown, placement.Limits{}); err != nil {
			t.Errorf("refused on GPUs that are not known: %v", err)
		}
	}
}

func TestACardWithoutAProcessListDoesNotCount(t *testing.T) {
	gpus := []sampler.GPU{{Index: 0}, {Index: 1, NoProcesses: true}}
	if err := placement.Feasible(need{GPUs: 1}, gpus, placement.Limits{}); err != nil {
		t.Errorf("refused although GPU 0 will do: %v", err)
	}
	for _, n := range []need{{GPUs: 2}, {GPUs: 1, GPUIDs: []int{1}}} {
		if err := placement.Feasible(n, gpus, placement.Limits{}); err == nil || !strings.Contains(err.Error(), "GPU 1 gives no process list") {
			t.Errorf("%+v: got %v", n, err)
		}
	}
}
