package runner

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// giveWaySignal asks a supervisor to warn its job, and to end it after its grace.
const giveWaySignal = syscall.SIGPWR

// lastGrace is the time from TERM to KILL for a job that has had its grace already.
const lastGrace = 2 * time.Second

// requests are what a watcher asks of a supervisor whose job runs.
type requests struct {
	stop, giveWay <-chan os.Signal
	limits        <-chan Limit
}

// GiveWay asks a supervisor, which need not be this process's, to have its job make
// room. To ask again changes nothing.
func GiveWay(supervisor proc.ID) error {
	// Its user may have stopped it.
	return cmp.Or(supervisor.Signal(giveWaySignal), supervisor.Signal(syscall.SIGCONT))
}

// await gives the command its warnings. It returns when the command has exited or must
// be ended, with the time from TERM to KILL for what is left of it.
func (j *Job) await(command proc.ID, exited <-chan struct{}, asked requests, log *os.File) (result Result, grace time.Duration) {
	var warning, limit, mustGo <-chan time.Time
	start := time.Now()
	setTimers := func() {
		if limit = time.After(j.Limit - time.Since(start)); j.Warning != 0 {
			warning = time.After(j.Limit - j.WarnBefore - time.Since(start))
		}
	}
	if j.Limit > 0 {
		setTimers()
	}
	warn := func(why string, left time.Duration) bool {
		signal := cmp.Or(j.Warning, syscall.SIGTERM)
		if j.sendWarning(command, signal, log) != nil {
			return false
		}
		result.Warned = true
		logLine(log, fmt.Sprintf("sent %s to the command, because the job %s in %s.", unix.SignalName(signal), why, left))
		return true
	}
	var killAt time.Time
	for {
		select {
		case <-warning:
			warn("reaches its --time", j.WarnBefore)
			continue
		case changed := <-asked.limits:
			if changed.Token == j.Token && changed.Limit != j.Limit {
				j.Limit, j.WarnBefore = changed.Limit, changed.WarnBefore
				setTimers()
			}
			continue
		case <-asked.giveWay:
			asked.giveWay, mustGo, killAt = nil, time.After(j.Grace), time.Now().Add(j.Grace+lastGrace)
			result.Preempted = warn("must give way", j.Grace)
			continue
		case <-limit:
			result.TimedOut = true
		case <-mustGo:
		case <-asked.stop:
		case <-exited:
		}
		if killAt.IsZero() {
			return result, j.Grace
		}
		return result, min(j.Grace, time.Until(killAt))
	}
}

// sendWarning does not wait for a Messenger, which is reaped with the job's processes.
func (j *Job) sendWarning(command proc.ID, signal syscall.Signal, log *os.File) error {
	if j.Messenger == nil || !command.Alive() {
		return command.Signal(signal)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	return execute(j.Messenger, j.Dir, j.Env, func(path string, args []string) error {
		_, err := syscall.ForkExec(path, args, &syscall.ProcAttr{Dir: j.Dir, Env: j.Env, Files: []uintptr{null.Fd(), null.Fd(), log.Fd()}})
		return err
	})
}

// logLine adds a line of gpuwatch's own to the output of a job that runs, if that is
// a file. A full pipe would hold up the supervisor.
func logLine(log *os.File, line string) {
	if info, err := log.Stat(); err == nil && info.Mode().IsRegular() {
		_, _ = fmt.Fprintln(log, "gpuwatch:", line)
	}
}
