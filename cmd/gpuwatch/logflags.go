package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/compat/logs"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/internal/ui/progress"
)

// logFlags are those of the commands that read logs.
type logFlags struct {
	options logs.Options
	since   time.Duration
}

func (f *logFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var((*durationFlag)(&f.since), "since", "use only the last part of the history, such as 7d (default: all)")
	f.registerFormat(cmd)
}

// registerFormat adds only the flags that say how to read a log.
func (f *logFlags) registerFormat(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.options.Columns, "columns", nil, "the `COLUMNS` of a CSV log whose header is missing or not understood, as nvidia-smi names them")
	flags.IntVar(&f.options.GPUs, "log-gpus", 0, "the number `N` of GPUs in a CSV log whose rows do not name their GPU")
	flags.Var(oneOf(&f.options.Dates, logs.DayFirst, logs.MonthFirst), "dates", "how to read a date such as 01/02/2026")
	// Reading leaves nothing to clean up, so a signal may end it on the spot.
	cmd.PreRun = func(*cobra.Command, []string) { signal.Reset(os.Interrupt, syscall.SIGTERM) }
}

// start returns the time that --since stands for, or zero.
func (f *logFlags) start() time.Time {
	if f.since == 0 {
		return time.Time{}
	}
	return time.Now().Add(-f.since)
}

// open takes "-" for stdin.
func (f *logFlags) open(paths []string, bar *progress.Bar) (*logs.Set, error) {
	if i := slices.Index(paths, "-"); i >= 0 {
		paths[i] = os.Stdin.Name()
	}
	logs.RelaxGC()
	f.options.Progress = func(done, total int64, path string) { bar.Set(done, total, filepath.Base(path)) }
	return logs.Open(paths, f.options)
}

func printLines(w io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(w, line)
	}
}

// A choiceFlag takes one of a few words.
type choiceFlag[T ~string] struct {
	value   *T
	choices []string
}

func oneOf[T ~string](value *T, choices ...T) choiceFlag[T] {
	f := choiceFlag[T]{value: value}
	for _, choice := range choices {
		f.choices = append(f.choices, string(choice))
	}
	return f
}

func (f choiceFlag[T]) Type() string   { return strings.Join(f.choices, "|") }
func (f choiceFlag[T]) String() string { return string(*f.value) }

func (f choiceFlag[T]) Set(s string) error {
	if !slices.Contains(f.choices, s) {
		return fmt.Errorf("no such choice; %s", text.Suggest(s, f.choices))
	}
	*f.value = T(s)
	return nil
}
