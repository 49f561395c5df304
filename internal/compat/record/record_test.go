package record

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
	"github.com/gpuwatch/gpuwatch/store/history"
)

func setUp(t *testing.T, gpus int) (*driver.Driver, sampler.Source) {
	d, src := driver.New(t, gpus), nvml.New()
	d.Use(t)
	t.Cleanup(func() { _ = src.Close() })
	return d, src
}

type writerFunc func(line []byte)

func (f writerFunc) Write(line []byte) (int, error) {
	f(line)
	return len(line), nil
}

// recordLines runs until it has printed n lines, and returns them.
func recordLines(t *testing.T, src sampler.Source, o Options, n int) (lines []string) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	o.Every = time.Millisecond
	o.Print = writerFunc(func(line []byte) {
		if lines = append(lines, string(line)); len(lines) == n {
			stop()
		}
	})
	if err := Run(ctx, src, o); err != nil {
		t.Fatal(err)
	}
	return lines
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestNativeLinesAreHistorySamples(t *testing.T) {
	d, src := setUp(t, 2)
	d.SetLoad(1, 95, 60000)
	path := filepath.Join(t.TempDir(), "new", "gpus.jsonl")
	lines := recordLines(t, src, Options{Output: path, Format: Native}, 3)
	if got := read(t, path); got != strings.Join(lines, "") {
		t.Errorf("the file has %s", got)
	}
	r, err := history.Unmarshal([]byte(lines[2]))
	if err != nil || r.Sample.Spacing != max(time.Millisecond, r.Sample.Took) || r.Sample.GPUs[1].Util != sampler.Known(95) {
		t.Errorf("%v from %s", err, lines[2])
	}
}

func TestDurationEndsIt(t *testing.T) {
	_, src := setUp(t, 1)
	var out strings.Builder
	err := Run(t.Context(), src, Options{Print: &out, Format: Native, Every: time.Hour, Duration: time.Nanosecond})
	if err != nil || strings.Count(out.String(), "\n") != 1 {
		t.Errorf("got %v and %q", err, out.String())
	}
}

func TestFileIsCutCountingWhatWasThere(t *testing.T) {
	_, src := setUp(t, 1)
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	before := "1\n" + strings.Repeat("2", 100_000) + "\n3\ntorn"
	if err := errors.Join(os.WriteFile(file, []byte(before), 0o600), os.Chmod(file, 0o640), os.Symlink(file, link)); err != nil {
		t.Fatal(err)
	}
	o := Options{Output: link, Format: GPUStatus, MaxRecords: 5, MinRecords: 3}
	fifth := recordLines(t, src, o, 1)[0]
	if read(t, file) != before+"\n"+fifth {
		t.Error("five lines are within the limit, and the torn one must spoil no other")
	}
	more := recordLines(t, src, o, 3)
	if diff := cmp.Diff("torn\n"+fifth+strings.Join(more, ""), read(t, file)); diff != "" {
		t.Error(diff)
	}
	info, _ := os.Stat(file)
	if entries, _ := os.ReadDir(dir); info.Mode() != 0o640 || len(entries) != 2 {
		t.Errorf("left mode %v and files %v", info.Mode(), entries)
	}
}

func TestOnlyTheFirstFailureEndsIt(t *testing.T) {
	d, src := setUp(t, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var warnings []string
	o := Options{Format: Native, Every: time.Millisecond}
	o.Print = writerFunc(func([]byte) { d.Fail(0, driver.Temp, driver.VersionMismatch) })
	o.Warn = func(message string) {
		d.Fail(0, driver.Temp, driver.OK)
		if warnings = append(warnings, message); len(warnings) == 2 {
			stop()
		}
	}
	if err := Run(ctx, src, o); err != nil || !strings.Contains(warnings[0], "version mismatch") || warnings[1] != "recording again" {
		t.Errorf("got %v and %q", err, warnings)
	}
	d.Fail(0, driver.Temp, driver.VersionMismatch)
	if err := Run(t.Context(), src, o); !errors.Is(err, ErrNoSample) {
		t.Errorf("got %v", err)
	}
}

func TestBadOptions(t *testing.T) {
	_, src := setUp(t, 1)
	dir := t.TempDir()
	for want, spoil := range map[string]func(*Options){
		"--output":            func(o *Options) { o.Output = "" },
		"--every":             func(o *Options) { o.Every = 0 },
		"choose native":       func(o *Options) { o.Format = "csv" },
		"negative":            func(o *Options) { o.MaxRecords = -1 },
		"needs --max-records": func(o *Options) { o.MinRecords = 5 },
		"is above":            func(o *Options) { o.MaxRecords, o.MinRecords = 4, 5 },
		"is a folder":         func(o *Options) { o.Output = dir },
		"cannot be cut":       func(o *Options) { o.Output, o.MaxRecords = os.DevNull, 5 },
	} {
		o := Options{Output: filepath.Join(dir, "log"), Format: Native, Every: time.Second, Duration: 1}
		spoil(&o)
		if err := Run(t.Context(), src, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
