package nvml

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// owners says who is behind the driver's PIDs. A process that it has seen
// before costs one read of /proc a sample, to notice a reused PID or an exec.
type owners struct {
	byPID map[int]*owner
	round int
	// container is the one that this process is in, and so not worth telling.
	container string
	// device, if set, begins the name of a file that every process on a GPU has open.
	device string
}

type owner struct {
	stat  proc.Stat
	round int // when it was last checked

	user, command   sampler.Text
	started         time.Time
	startTicks      uint64
	container       string
	server, desktop bool
}

func newOwners() owners {
	const hostNamespace, device = "pid:[4026531836]", "/dev/nvidia"
	self := os.Getpid()
	o := owners{byPID: map[int]*owner{}, container: containerID(proc.Head(self, "cgroup"))}
	// In a container the driver may give the host's PIDs, which mean other processes here.
	if proc.Local(self, 0).Namespace != hostNamespace && !lacksFile(self, device) {
		o.device = device
	}
	return o
}

// name fills in the owner of every process, and forgets those that have left.
func (o *owners) name(gpus []sampler.GPU) {
	o.round++
	for i := range gpus {
		for j := range gpus[i].Processes {
			p := &gpus[i].Processes[j]
			who := o.find(p.PID)
			p.User, p.Command, p.Started, p.StartTicks = who.user, who.command, who.started, who.startTicks
			p.Container, p.Server, p.Ignored = who.container, who.server, who.desktop
		}
	}
	maps.DeleteFunc(o.byPID, func(_ int, who *owner) bool { return who.round != o.round })
}

func (o *owners) find(pid int) *owner {
	who := o.byPID[pid]
	if who != nil && who.round == o.round {
		return who
	}
	stat, err := proc.ReadStat(pid)
	switch {
	case err != nil:
		who = &owner{}
	case who == nil || who.stat != stat:
		who = o.resolve(stat)
	}
	who.round, o.byPID[pid] = o.round, who
	return who
}

func (o *owners) resolve(stat proc.Stat) *owner {
	uid, err := proc.UID(stat.PID)
	if err != nil {
		return &owner{}
	}
	if o.device != "" && lacksFile(stat.PID, o.device) {
		return &owner{stat: stat}
	}
	command := commandName(proc.Head(stat.PID, "cmdline"), stat.Name)
	who := &owner{
		stat:       stat,
		user:       sampler.Text(proc.UserName(uid)),
		command:    sampler.Text(command),
		started:    stat.Started(),
		startTicks: stat.Start,
		server:     proc.IsServer(command) || proc.IsServer(stat.Name),
		desktop:    proc.IsDesktop(command) || proc.IsDesktop(stat.Name),
	}
	if id := containerID(proc.Head(stat.PID, "cgroup")); id != o.container {
		who.container = id
	}
	return who
}

// lacksFile reports whether a process surely has no file open whose name begins with prefix.
func lacksFile(pid int, prefix string) bool {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		target, err := os.Readlink(dir + entry.Name())
		return os.IsPermission(err) || strings.HasPrefix(target, prefix)
	})
}

// commandName prefers the name that a program was run by to the kernel's, which
// is cut short and which PyTorch overwrites. A first word with a space in it may
// be a title that holds arguments, and those are nobody else's business.
func commandName(cmdline, kernelName string) string {
	const longest = 255
	program, _, _ := strings.Cut(cmdline, "\x00")
	name := path.Base(program)
	if program == "" || strings.Contains(program, " ") || len(name) > longest {
		return kernelName
	}
	return name
}

// containerID finds the 64 hex digits by which Docker, Podman and Kubernetes name a cgroup.
func containerID(cgroup string) (id string) {
	const full, short = 64, 12
	for word := range strings.FieldsFuncSeq(cgroup, func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) }) {
		if len(word) == full {
			id = strings.Clone(word[:short])
		}
	}
	return id
}
