// Package hook runs the command of a rule's exec action.
package hook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// Run runs a command in dir, and kills its process group after timeout. The event
// reaches it as JSON on stdin and as GPUWATCH_* variables, never as part of the
// command. Its output goes where the watcher's errors go.
func Run(ctx context.Context, command []string, dir string, timeout time.Duration, e event.Event) error {
	input, err := json.Marshal(e)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), variables(e)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), os.Stderr, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("killed after %s; raise its timeout if it needs longer", units.FormatDuration(timeout))
	}
	return err
}

func variables(e event.Event) []string {
	var job, exitCode string
	if e.ExitCode != nil {
		exitCode = strconv.Itoa(*e.ExitCode)
	}
	if e.Job != 0 {
		job = strconv.FormatInt(e.Job, 10)
	}
	pids := make([]int, len(e.Processes))
	for i, p := range e.Processes {
		pids[i] = p.PID
	}
	return []string{
		"GPUWATCH_TYPE=" + string(e.Type),
		"GPUWATCH_ID=" + e.ID,
		"GPUWATCH_TIME=" + e.Time.Format(time.RFC3339),
		"GPUWATCH_HOST=" + text.Line(e.Host),
		"GPUWATCH_MESSAGE=" + text.Line(e.Message),
		"GPUWATCH_RULE=" + text.Line(e.Rule),
		"GPUWATCH_GPUS=" + text.Indices(e.GPUs),
		"GPUWATCH_JOB=" + job,
		"GPUWATCH_EXIT_CODE=" + exitCode,
		"GPUWATCH_USER=" + text.Line(e.User),
		"GPUWATCH_PIDS=" + text.Indices(pids),
	}
}
