package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
)

// Supervise is the main function of a supervisor, whose standard input is its
// wire. command starts another one.
func Supervise(command []string) error {
	proc.CloseInherited()
	stop, giveWay := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, stopSignal)
	signal.Notify(giveWay, giveWaySignal)
	// Caught, because a job would inherit it if they were ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	w, err := newWire(os.Stdin)
	if err != nil {
		return fmt.Errorf("a supervisor is started by the watcher, not by hand: %w", err)
	}
	locks, limits := serveLocks(), listenForLimits()
	var account *Account
	for {
		o, files, err := w.receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading an order: %w", err)
		}
		if !o.Account.equal(account) { // each change interrupts all threads
			if err := become(o.Account); err != nil {
				return w.out.Encode(report{Refusal: err.Error()})
			}
			account = o.Account
		}
		switch {
		case o.Detach:
			return w.out.Encode(passOn(command, *o.Hold, files))
		case o.Cleanup != nil:
			return w.out.Encode(reportOf(o.Cleanup.run()))
		case o.Hold != nil:
			locks.keep(files)
			o.Hold.wait()
			locks.close()
			return o.Hold.Cleanup.run()
		}
		locks.keep(files[1:])
		if !superviseJob(w, o.Job, jobDir{files[0]}, locks, requests{stop, giveWay, limits}) {
			return nil
		}
	}
}

// superviseJob reports whether the watcher is still there to send another.
func superviseJob(w *wire, job *Job, dir jobDir, locks *lockServer, asked requests) bool {
	defer dir.Close()
	if err := dir.markStarted(job.Attempt); err != nil {
		_ = w.out.Encode(report{Refusal: fmt.Sprintf("cannot write its start marker: %v", err)})
		return false
	}
	result := job.run(dir, locks.files, asked)
	result.Version, result.Ended = resultVersion, time.Now()
	locks.close()
	if job.Tail {
		result.Tail = job.tail(dir)
	}
	// A watcher that is there commits the result itself, so the sync can wait.
	recorded := dir.record(job.Attempt, result, false) == nil
	reported := w.out.Encode(report{Result: &result}) == nil
	if recorded && reported {
		return true
	}
	// On a full disk this process is all that remembers the result.
	for errors.Is(dir.record(job.Attempt, result, true), unix.ENOSPC) {
		time.Sleep(time.Second)
	}
	return reported
}

// become drops root's privileges for good.
func become(a *Account) error {
	if a == nil || os.Geteuid() == a.UID && a.UID != 0 {
		return nil
	}
	setMaxOpenFiles(a.MaxOpenFiles)
	err := syscall.Setgroups(a.Groups)
	if err != nil && a.UID == 0 {
		err = nil // a user namespace may forbid it, and root gains nothing by groups
	}
	if err == nil {
		err = syscall.Setgid(a.GID)
	}
	if err == nil {
		err = syscall.Setuid(a.UID)
	}
	if err != nil {
		return fmt.Errorf("cannot become user %d: %w", a.UID, err)
	}
	return nil
}

func passOn(command []string, hold Hold, locks []*os.File) report {
	next, err := start(command)
	if err == nil {
		err = next.Hold(hold, locks)
	}
	return reportOf(err)
}

func reportOf(err error) report {
	if err != nil {
		return report{Refusal: err.Error()}
	}
	return report{}
}

// wait returns when the hold is over.
func (h *Hold) wait() {
	ctx := context.Background()
	if !h.Until.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, h.Until)
		defer cancel()
	}
	if h.Holder.PID == 0 {
		<-ctx.Done()
		return
	}
	if h.Holder.Wait(ctx) != nil && h.StopHolder {
		End(context.Background(), h.Grace, Family(h.Holder))
	}
}
