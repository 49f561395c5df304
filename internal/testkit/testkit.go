// Package testkit holds what the tests of several packages share. Its
// subpackages start the real servers and the stand-in driver.
package testkit

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

// Timeout is how long a test waits for something that should happen at once.
// It is no speed limit: it only turns a hang into a failure.
const Timeout = 60 * time.Second

// Program returns the path of the first of these programs that is installed.
// Without one it skips the test, or fails it under `make test`, which sets
// GPUWATCH_TEST_STRICT and has installed them all.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("GPUWATCH_TEST_STRICT") != "" {
		t.Fatalf("%s is not installed", names[0])
	}
	t.Skipf("%s is not installed; `make test` installs it", names[0])
	return ""
}

// Eventually waits until done returns true, and fails the test if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := 2 * time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}
