// Package profile records a host's GPU memory, CPU and RAM while a command runs.
package profile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/load"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// ErrStart is in the error of a Run whose command could not be started.
var ErrStart = errors.New("cannot run the command")

// Options says how to profile.
type Options struct {
	// The profile goes to Dir/Tag_temp.json.
	Tag, Dir string
	Every    time.Duration
	// Warn is told of the first sample in which the GPUs cannot be read.
	Warn func(message string)
}

// Path returns the profile's file.
func (o Options) Path() string { return filepath.Join(o.Dir, o.Tag+"_temp.json") }

// prepare finds out before a long run, not after it, that its profile cannot be saved.
func (o Options) prepare() error {
	switch {
	case o.Tag == "" || strings.Contains(o.Tag, "/") || len(o.Tag) > 200:
		return fmt.Errorf("tag %q cannot be part of a file name; give a short one without a slash", o.Tag)
	case o.Every <= 0:
		return errors.New("the time between samples must be more than 0; try --every 1s")
	}
	err := os.MkdirAll(o.Dir, 0o777)
	if err == nil {
		err = unix.Access(o.Dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return fmt.Errorf("cannot write to %q: %w; give another --output-dir", o.Dir, err)
	}
	return nil
}

// Run starts cmd and samples until it has ended, as cmd.ProcessState then
// tells. A signal that asks this process to end saves the profile so far, and
// is passed on to cmd. The profile is nil if cmd was never started.
func Run(cmd *exec.Cmd, src sampler.Source, o Options) (*Profile, error) {
	if err := o.prepare(); err != nil {
		return nil, err
	}
	signals := make(chan os.Signal, 4)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // under nohup, the command is to ignore it too
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStart, err)
	}
	exited, points := make(chan struct{}), make(chan point)
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		close(exited)
	}()
	go watch(src, o, exited, points)

	p := &Profile{tag: o.Tag}
	for {
		select {
		case next, more := <-points:
			if !more {
				return p, p.save(o.Path())
			}
			p.add(next)
		case sig := <-signals:
			_ = p.save(o.Path()) // in case KILL follows; the last save reports a failure
			if !fromTerminal(sig) {
				_ = cmd.Process.Signal(sig) // it may have ended
			}
		}
	}
}

// fromTerminal reports whether the command has had this signal too, from the
// keyboard. A second Ctrl-C would cut short its cleaning up.
func fromTerminal(sig os.Signal) bool {
	if sig != syscall.SIGINT && sig != syscall.SIGQUIT {
		return false
	}
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}

// watch sends a point at once and then on the interval, until exited is closed.
func watch(src sampler.Source, o Options, exited <-chan struct{}, points chan<- point) {
	defer close(points)
	ticker := time.NewTicker(o.Every)
	defer ticker.Stop()
	// The source has these figures too, but only while there is a driver.
	load := startMeter()
	for warned := false; ; {
		var next point
		next.cpu, next.ram = load.Read()
		ctx, cancel := context.WithTimeout(context.Background(), model.SampleTimeout)
		snapshot, err := src.Sample(ctx)
		cancel()
		if err == nil {
			next.gpus = snapshot.GPUs
		} else if !warned {
			warned = true
			o.Warn("recording only CPU and RAM: " + err.Error())
		}
		points <- next
		select {
		case <-exited:
		case <-ticker.C:
		}
		select {
		case <-exited: // also if a tick was due as well
			return
		default:
		}
	}
}

// startMeter returns a meter that has a CPU figure, so that no series begins with null.
func startMeter() *load.Meter {
	var load load.Meter
	for range 20 {
		cpu, _ := load.Read()
		if _, ok := cpu.Get(); ok {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return &load
}
