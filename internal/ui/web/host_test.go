package web

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestASplitCardShowsEachInstanceWithItsOwnHolders(t *testing.T) {
	empty := sampler.Known(0)
	s := &sampler.Snapshot{
		GPUs: []sampler.GPU{{Index: 2, MIG: true, Processes: []sampler.Process{}, Instances: []sampler.Instance{
			{UUID: "MIG-a", Profile: "3g.40gb", MemoryUsed: empty}, {Index: 1, UUID: "MIG-b", Profile: "1g.10gb", MemoryUsed: empty},
		}}},
		Leases: []sampler.Lease{{ID: "a", User: "alice", GPUs: []int{2}, Devices: []string{"MIG-a"}}},
	}
	want := card{Index: 2, State: cardSplit, Instances: []card{
		{Name: "3g.40gb", State: cardLeased, MemoryUsed: empty, Holders: []holder{{User: "alice", Lease: "lease", leaseID: "a"}}},
		{Index: 1, Name: "1g.10gb", State: cardFree, MemoryUsed: empty},
	}}
	if diff := cmp.Diff(want, newCard(s, 0), cmp.AllowUnexported(holder{}, sampler.Reading{})); diff != "" {
		t.Error(diff)
	}
}
