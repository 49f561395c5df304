package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// stopSignal asks a supervisor to end its job. It is not TERM, which
// supervisors outlast, so that `pkill gpuwatch` leaves jobs running.
const stopSignal = syscall.SIGUSR1

// A Supervisor is the watcher's end of one.
type Supervisor struct {
	ID proc.ID

	wire      *wire
	account   *Account
	idleSince time.Time
}

func start(command []string) (*Supervisor, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("starting a supervisor: %w", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "wire")
	defer theirs.Close()
	ours, err := newWire(os.NewFile(uintptr(pair[0]), "wire"))
	if err != nil {
		return nil, fmt.Errorf("starting a supervisor: %w", err)
	}
	cmd := &exec.Cmd{
		Path: command[0], Args: append([]string{"gpuwatch"}, command[1:]...), Dir: "/", Stdin: theirs,
		// The watcher's own environment holds its secrets.
		Env:         []string{"GOMAXPROCS=1"},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	var id proc.ID
	if err = cmd.Start(); err == nil {
		id, err = proc.Find(cmd.Process.Pid)
		go func() {
			_ = id.Wait(context.Background()) // unlike cmd.Wait, this ties up no thread
			_ = cmd.Wait()
		}()
	}
	if err != nil {
		_ = ours.Close()
		return nil, fmt.Errorf("starting a supervisor: %w", err)
	}
	return &Supervisor{ID: id, wire: ours}, nil
}

// Run has the supervisor make an attempt, and waits until all of its processes
// are gone. After an error, wait for the supervisor to exit, and ask the folder.
func (s *Supervisor) Run(job Job, folder Folder, locks []*os.File) (*Result, error) {
	dir, err := folder.open()
	if err != nil {
		return nil, err
	}
	err = s.wire.send(order{Account: s.account, Job: &job}, append([]*os.File{dir}, locks...))
	_ = dir.Close()
	var answer report
	if err == nil {
		err = s.wire.in.Decode(&answer)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("its supervisor died: %w", err)
	case answer.Result == nil:
		return nil, errors.New(cleanDetail(answer.Refusal))
	}
	return checked(*answer.Result, time.Now())
}

// Hold leaves the supervisor with copies of locks. It exits when the hold ends.
func (s *Supervisor) Hold(hold Hold, locks []*os.File) error {
	defer s.Dismiss()
	return s.wire.send(order{Account: s.account, Hold: &hold}, locks)
}

// Dismiss lets the supervisor exit once it has nothing to supervise.
func (s *Supervisor) Dismiss() { _ = s.wire.Close() }

// HoldForSelf keeps locks until this process exits, also if it runs another
// program in its place. That program finds no child that it did not start.
func HoldForSelf(command []string, locks []*os.File) error {
	self, err := proc.Find(os.Getpid())
	if err != nil {
		return err
	}
	return detach(command, Hold{Holder: self}, locks)
}

func detach(command []string, hold Hold, locks []*os.File) error {
	between, err := start(command)
	if err != nil {
		return err
	}
	defer between.Dismiss()
	if err := between.wire.send(order{Hold: &hold, Detach: true}, locks); err != nil {
		return err
	}
	var answer report
	if err := between.wire.in.Decode(&answer); err != nil {
		return fmt.Errorf("starting a supervisor: %w", err)
	}
	if answer.Refusal != "" {
		return errors.New(answer.Refusal)
	}
	_, _ = io.Copy(io.Discard, between.wire)
	_, _ = unix.Wait4(between.ID.PID, nil, 0, nil) // whoever comes first reaps it
	return nil
}

// Stop asks a supervisor, which need not be this process's, to end its job.
// With no error, an attempt that has not begun never will.
func Stop(supervisor proc.ID, folder Folder, attempt int) error {
	// The marker can be taken also from an attempt that runs, if its user has
	// deleted it. So the supervisor is told either way.
	abandoned := folder.abandon(attempt)
	if err := Interrupt(supervisor); !abandoned || !errors.Is(err, proc.ErrGone) {
		return err
	}
	return nil
}

// Interrupt is a Stop that writes nothing, and so may let the attempt begin first.
func Interrupt(supervisor proc.ID) error { return supervisor.Signal(stopSignal) }

// Drop ends a supervisor that has a Hold, and returns once its locks are closed.
func Drop(supervisor proc.ID) {
	if supervisor.Signal(syscall.SIGKILL) == nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = supervisor.Wait(ctx) // if it lingers, its locks keep the GPUs a little longer
	}
}
