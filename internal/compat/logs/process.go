package logs

import (
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// maxProcesses bounds a list of processes.
const maxProcesses = 1 << 13

// newProcess describes one from a log, which may not say whether it draws or
// computes. A desktop must not make its GPU look held.
func newProcess(pid int, user, command string, memory sampler.Reading) sampler.Process {
	p := sampler.Process{PID: pid, User: sampler.Text(user), Command: sampler.Text(command), Kind: sampler.Compute, Memory: memory}
	if proc.IsDesktop(command) {
		p.Kind, p.Ignored = sampler.Graphics, true
	}
	if user == "?" || user == "--" { // gpustat's words for a process that it could not look up
		p.User = ""
	}
	return p
}

// markHiddenProcesses makes an empty list unknown on a GPU with more memory in
// use than a driver keeps. A program in a container sees no processes.
func markHiddenProcesses(g *sampler.GPU) {
	const maxReserve = 2048
	if used, _ := g.MemoryUsed.Get(); len(g.Processes) == 0 && used > maxReserve {
		g.Processes = nil
	}
}
