package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/compat/record"
	"github.com/gpuwatch/gpuwatch/internal/text/units"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

func newRecordCommand(*app) *cobra.Command {
	o := record.Options{Every: time.Minute}
	var show bool
	cmd := &cobra.Command{
		Use:   "record --output FILE",
		Short: "Log the GPUs to a file, without a watcher",
		Long: `Append one line of JSON per sample to a file, which replay and report can read.

The flags of gpu_info.py work too: --log, --logging_file, --logging_every,
--max_records and --min_records. If you use one of them, that script's defaults
apply: the format is gpustat, the file is /tmp/gpuinfo_log.jsonl, and it is cut
to 500 lines when it has more than 1000.`,
		Example: `  gpuwatch record --output gpus.jsonl --every 10s --duration 8h
  gpuwatch record --format gpustat --output gpus.jsonl --max-records 1000 --min-records 500`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			fillRecordDefaults(cmd, &o)
			if show {
				o.Print = cmd.OutOrStdout()
			}
			o.Warn = func(message string) { fmt.Fprintln(cmd.ErrOrStderr(), "gpuwatch:", message) }
			src := nvml.New()
			defer src.Close()
			err := record.Run(cmd.Context(), src, o)
			if errors.Is(err, record.ErrNoSample) {
				return exitWith(exitUnavailable, err)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Output, "output", "o", "", "append to this `FILE`")
	flags.StringVar((*string)(&o.Format), "format", string(record.Native), "the `FORMAT` of a line: native, gpustat or gpu-status")
	flags.Var((*durationFlag)(&o.Every), "every", "the time between samples")
	flags.Var((*durationFlag)(&o.Duration), "duration", "stop after this long (default: never)")
	flags.IntVar(&o.MaxRecords, "max-records", 0, "cut the file when it has more than `N` lines")
	flags.IntVar(&o.MinRecords, "min-records", 0, "keep the last `M` lines when cutting (default: half of N)")
	flags.BoolVar(&show, "print", false, "also print each line")

	flags.Bool("log", false, "")
	flags.StringVar(&o.Output, "logging_file", "", "")
	flags.Var((*secondsFlag)(&o.Every), "logging_every", "")
	flags.IntVar(&o.MaxRecords, "max_records", 0, "")
	flags.IntVar(&o.MinRecords, "min_records", 0, "")
	for _, name := range gpuInfoFlags {
		flags.Lookup(name).Hidden = true
	}
	return cmd
}

// gpuInfoFlags are those of gpu_info.py.
var gpuInfoFlags = []string{"log", "logging_file", "logging_every", "max_records", "min_records"}

// fillRecordDefaults supplies the defaults that depend on other flags.
func fillRecordDefaults(cmd *cobra.Command, o *record.Options) {
	given := func(names ...string) bool { return slices.ContainsFunc(names, cmd.Flags().Changed) }
	keep := (o.MaxRecords + 1) / 2
	if given(gpuInfoFlags...) {
		o.Output = cmp.Or(o.Output, "/tmp/gpuinfo_log.jsonl")
		if !given("format") {
			o.Format = record.Gpustat
		}
		if !given("max-records", "max_records") {
			o.MaxRecords = 1000
		}
		if o.MaxRecords > 500 {
			keep = 500
		}
	}
	if !given("min-records", "min_records") {
		o.MinRecords = keep
	}
}

// A secondsFlag takes a bare number of seconds.
type secondsFlag time.Duration

func (*secondsFlag) Type() string     { return "SECONDS" }
func (f *secondsFlag) String() string { return fmt.Sprint(time.Duration(*f).Seconds()) }

func (f *secondsFlag) Set(s string) error {
	d, err := units.ParseDuration(s + "s")
	if err != nil {
		return errors.New("write a number of seconds, such as 60")
	}
	*f = secondsFlag(d)
	return nil
}
