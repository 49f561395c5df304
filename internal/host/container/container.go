// Package container words the commands with which docker, podman and apptainer run
// a command on its GPUs, and remove what is left of it. It runs none of them.
//
// The engine's client takes the place of the command, as its user. It passes TERM
// on to the container's main process, and exits as that does.
package container

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
)

// A Run is one start of a container.
type Run struct {
	model.Container
	// ID is unique on the host. It goes into the container's name.
	ID   string
	User model.Account
	Dir  string
	// Env has been through jobenv.Apply.
	Env []string
	// Input connects standard input, and Terminal says that it is one.
	Input, Terminal bool
}

func (r *Run) name() string { return "gpuwatch-" + r.ID }

// Command returns the engine's command that runs args, and its environment.
func (r *Run) Command(args []string) (command, env []string) {
	if r.Engine == model.Apptainer {
		return r.apptainer(args)
	}
	return r.docker(args), r.Env
}

// apptainer needs little, for it keeps the user, the environment and the network, and its
// processes are the job's own. It shows every GPU, so CUDA_VISIBLE_DEVICES must win over the image's.
func (r *Run) apptainer(args []string) (command, env []string) {
	command = []string{string(r.Engine), "exec", "--pwd", r.Dir}
	if len(r.gpus()) > 0 {
		command = append(command, "--nv")
	}
	for _, m := range r.mounts() {
		command = append(command, "--bind", formatMount(m))
	}
	const visible = "APPTAINERENV_CUDA_VISIBLE_DEVICES="
	env = slices.DeleteFunc(slices.Clone(r.Env), func(entry string) bool { return strings.HasPrefix(entry, visible) })
	return slices.Concat(command, []string{string(r.Image)}, args), append(env, visible+r.getenv("CUDA_VISIBLE_DEVICES"))
}

// docker is also for podman, which has nearly the same flags.
func (r *Run) docker(args []string) []string {
	command := []string{
		string(r.Engine), "run", "--rm", "--name", r.name(), "--label", "gpuwatch.job=" + r.getenv("GPUWATCH_JOB_ID"),
		"--init", // as PID 1, the command would be deaf to the signals that it has no handler for
		"--shm-size", sharedMemory(),
		"--network", "host",
		"--user", fmt.Sprintf("%d:%d", r.User.UID, r.User.GID), "--workdir", r.Dir,
	}
	if r.Engine == model.Podman {
		command = append(command, r.podmanFlags()...)
	} else {
		command = append(command, r.dockerFlags()...)
	}
	if r.Input {
		command = append(command, "--interactive")
	}
	if r.Terminal {
		command = append(command, "--tty")
	}
	for _, m := range r.mounts() {
		command = append(command, "--volume", formatMount(m))
	}
	for _, variable := range r.variables() {
		command = append(command, "--env", variable)
	}
	return slices.Concat(command, []string{string(r.Image)}, args)
}

// sharedMemory returns half of the RAM, as a host's own /dev/shm may take. The engines'
// 64 MB break data loaders.
func sharedMemory() string {
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info) // it fails only for a bad pointer
	return fmt.Sprintf("%dm", info.Totalram*uint64(info.Unit)/2>>20)
}

func (r *Run) dockerFlags() (flags []string) {
	if gpus := r.gpus(); len(gpus) > 0 {
		flags = []string{"--gpus", `"device=` + strings.Join(gpus, ",") + `"`} // it is read as CSV
	}
	for _, group := range r.User.Groups {
		flags = append(flags, "--group-add", strconv.Itoa(group))
	}
	return flags
}

func (r *Run) podmanFlags() []string {
	flags := []string{
		"--stop-timeout", "0", // by the time that it is removed, it has had its grace
		"--security-opt", "label=disable", // SELinux would hide the GPUs and the folder
		"--group-add", "keep-groups",
	}
	if r.User.UID != 0 {
		flags = append(flags, "--userns", "keep-id")
	}
	for _, uuid := range r.gpus() {
		flags = append(flags, "--device", "nvidia.com/gpu="+uuid)
	}
	return flags
}

// Signal returns the command that sends one to the container's main process, or nil if
// the client will do. Rootless podman may run itself a second time, and then passes none on.
func (r *Run) Signal(signal syscall.Signal) []string {
	if r.Engine == model.Apptainer {
		return nil
	}
	return []string{string(r.Engine), "kill", "--signal", unix.SignalName(signal), r.name()}
}

// Removal returns what must run once the engine's client has gone, for the container
// may outlive it. It is nil if there is no need.
func (r *Run) Removal() *runner.Cleanup {
	if r.Engine == model.Apptainer {
		return nil
	}
	return &runner.Cleanup{
		Args: []string{string(r.Engine), "rm", "--force", r.name()}, Env: r.Env, Dir: r.Dir,
		Harmless: []string{"no such container", "already in progress"},
		// A user's first podman leaves a process that all of their containers depend on.
		AlsoBefore: r.Engine == model.Podman,
	}
}

func (r *Run) gpus() []string {
	return strings.FieldsFunc(r.getenv("GPUWATCH_GPU_UUIDS"), func(c rune) bool { return c == ',' })
}

// mounts adds the command's folder, unless something else is to be there.
func (r *Run) mounts() []model.Mount {
	dir := model.Raw(r.Dir)
	if slices.ContainsFunc(r.Mounts, func(m model.Mount) bool { return m.Target == dir }) {
		return r.Mounts
	}
	return append([]model.Mount{{Source: dir, Target: dir}}, r.Mounts...)
}

func formatMount(m model.Mount) string {
	if m.ReadOnly {
		return string(m.Source + ":" + m.Target + ":ro")
	}
	return string(m.Source + ":" + m.Target)
}

// Self returns who this process runs as.
func Self() model.Account {
	groups, _ := os.Getgroups() // it fails only for a buffer that is too small
	return model.Account{UID: os.Getuid(), GID: os.Getgid(), Groups: groups}
}
