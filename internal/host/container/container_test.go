package container_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/container"
	"github.com/gpuwatch/gpuwatch/internal/host/jobenv"
)

func newRun(engine model.Engine, env ...string) *container.Run {
	return &container.Run{
		Container: model.Container{Image: "img", Engine: engine, Mounts: []model.Mount{{Source: "/mnt/sets", Target: "/data", ReadOnly: true}}},
		ID:        "abc", User: model.Account{UID: 1000, GID: 100, Groups: []int{44}}, Dir: "/home/alice/exp",
		Env: jobenv.Apply(model.Grant{Job: 7, GPUs: []int{2, 5}, UUIDs: []string{"GPU-a", "GPU-b"}}, env),
	}
}

func TestEachEngineGetsTheJobsGPUsUserAndFolder(t *testing.T) {
	const dir = "/home/alice/exp"
	shared := []string{
		" run --rm --name gpuwatch-abc --label gpuwatch.job=7 --init --shm-size ", " --user 1000:100 --workdir " + dir,
		" --volume " + dir + ":" + dir + " --volume /mnt/sets:/data:ro ", " --env CUDA_VISIBLE_DEVICES=0,1 --env NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b img train -x",
	}
	for engine, wanted := range map[model.Engine][]string{
		model.Docker:    append(shared, ` --gpus "device=GPU-a,GPU-b" --group-add 44 `),
		model.Podman:    append(shared, " --userns keep-id --device nvidia.com/gpu=GPU-a --device nvidia.com/gpu=GPU-b "),
		model.Apptainer: {"apptainer exec --pwd " + dir + " --nv --bind " + dir + ":" + dir + " --bind /mnt/sets:/data:ro img train -x"},
	} {
		command, _ := newRun(engine).Command([]string{"train", "-x"})
		for _, words := range wanted {
			if line := strings.Join(command, " "); !strings.Contains(line, words) {
				t.Errorf("%q is missing from %s", words, line)
			}
		}
	}
}

func TestApptainerIsToldTheGPUsByTheHostsNumbers(t *testing.T) {
	_, env := newRun(model.Apptainer, "APPTAINERENV_CUDA_VISIBLE_DEVICES=0").Command([]string{"train"})
	if !slices.Contains(env, "APPTAINERENV_CUDA_VISIBLE_DEVICES=2,5") || slices.Contains(env, "APPTAINERENV_CUDA_VISIBLE_DEVICES=0") {
		t.Errorf("its environment is %q", env)
	}
}

func TestOnlyVariablesThatMeanSomethingInsideArePassed(t *testing.T) {
	for entry, want := range map[string]bool{
		"HF_TOKEN=secret": true, "SETS=/data/imagenet": true, "PYTHONPATH=/home/alice/exp:lib": true, "URL=https://example.org/x": true,
		"PATH=bin": false, "LD_PRELOAD=x.so": false, "TMPDIR=/scratch": false, "OTHER=/database": false,
		"PYTHONPATH=/home/alice/exp:/opt/lib": false, "BASH_FUNC_module%%=() { :; }": false,
	} {
		command, _ := newRun(model.Docker, entry, "HOME=/home/alice").Command([]string{"train"})
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains(command, name) != want || slices.Contains(command, entry) || !slices.Contains(command, "HOME=/tmp") {
			t.Errorf("%s should be passed by name: %t, in %q", entry, want, command)
		}
	}
}

func TestChooseEngine(t *testing.T) {
	for _, c := range []struct {
		image, docker string
		want          model.Engine
	}{
		{"ubuntu:24.04", "#!/bin/sh", model.Docker},
		{"ubuntu:24.04", "#!/bin/sh\nexec /usr/bin/podman \"$@\"", model.Podman},
		{"torch.sif", "#!/bin/sh", model.Apptainer},
		{"docker://ubuntu", "#!/bin/sh", model.Apptainer},
	} {
		dir := t.TempDir()
		for _, name := range []string{"docker", "podman"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(c.docker), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := container.ChooseEngine(c.image, dir, []string{"PATH=" + dir}); got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestParseMount(t *testing.T) {
	for typed, want := range map[string]model.Mount{
		"/data":          {Source: "/data", Target: "/data"},
		"sets:/data/:ro": {Source: "/exp/sets", Target: "/data", ReadOnly: true},
		"/a:b":           {}, ":/b": {}, "/a:/b:z": {}, "/a::ro": {},
	} {
		if got, err := container.ParseMount(typed, "/exp"); got != want || (err != nil) != (want == model.Mount{}) {
			t.Errorf("%s: got %+v, %v", typed, got, err)
		}
	}
}
