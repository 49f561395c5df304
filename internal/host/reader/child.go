package reader

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/sampler"
)

var errDied = errors.New("the GPU reader died")

// A child is the parent's end of one reader process.
type child struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	pipe     *os.File
	replies  *bufio.Reader // of pipe
	frame    []byte
	exited   chan struct{}
	stderr   firstWords // to be read once exited is closed
}

func start(command []string) (*child, error) {
	pipe, childsEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childsEnd.Close()
	c := &child{cmd: exec.Command(command[0], command[1:]...), pipe: pipe, replies: bufio.NewReaderSize(pipe, 16<<10), exited: make(chan struct{})}
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.WaitDelay = childsEnd, &c.stderr, time.Second
	// It does one thing at a time, and waking idle threads would cost more than the reading does.
	c.cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	// A process group of its own keeps it from the terminal's Ctrl-C.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if c.requests, err = c.cmd.StdinPipe(); err == nil {
		started := make(chan error)
		go c.run(started)
		err = <-started
	}
	if err != nil {
		_ = pipe.Close()
		return nil, err
	}
	return c, nil
}

func (c *child) run(started chan<- error) {
	// The parent whose death the kernel watches for is the thread, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := c.cmd.Start()
	started <- err
	if err == nil {
		_ = c.cmd.Wait() // ProcessState says how it ended
		close(c.exited)
	}
}

func (c *child) pid() int { return c.cmd.Process.Pid }

// ask makes one request. After an error the child is of no more use.
func (c *child) ask(ctx context.Context, request byte) (*sampler.Snapshot, error) {
	interrupt := context.AfterFunc(ctx, func() { _ = c.pipe.SetReadDeadline(time.Now()) })
	_, err := c.requests.Write([]byte{request})
	if err == nil {
		c.frame, err = readFrame(c.replies, c.frame)
	}
	switch {
	case !interrupt():
		return nil, unanswered(ctx)
	case errors.Is(err, errGarbage):
		return nil, err
	case err != nil:
		return nil, c.exitError(ctx)
	}
	return decode(c.frame)
}

func unanswered(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return fmt.Errorf("the NVIDIA driver does not answer (%w); look for Xid errors in dmesg", ctx.Err())
}

// exitError says how a child ended whose pipes have closed.
func (c *child) exitError(ctx context.Context) error {
	if !c.wait(ctx) {
		return unanswered(ctx)
	}
	line, _, _ := strings.Cut(strings.TrimSpace(string(c.stderr)), "\n")
	if line == "" {
		return fmt.Errorf("%w: %s", errDied, c.cmd.ProcessState)
	}
	return fmt.Errorf("%w: %s: %s", errDied, c.cmd.ProcessState, text.Line(line))
}

// wait reports whether the child exited before ctx ended.
func (c *child) wait(ctx context.Context) bool {
	select {
	case <-c.exited:
		return true
	case <-ctx.Done():
		return false
	}
}

// stop ends the child's input, and gives it this long to exit by itself.
func (c *child) stop(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = c.requests.Close()
	c.wait(ctx)
	c.kill()
}

func (c *child) kill() {
	_ = c.cmd.Process.Kill() // it may have exited
	_ = c.pipe.Close()
}

// firstWords keeps the start of what is written to it, where a crash names its cause.
type firstWords []byte

func (w *firstWords) Write(p []byte) (int, error) {
	const limit = 512
	*w = append(*w, p[:min(len(p), limit-len(*w))]...)
	return len(p), nil
}
