package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/cli/report"
	"github.com/gpuwatch/gpuwatch/internal/ui/progress"
)

type reportFlags struct {
	logFlags
	by               report.Grouping
	json, csv, fleet bool
	html             string
}

func newReportCommand(a *app) *cobra.Command {
	f := reportFlags{by: report.ByUser}
	cmd := &cobra.Command{
		Use:   "report [FILE…]",
		Short: "Add up held, used and idle GPU-hours, and energy",
		Long: `Add up the watcher's history, or the given logs of gpuwatch, gpustat,
gpu-status or nvidia-smi.

A GPU is "held" while it has a lease or a compute process. It is "idle" while it
is held and its utilization is under 5%. "Used" hours count utilization: one hour
at 50% is half a used hour. Users who share a GPU split its hours by the memory
that they use. Time without samples counts as unknown, not as idle.`,
		Example: `  gpuwatch report --since 7d
  gpuwatch report --by day --csv > usage.csv
  gpuwatch report --html usage.html gpu01.csv.gz gpu02.csv.gz`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			sums, err := f.sums(a, cmd, paths)
			if err != nil {
				return err
			}
			defer printLines(cmd.ErrOrStderr(), sums.Caveats())
			return f.write(cmd, sums)
		},
	}
	f.register(cmd)
	flags := cmd.Flags()
	flags.Var(oneOf(&f.by, report.ByUser, report.ByGPU, report.ByDay), "by", "what to add the hours up by")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.BoolVar(&f.csv, "csv", false, "print CSV")
	flags.StringVar(&f.html, "html", "", "write a self-contained page with charts to `FILE`")
	flags.BoolVar(&f.fleet, "fleet", false, "include every host of the fleet")
	exclusiveFlags(cmd, "json", "csv")
	return cmd
}

func (f *reportFlags) sums(a *app, cmd *cobra.Command, paths []string) (*report.Sums, error) {
	bar := progress.New(cmd.ErrOrStderr())
	defer bar.Close()
	q := report.Query{Since: f.start()}
	switch {
	case f.fleet && len(paths) > 0:
		return nil, errors.New("--fleet cannot be used with log files; leave out --fleet or the files")
	case f.fleet:
		return report.SummarizeFleet(cmd.Context(), client(), q)
	case len(paths) == 0:
		dir, err := a.historyDir(cmd.Context())
		if err != nil {
			return nil, err
		}
		q.Progress = func(done, total int) { bar.Set(int64(done), int64(total), "history") }
		return report.Summarize(dir, q)
	}
	set, err := f.open(paths, bar)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	sums, err := report.Sum(set.Samples(), q)
	if err == nil {
		sums.Notes = set.Notes()
	}
	return sums, err
}

func (f *reportFlags) write(cmd *cobra.Command, sums *report.Sums) error {
	if f.html != "" {
		if err := savePage(f.html, sums); err != nil {
			return err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "wrote", f.html)
	}
	switch out := cmd.OutOrStdout(); {
	case f.json:
		return sums.WriteJSON(out, f.by)
	case f.csv:
		return sums.WriteCSV(out, f.by)
	case f.html == "":
		return sums.WriteTable(out, f.by)
	}
	return nil
}

// savePage replaces only a page: `--html *.csv` would name a log.
func savePage(path string, sums *report.Sums) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !isPageOrEmpty(path) {
		return fmt.Errorf("%s already exists and is not a web page; give --html another name", path)
	}
	var page bytes.Buffer
	if err := sums.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}

func isPageOrEmpty(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var first [1]byte
	n, _ := file.Read(first[:])
	return n == 0 || first[0] == '<'
}
