// Package driver is a stand-in for NVIDIA's libnvidia-ml.so.1, which tests
// steer while programs use it. Programs find it through LD_LIBRARY_PATH, as
// they may the real one.
//
// Its cards start as idle H100s of 81559 MiB. A change shows in every
// process's next call.
package driver

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/dl"
)

const (
	libraryName = "libnvidia-ml.so.1"
	// journalVariable names the file of commands that steers the library.
	journalVariable = "STANDIN_DRIVER"
)

// Reserve is the MiB of each card that the driver keeps for itself.
const Reserve = 479

// A Driver is one host's GPUs. Its methods are safe for concurrent use, and
// panic if its folder cannot be written.
type Driver struct {
	dir string
}

// New returns a driver with this many GPUs, which lasts as long as the test.
func New(t testing.TB, gpus int) *Driver {
	t.Helper()
	d, err := Start(gpus)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// Start is New for programs that are no tests. Any user may use the driver.
func Start(gpus int) (*Driver, error) {
	dir, err := os.MkdirTemp("", "gpuwatch-driver-")
	if err != nil {
		return nil, err
	}
	d := &Driver{dir}
	err = errors.Join(
		os.Chmod(dir, 0o755),
		publish(d.journal(), fmt.Appendf(nil, "gpus %d\n", gpus), 0o666),
		publish(d.notes(), nil, 0o666),
		install(d.library()),
	)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// Close removes the driver's files.
func (d *Driver) Close() error { return os.RemoveAll(d.dir) }

func (d *Driver) library() string { return filepath.Join(d.dir, libraryName) }
func (d *Driver) journal() string { return filepath.Join(d.dir, "journal") }
func (d *Driver) notes() string   { return d.journal() + ".notes" }

// Env returns the variables to add to the environment of a program that is to
// use this driver.
func (d *Driver) Env() []string {
	return []string{"LD_LIBRARY_PATH=" + d.dir, journalVariable + "=" + d.journal()}
}

// Use makes this the driver of the test's own process and of its children.
// The test must close what it opens, and cannot be parallel. A process cannot
// unload the library, so Without must come after Use, and reaches only children.
func (d *Driver) Use(t testing.TB) {
	t.Helper()
	for _, entry := range d.Env() {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	// The loader read LD_LIBRARY_PATH at start, but prefers a library that is already loaded.
	if dl.New(libraryName, dl.RTLD_LAZY|dl.RTLD_NOLOAD).Open() == nil {
		return
	}
	if err := dl.New(d.library(), dl.RTLD_LAZY|dl.RTLD_GLOBAL).Open(); err != nil {
		t.Fatal(err)
	}
}

// UUID returns the UUID of a GPU.
func UUID(gpu int) string { return fmt.Sprintf("GPU-57a4d140-0000-4000-8000-%012d", gpu) }

// Inits returns the PID behind each nvmlInit that has succeeded, oldest first.
func (d *Driver) Inits() []int { return d.noted("init") }

// Shutdowns returns the PID behind each nvmlShutdown.
func (d *Driver) Shutdowns() []int { return d.noted("shutdown") }

// Hangs returns the PID behind each call that has hung.
func (d *Driver) Hangs() []int { return d.noted("hang") }

// Calls counts the calls into the library while f runs.
func (d *Driver) Calls(f func()) int {
	before := len(d.noted("call"))
	d.send("count 1")
	defer d.send("count 0")
	f()
	return len(d.noted("call")) - before
}

// FileLimits returns the soft limit on open files that each nvmlInit has seen.
func (d *Driver) FileLimits() []int { return d.noted("files") }

func (d *Driver) noted(what string) []int {
	data, err := os.ReadFile(d.notes())
	must(err)
	var numbers []int
	for line := range strings.Lines(string(data)) {
		if n, err := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(line, what))); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// send appends commands to the journal, in one write so that they take effect together.
func (d *Driver) send(format string, args ...any) {
	journal, err := os.OpenFile(d.journal(), os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	_, err = fmt.Fprintf(journal, format+"\n", args...)
	must(errors.Join(err, journal.Close()))
}

func must(err error) {
	if err != nil {
		panic(fmt.Errorf("stand-in driver: %w", err))
	}
}
