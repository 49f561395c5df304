package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

func TestMakeBuildGivesTheCommit(t *testing.T) {
	t.Parallel()
	commit, err := exec.Command("git", "rev-parse", "HEAD").Output()
	if err != nil {
		t.Skipf("this is no git checkout: %v", err)
	}
	binary := filepath.Join(t.TempDir(), "gpuwatch")
	build := exec.Command(testkit.Program(t, "make"), "-C", "../..", "build", "BINARY="+binary)
	// Built like the tests, its packages are in the cache.
	flags, err := exec.Command("go", "env", "GOFLAGS").Output()
	if err != nil {
		t.Fatal(err)
	}
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build.Env = append(os.Environ(), fmt.Sprintf("GOFLAGS=%s -buildvcs=false -race=%t", strings.TrimSpace(string(flags)), race))
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if out, err := exec.Command(binary, "--version").Output(); err != nil || !strings.Contains(string(out), "commit "+string(commit[:12])) {
		t.Errorf("--version gives %q, %v; the commit is %s", out, err, commit)
	}
}
