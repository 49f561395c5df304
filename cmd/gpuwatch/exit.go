package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// The exit codes, which scripts rely on.
const (
	exitUnmet       = 1 // the condition was not met, or the request was refused
	exitUsage       = 2 // bad usage, config or input file
	exitUnavailable = 3 // no driver, watcher or store
	exitInterrupted = 130
)

// An exitError gives an error its exit code. With a nil err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func exitWith(code int, err error) error { return &exitError{code, err} }

func (e *exitError) Unwrap() error { return e.err }

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

// exitCode takes an error without a code, such as cobra's, for bad usage.
func exitCode(err error) int {
	var exit *exitError
	var answer *model.Error
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return exit.code
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case !errors.As(err, &answer) || answer.Kind == model.Invalid:
		return exitUsage
	case answer.Kind == model.Refused:
		return exitUnmet
	}
	return exitUnavailable
}

// outcome returns the exit code, and what to print for it.
func outcome(err error) (code int, message string) {
	var exit *exitError
	code = exitCode(err)
	if err == nil || errors.Is(err, context.Canceled) || errors.As(err, &exit) && exit.err == nil {
		return code, ""
	}
	lines := strings.Split(strings.TrimRight(err.Error(), "\n"), "\n")
	for i, line := range lines {
		lines[i] = text.Line(strings.ReplaceAll(line, "\t", "  "))
	}
	if errors.As(err, new(configError)) {
		return code, strings.Join(lines, "\n") // each begins with its place, for editors to jump to
	}
	return code, "gpuwatch: " + strings.Join(lines, "\n")
}

// A configError lists the mistakes in a config file.
type configError struct{ error }
