package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// This file holds what the tests of leases, reaping and rules share.

// offerIdle is a config's rule that does not wait a minute after an outsider.
const offerIdle = "{name: offer, when: idle, do: launch}"

// awaitPrinted waits until the host's watchers have printed these words. Unlike
// AwaitEvent it starts no process for each look.
func awaitPrinted(h *lab.Host, format string, args ...any) {
	h.T.Helper()
	awaitPrintedTimes(h, 1, fmt.Sprintf(format, args...))
}

func awaitPrintedTimes(h *lab.Host, n int, words string) {
	h.T.Helper()
	testkit.Eventually(h.T, fmt.Sprintf("the watcher has printed %q %d times", words, n), func() bool {
		return strings.Count(h.Log(), words) >= n
	})
}

// wantWords fails the test unless all of these are in text.
func wantWords(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, w := range words {
		if !strings.Contains(text, w) {
			t.Errorf("%q is missing from:\n%s", w, text)
		}
	}
}

// A sleeper is a process that does nothing, and dies of any signal.
type sleeper struct {
	*lab.Process
	host *lab.Host
	name string
}

func startSleeper(h *lab.Host, name string) sleeper {
	h.T.Helper()
	cmd := h.Program("sleep", "3600")
	cmd.Args[0] = name
	return sleeper{h.Start(cmd), h, name}
}

func (s sleeper) pid() string { return strconv.Itoa(s.PID) }

// on gives it 4 GiB of a GPU, which it leaves idle.
func (s sleeper) on(gpu int) sleeper {
	s.host.Driver.AddProcess(gpu, driver.Process{PID: s.PID, Memory: 4096})
	return s
}

// wantUntouched ends it with a signal that gpuwatch never sends. One that was
// sent before would be the cause of death.
func (s sleeper) wantUntouched() {
	s.host.T.Helper()
	s.Signal(syscall.SIGVTALRM)
	s.wantDeathBy(syscall.SIGVTALRM)
}

func (s sleeper) wantDeathBy(sig syscall.Signal) {
	s.host.T.Helper()
	if code := s.Wait().Code; code != 128+int(sig) {
		s.host.T.Errorf("%s (PID %d) ended with status %d, and should have died of %q", s.name, s.PID, code, sig)
	}
}

// lockFiles returns those of the GPUs that have ever been leased.
func lockFiles(h *lab.Host) []string {
	paths, _ := filepath.Glob(h.Path("locks/*.lock"))
	return paths
}

// tryFlock takes a lock as any other program would. It returns nil if it is held.
func tryFlock(path string) *os.File {
	file, err := os.Open(path)
	if err == nil && syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
		return file
	}
	_ = file.Close()
	return nil
}

// lockedGPUs counts the locks that the kernel would refuse.
func lockedGPUs(h *lab.Host) (n int) {
	for _, path := range lockFiles(h) {
		if file := tryFlock(path); file != nil {
			unflock(file)
		} else {
			n++
		}
	}
	return n
}

// unflock does not leave it to Close, for a fork by another test may have a copy.
func unflock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	_ = file.Close()
}

// wantLeased compares the GPUs of each lease, oldest first, with a text like "[0 1] [3]".
func wantLeased(h *lab.Host, want string) {
	h.T.Helper()
	var got []string
	for _, l := range h.Leases() {
		got = append(got, fmt.Sprint(l.GPUs))
	}
	if strings.Join(got, " ") != want {
		h.T.Fatalf("the leases are of GPUs %v, want %q", got, want)
	}
}

// wantOutput runs a command that must succeed and print just this.
func wantOutput(h *lab.Host, want string, args ...string) {
	h.T.Helper()
	if got := h.Run(args...); got != want {
		h.T.Fatalf("gpuwatch %q printed %q, want %q", args, got, want)
	}
}

// awaitInLine waits until this many commands and jobs are queued.
func awaitInLine(h *lab.Host, n int) {
	h.T.Helper()
	testkit.Eventually(h.T, fmt.Sprintf("%d are in line", n), func() bool {
		return strings.Count(h.Run("queue", "--json"), `"queued"`) == n
	})
}
