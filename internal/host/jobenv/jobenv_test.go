package jobenv_test

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
	"github.com/gpuwatch/gpuwatch/sampler"
)

func TestApply(t *testing.T) {
	gpus, uuids := []int{1, 3}, []string{"GPU-a", "GPU-b"}
	const common = " CUDA_DEVICE_ORDER=PCI_BUS_ID NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b GPUWATCH_GPU_UUIDS=GPU-a,GPU-b GPUWATCH_GPU_COUNT=2"
	for name, tc := range map[string]struct {
		grant     model.Grant
		env, want string
	}{
		"a job of a sweep": {
			model.Grant{Job: 7, GPUs: gpus, UUIDs: uuids, Index: new(0)}, "HOME=/home/alice CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=FASTEST_FIRST",
			"HOME=/home/alice CUDA_VISIBLE_DEVICES=1,3" + common + " PYTHONUNBUFFERED=1 GPUWATCH_JOB_ID=7 GPUWATCH_ARRAY_INDEX=0",
		},
		"started from a job, by UUID": {
			model.Grant{GPUs: gpus, UUIDs: uuids, ByUUID: true}, "GPUWATCH_JOB_ID=6 GPUWATCH_ARRAY_INDEX=2 GPUWATCH_PORT=1 PYTHONUNBUFFERED=",
			"PYTHONUNBUFFERED= CUDA_VISIBLE_DEVICES=GPU-a,GPU-b" + common,
		},
		"an MPS client": {
			model.Grant{GPUs: gpus, UUIDs: uuids}, "CUDA_MPS_PIPE_DIRECTORY=/mps",
			"CUDA_MPS_PIPE_DIRECTORY=/mps CUDA_VISIBLE_DEVICES=GPU-a,GPU-b" + common + " PYTHONUNBUFFERED=1",
		},
		"no GPU hides them all": {
			model.Grant{}, "CUDA_VISIBLE_DEVICES=0",
			"CUDA_VISIBLE_DEVICES= CUDA_DEVICE_ORDER=PCI_BUS_ID NVIDIA_VISIBLE_DEVICES=void GPUWATCH_GPU_UUIDS= GPUWATCH_GPU_COUNT=0 PYTHONUNBUFFERED=1",
		},
	} {
		env := strings.Fields(tc.env)
		got := jobenv.Apply(tc.grant, env)
		last := len(got) - 1
		if diff := cmp.Diff(strings.Fields(tc.want), got[:last]); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		if port, err := net.LookupPort("tcp", strings.TrimPrefix(got[last], "GPUWATCH_PORT=")); err != nil || port < 1024 {
			t.Errorf("%s: the last should be a port: %s", name, got[last])
		}
		if !slices.Equal(env, strings.Fields(tc.env)) {
			t.Errorf("%s: the caller's environment has become %q", name, env)
		}
	}
}

func TestIndicesMislead(t *testing.T) {
	for name, tc := range map[string]struct {
		second sampler.GPU
		want   bool
	}{
		"in PCI order":           {sampler.GPU{BusID: "2"}, false},
		"with a display":         {sampler.GPU{BusID: "2", Processes: []sampler.Process{{Kind: sampler.Graphics, Server: true}}}, false},
		"with a Wayland display": {sampler.GPU{BusID: "2", Processes: []sampler.Process{{Command: "kwin_wayland", Kind: sampler.Compute, Server: true}}}, false},
		"MPS server":             {sampler.GPU{BusID: "2", Processes: []sampler.Process{{Command: "nvidia-cuda-mps-server", Kind: sampler.Compute, Server: true}}}, true},
		"out of order":           {sampler.GPU{BusID: "0"}, true},
		"lost":                   {sampler.GPU{BusID: "2", Error: "lost"}, true},
		"MIG":                    {sampler.GPU{BusID: "2", MIG: true}, true},
		"MPS":                    {sampler.GPU{BusID: "2", Processes: []sampler.Process{{Kind: sampler.MPS}}}, true},
	} {
		if got := jobenv.IndicesMislead([]sampler.GPU{{BusID: "1"}, tc.second}); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
