package web

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestACardAddsUpEachProgramAndPutsTheLargestFirst(t *testing.T) {
	noon, job := time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC), int64(7)
	gpu := sampler.GPU{Index: 1}
	for i := range 6 {
		started := noon.Add(-time.Duration(i) * time.Hour)
		gpu.Processes = append(gpu.Processes, sampler.Process{User: "alice", Command: "python", Memory: sampler.Known(500), Started: started})
	}
	gpu.Processes = append(gpu.Processes,
		sampler.Process{User: "bob", Command: "python", Memory: sampler.Known(68 << 10), Lease: "b"},
		sampler.Process{User: "gdm", Command: "Xorg", Memory: sampler.Known(4), Kind: sampler.Graphics},
		sampler.Process{Command: "hidden", Memory: sampler.Known(10)},
		sampler.Process{Command: "hidden"})
	s := &sampler.Snapshot{Leases: []sampler.Lease{
		{ID: "b", User: "bob", GPUs: []int{1}, Job: &job},
		{ID: "c", User: "carol", GPUs: []int{1}, Expires: &noon, Note: "for my thesis"},
		{ID: "d", User: "dave", GPUs: []int{0}},
	}}
	want := []holder{
		{User: "carol", Lease: "lease", Expires: &noon, Note: "for my thesis", leaseID: "c"},
		{User: "unknown", Command: "hidden", Processes: 2},
		{User: "bob", Command: "python", Processes: 1, Memory: sampler.Known(68 << 10), Lease: "job 7", leaseID: "b"},
		{User: "alice", Command: "python", Processes: 6, Memory: sampler.Known(3000), Since: noon.Add(-5 * time.Hour)},
		{User: "gdm", Command: "Xorg", Processes: 1, Memory: sampler.Known(4), Graphics: true},
	}
	sameReading := cmp.Comparer(func(a, b sampler.Reading) bool { return a == b })
	if diff := cmp.Diff(want, holdersOf(s, &gpu), cmp.AllowUnexported(holder{}), sameReading); diff != "" {
		t.Error(diff)
	}
}
