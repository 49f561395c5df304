package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// TokenVariable carries Job.Token.
const TokenVariable = "GPUWATCH_ATTEMPT"

// settleTime lets a command's helpers, such as a tee on its output, end by
// themselves before they count as left behind.
const settleTime = 250 * time.Millisecond

// run returns when the command and all that it started are gone.
func (j *Job) run(dir jobDir, locks []*os.File, asked requests) Result {
	defer unix.Umask(unix.Umask(j.Umask))
	log, err := j.openOutput(dir)
	if err != nil {
		return Result{ExitCode: cannotRun, Detail: "opening its output: " + err.Error()}
	}
	defer log.Close()
	if j.Cleanup != nil && j.Cleanup.AlsoBefore {
		_ = j.Cleanup.run() // the command will meet the same fault, and tell of it
	}
	j.begin(dir, log)
	pid, err := j.start(log, locks)
	if err != nil {
		_, _ = fmt.Fprintln(log, "gpuwatch:", err)
		return Result{ExitCode: StartFailureCode(err), Detail: err.Error()}
	}
	command, _ := proc.Find(pid) // if it has exited already, it needs no warning
	oomKills := proc.OOMKills()  // only now, for the command need not wait for this
	var status unix.WaitStatus
	exited, leftovers := make(chan struct{}), false
	alone, nowAlone := context.WithCancel(context.Background())
	go func() {
		defer nowAlone()
		status, leftovers = reapUntil(pid)
		close(exited)
		reapUntil(0)
	}()

	result, grace := j.await(command, exited, asked, log)
	var left []string
	mustEnd := true
	select {
	case <-exited:
		if mustEnd = leftovers && pause(alone, settleTime); mustEnd && j.Cleanup == nil { // else they are an engine's helpers
			left = names(descendants())
		}
	default:
		if j.Cleanup != nil {
			grace = endClient(alone, grace, command)
		}
	}
	// Only the kernel's word that no child is left is sure: a scan of /proc can
	// miss a process that forks and exits while it runs.
	for ; mustEnd && alone.Err() == nil; grace = 0 {
		End(alone, grace, descendants)
		pause(alone, scanEvery)
	}
	<-alone.Done()
	if err := j.Cleanup.run(); err != nil {
		logLast(log, err.Error())
	}

	if result.Leftovers = len(left); result.Leftovers > 0 {
		logLeftovers(log, left)
	}
	result.ExitCode = status.ExitStatus()
	if status.Signaled() {
		result.ExitCode, result.Detail = 128+int(status.Signal()), "killed by "+unix.SignalName(status.Signal())
		if status.Signal() == syscall.SIGKILL && proc.OOMKills() > oomKills {
			result.Detail = outOfRAM
		}
		if result.Warned && !result.TimedOut && status.Signal() == j.Warning {
			result.KilledByWarning = true
			logLine(log, "the warning killed the command, which does not handle it. A shell script passes no signal on, so start its program with `exec`.")
		}
	}
	return result
}

// names returns the names of those processes that still run.
func names(processes []proc.ID) []string {
	var found []string
	for _, id := range processes {
		if stat, err := proc.ReadStat(id.PID); err == nil && stat.ID == id {
			found = append(found, stat.Name)
		}
	}
	return found
}

func logLeftovers(log *os.File, names []string) {
	const maxNames = 5
	distinct := slices.Compact(slices.Sorted(slices.Values(names)))
	logLast(log, fmt.Sprintf("ended %s: %q. A job ends when its command exits, so leave out the & or end the script with `wait`.",
		leftBehind(len(names)), strings.Join(distinct[:min(len(distinct), maxNames)], ", ")))
}

// logLast writes to the log of a job that has ended.
func logLast(log *os.File, line string) {
	// A full pipe that nobody reads must not keep the GPUs.
	_ = unix.SetNonblock(int(log.Fd()), true)
	_ = log.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = fmt.Fprintln(log, "gpuwatch:", line)
}

// reapUntil reaps children until pid has exited or none is left, and reports
// whether any is.
func reapUntil(pid int) (status unix.WaitStatus, more bool) {
	for {
		child, err := unix.Wait4(-1, &status, unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return status, false
		case err == nil && child == pid:
			_, err = unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil)
			return status, !errors.Is(err, unix.ECHILD)
		}
	}
}

func (j *Job) start(log *os.File, locks []*os.File) (pid int, err error) {
	if err := unix.SetNonblock(int(log.Fd()), false); err != nil {
		return 0, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	// The job has copies of the locks too, so that its GPUs stay held even if the
	// watcher and the supervisor are both killed.
	files := []uintptr{null.Fd(), log.Fd(), log.Fd()}
	for _, lock := range locks {
		files = append(files, lock.Fd())
	}
	attr := &syscall.ProcAttr{Dir: j.Dir, Env: append(withoutToken(j.Env), TokenVariable+"="+j.Token), Files: files, Sys: &syscall.SysProcAttr{Setpgid: true}}
	defer setOpenFiles(j.OpenFiles, log)()
	err = execute(j.Args, j.Dir, j.Env, func(path string, args []string) (err error) {
		pid, err = syscall.ForkExec(path, args, attr)
		return err
	})
	return pid, err
}

func withoutToken(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, TokenVariable+"=") })
}

func (j *Job) openOutput(dir jobDir) (*os.File, error) {
	// Without O_NONBLOCK a pipe that nobody reads would hang here, deaf to a cancel.
	const flags = os.O_WRONLY | os.O_CREATE | os.O_APPEND | unix.O_NONBLOCK | unix.O_NOCTTY
	if j.Output == "" {
		return dir.openFile(logName, flags)
	}
	if err := os.MkdirAll(filepath.Dir(j.Output), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(j.Output, flags, 0o666)
}

// tail returns the end of the output, if that is a file.
func (j *Job) tail(dir jobDir) string {
	log, err := dir.openLog(j.Output)
	if err != nil {
		return ""
	}
	defer log.Close()
	end := make([]byte, maxTail)
	size, _ := log.Seek(0, io.SeekEnd)
	n, _ := log.ReadAt(end, max(0, size-int64(len(end))))
	return string(end[:n])
}

// The shell's exit codes for a command that did not start.
const (
	cannotRun    = 126
	notFoundCode = 127
)

// StartFailureCode is the shell's exit code for a command that did not start.
func StartFailureCode(err error) int {
	if errors.Is(err, fs.ErrNotExist) {
		return notFoundCode
	}
	return cannotRun
}
