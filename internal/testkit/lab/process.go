package lab

import (
	"bytes"
	"cmp"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
)

// A buffer is safe to read while a process writes to it.
type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// A Process is one that a test started.
type Process struct {
	PID int

	host           *Host
	cmd            *exec.Cmd
	stdout, stderr buffer
	done           chan struct{}
}

// A Result is what a command printed, and its status as a shell gives it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Program prepares any program to run on the host.
func (h *Host) Program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = h.Dir, h.Env, &syscall.SysProcAttr{Credential: h.User}
	return cmd
}

// Command prepares a gpuwatch command.
func (h *Host) Command(args ...string) *exec.Cmd { return h.Program(cmp.Or(h.binary, binary), args...) }

// Start runs a command in the background, and keeps the output that it has no place for.
func (h *Host) Start(cmd *exec.Cmd) *Process {
	h.T.Helper()
	p := &Process{host: h, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 5 * time.Second // a child may have the pipes for longer
	if err := cmd.Start(); err != nil {
		h.T.Fatal(err)
	}
	p.PID = cmd.Process.Pid
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	return p
}

// Outsider starts a process that fills a GPU until it is killed.
func (h *Host) Outsider(gpu int) *Process {
	h.T.Helper()
	p := h.Start(h.Program("sleep", "3600"))
	h.Driver.AddProcess(gpu, driver.Process{PID: p.PID, Memory: 60000, Util: 95})
	return p
}

// Output returns what it has printed so far.
func (p *Process) Output() Result {
	return Result{Stdout: p.stdout.String(), Stderr: p.stderr.String()}
}

// Exited reports whether it has.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits until it exits.
func (p *Process) Wait() Result {
	p.host.T.Helper()
	select {
	case <-p.done:
	case <-time.After(testkit.Timeout):
		p.host.T.Fatalf("%q does not end; it has said %+v", p.cmd.Args, p.Output())
	}
	r := p.Output()
	status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if r.Code = status.ExitStatus(); status.Signaled() {
		r.Code = 128 + int(status.Signal())
	}
	return r
}

// Signal sends it one, unless it has exited.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill ends it as kill -9 does, and waits until it is gone.
func (p *Process) Kill() {
	p.host.T.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}
