// Package lab runs the built gpuwatch as its users do, on hosts made of a
// temporary folder and the stand-in driver.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// binary is set by Main.
var binary string

// Binary returns the path of the program under test, which any user may run.
func Binary() string { return binary }

// Main builds gpuwatch, with the race detector if the tests have it, and runs
// them. GPUWATCH_TEST_BINARY names a binary to use instead.
func Main(m *testing.M) int {
	if binary = os.Getenv("GPUWATCH_TEST_BINARY"); binary != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "gpuwatch-bin-")
	if err == nil {
		defer os.RemoveAll(dir)
		binary = filepath.Join(dir, "gpuwatch")
		err = build(".", dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "building gpuwatch:", err)
		return 1
	}
	return m.Run()
}

// BuildCommit returns the path of gpuwatch as it was at a commit. It skips the test in
// a copy of the source that lacks that history.
func BuildCommit(t *testing.T, commit string) string {
	t.Helper()
	source, dir := t.TempDir(), t.TempDir()
	if exec.Command("git", "cat-file", "-e", commit).Run() != nil {
		t.Skipf("this copy of the source does not have commit %s", commit)
	}
	const extract = `git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -x -C "$2"`
	if out, err := exec.Command("sh", "-c", extract, "sh", commit, source).CombinedOutput(); err != nil {
		t.Fatalf("extracting %s: %v\n%s", commit, err, out)
	}
	// What the tests have not compiled already is quickest without optimizing.
	var flags []string
	for _, packages := range []string{"github.com/gpuwatch", "github.com/prometheus", "google.golang.org"} {
		flags = append(flags, "-gcflags="+packages+"/...=-N -l -dwarf=false")
	}
	if err := build(source, dir, flags...); err != nil {
		t.Fatalf("building %s: %v", commit, err)
	}
	return filepath.Join(dir, "gpuwatch")
}

// build has the flags of the tests, so as to use the packages that they have compiled.
func build(source, dir string, flags ...string) error {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	args := append([]string{"build", fmt.Sprintf("-race=%t", race), "-ldflags=-w", "-o", dir}, flags...)
	cmd := exec.Command("go", append(args, "github.com/gpuwatch/gpuwatch/cmd/gpuwatch")...)
	cmd.Dir = source
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return os.Chmod(dir, 0o755)
}
