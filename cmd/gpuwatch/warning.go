package main

import (
	"errors"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
)

// warningFlags adds those that let a job save its work and go on.
func warningFlags(cmd *cobra.Command, t *model.Terms) {
	flags := cmd.Flags()
	flags.Var((*warningFlag)(&t.Warning), "signal", "warn the job before it is stopped: USR1@5m sends USR1 to its main process 5m before --time ends")
	flags.Var((*graceFlag)(&t.Grace), "grace", "how long the job gets to save its work before it is killed (default: queue.grace)")
	flags.BoolVar(&t.Requeue, "requeue", false, "queue it again if it was warned or reached its --time, whatever its exit code")
	flags.BoolVar(&t.Need.Preemptible, "preemptible", false, "use idle GPUs beyond your quota, but stop and queue again when anyone else needs them")
}

// noteIdleWarning is for a flag that may never come into play.
func noteIdleWarning(cmd *cobra.Command, t *model.Terms) {
	switch {
	case t.Need.Time > 0:
	case t.Need.Preemptible && t.Warning.Before > 0:
		note(cmd, "the time after @ applies only to --time; when someone else needs the GPUs, the job has only its --grace to save its work")
	case !t.Need.Preemptible && t.Warning.Before == 0 && (t.Requeue || t.Warning.Signal != ""):
		note(cmd, "--signal and --requeue need a time limit; add --time, unless this host sets one")
	}
}

// A warningFlag takes USR1, SIGUSR1 or 10, and after that perhaps @5m.
type warningFlag model.Warning

func (*warningFlag) Type() string     { return "SIG[@D]" }
func (f *warningFlag) String() string { return model.Warning(*f).String() }

func (f *warningFlag) Set(s string) (err error) {
	name, before, timed := strings.Cut(s, "@")
	if number, err := strconv.Atoi(name); err == nil && unix.SignalName(syscall.Signal(number)) != "" {
		name = unix.SignalName(syscall.Signal(number))
	}
	*f = warningFlag{Signal: strings.TrimPrefix(strings.ToUpper(name), "SIG")}
	if timed {
		if f.Before, err = units.ParseDuration(before); err != nil {
			return err
		}
		if f.Before <= 0 {
			return errors.New("the time after @ must be more than 0")
		}
	}
	return model.Warning(*f).Check()
}

// A graceFlag refuses zero, which in a request stands for the default.
type graceFlag durationFlag

func (f *graceFlag) Type() string   { return (*durationFlag)(f).Type() }
func (f *graceFlag) String() string { return (*durationFlag)(f).String() }

func (f *graceFlag) Set(s string) error {
	err := (*durationFlag)(f).Set(s)
	if err == nil && *f <= 0 {
		return errors.New("it must be more than 0, such as 1s")
	}
	return err
}
