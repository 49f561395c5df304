package model

import (
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestFaultsBeginAndEnd(t *testing.T) {
	pending := sampler.GPU{Fault: "pending", FaultClears: true}
	var m DeviceState
	for i, step := range []struct {
		gpu           sampler.GPU
		events, fault string
	}{
		{sampler.GPU{Xids: []int{8, 63, 94}}, "gpu.xid gpu.xid gpu.xid", ""},
		{pending, "gpu.faulty", "pending"},
		{pending, "", "pending"},
		{sampler.GPU{Error: "lost"}, "gpu.lost", "pending"},
		{pending, "gpu.recovered", "pending"},
		{sampler.GPU{}, "gpu.recovered", ""},
		{sampler.GPU{Fault: "from before an undrain"}, "", ""},
		{sampler.GPU{Xids: []int{48, 79}}, "gpu.xid gpu.xid gpu.faulty", "Xid 48"},
		{pending, "", "Xid 48"},
		{sampler.GPU{}, "", "Xid 48"},
	} {
		var types []string
		for _, e := range m.CheckHealth(&step.gpu, "boot") {
			types = append(types, string(e.Type))
		}
		fault := step.gpu.Fault
		if got := strings.Join(types, " "); got != step.events || (fault == "") != (step.fault == "") || !strings.Contains(fault, step.fault) {
			t.Errorf("step %d: events %q and fault %q; want %q and %q", i, got, fault, step.events, step.fault)
		}
	}
}

func TestAnXidNamesWhoUsedTheGPU(t *testing.T) {
	job := func(id int64, gpu int) sampler.Lease { return sampler.Lease{User: "alice", Job: &id, GPUs: []int{gpu}} }
	with := func(processes []sampler.Process, leases ...sampler.Lease) *sampler.Snapshot {
		return &sampler.Snapshot{GPUs: []sampler.GPU{{UUID: "a", Processes: processes}}, Leases: leases}
	}
	outsider := []sampler.Process{{PID: 42, User: "bob", Command: "python", Kind: sampler.Compute}}
	for name, tc := range map[string]struct {
		previous, latest *sampler.Snapshot
		words, user      string
		job              int64
	}{
		"a job that runs":       {with(nil, job(7, 0)), with(nil, job(7, 0), job(8, 1)), "by job 7 of alice.", "alice", 7},
		"a job that has ended":  {with(nil, job(7, 0)), with(nil), "by job 7 of alice.", "alice", 7},
		"an outsider":           {nil, with(outsider), "by python (PID 42).", "bob", 0},
		"a job and an outsider": {nil, with(outsider, job(7, 0)), "by job 7 of alice and python (PID 42).", "", 0},
		"nobody":                {nil, with(nil), "(Xid 31). The GPU itself is fine", "", 0},
	} {
		e := new(DeviceState).CheckHealth(&sampler.GPU{UUID: "a", Xids: []int{31}}, "boot", tc.previous, tc.latest)[0]
		if !strings.Contains(e.Message, tc.words) || e.User != tc.user || e.Job != tc.job {
			t.Errorf("%s: %+v", name, e)
		}
	}
}
