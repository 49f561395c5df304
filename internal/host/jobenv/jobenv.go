// Package jobenv makes the environment of a command that has been given GPUs.
package jobenv

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// IndicesMislead reports whether CUDA, counting in PCI order, might number this
// host's GPUs otherwise than the driver does.
func IndicesMislead(gpus []sampler.GPU) bool {
	mps := func(p sampler.Process) bool { return p.UsesMPS() }
	odd := func(g sampler.GPU) bool { return g.Error != "" || g.MIG || slices.ContainsFunc(g.Processes, mps) }
	return slices.ContainsFunc(gpus, odd) ||
		!slices.IsSortedFunc(gpus, func(a, b sampler.GPU) int { return cmp.Compare(a.BusID, b.BusID) })
}

// Apply returns env with the variables that tell a command of its grant.
func Apply(g model.Grant, env []string) []string {
	uuids := strings.Join(g.UUIDs, ",")
	visible := text.Indices(g.GPUs)
	if g.ByUUID || has(env, "CUDA_MPS_PIPE_DIRECTORY") {
		visible = uuids
	}
	// A job that submits jobs passes on its own variables, which must not show through.
	env = unset(slices.Clone(env), "GPUWATCH_JOB_ID", "GPUWATCH_ARRAY_INDEX", "GPUWATCH_PORT")
	set := func(name, value string) { env = append(unset(env, name), name+"="+value) }
	set("CUDA_VISIBLE_DEVICES", visible)
	set("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
	set("NVIDIA_VISIBLE_DEVICES", cmp.Or(uuids, "void")) // for container engines
	set("GPUWATCH_GPU_UUIDS", uuids)
	set("GPUWATCH_GPU_COUNT", strconv.Itoa(len(g.GPUs)))
	if !has(env, "PYTHONUNBUFFERED") {
		set("PYTHONUNBUFFERED", "1")
	}
	if g.Job != 0 {
		set("GPUWATCH_JOB_ID", strconv.FormatInt(g.Job, 10))
	}
	if g.Index != nil {
		set("GPUWATCH_ARRAY_INDEX", strconv.Itoa(*g.Index))
	}
	if port, ok := freePort(); ok {
		set("GPUWATCH_PORT", strconv.Itoa(port))
	}
	return env
}

// OwnChoice returns the CUDA_VISIBLE_DEVICES of env, which Apply would replace,
// unless it was Apply that set it.
func OwnChoice(env []string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "CUDA_VISIBLE_DEVICES="); ok && !has(env, "GPUWATCH_GPU_UUIDS") {
			return value
		}
	}
	return ""
}

func has(env []string, name string) bool {
	return slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func unset(env []string, names ...string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(names, name)
	})
}

// freePort has the kernel pick a TCP port. It binds, and never listens.
func freePort() (int, bool) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(fd)
	if unix.Bind(fd, &unix.SockaddrInet4{}) != nil {
		return 0, false
	}
	name, _ := unix.Getsockname(fd)
	address, ok := name.(*unix.SockaddrInet4)
	if !ok {
		return 0, false
	}
	return address.Port, true
}
