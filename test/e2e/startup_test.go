package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// Every command pays for what any package does at the start. Patterns and
// tables are to be made when they are first used.
func TestPackagesDoLittleAtTheStart(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 0)
	h.Env = append(h.Env, "GODEBUG=inittrace=1")
	trace := h.Try("--version").Stderr
	if trace == "" {
		t.Fatal("the runtime gave no trace")
	}
	for line := range strings.Lines(trace) {
		var name string
		var at, took float64
		var bytes int
		if _, err := fmt.Sscanf(line, "init %s @%f ms, %f ms clock, %d bytes", &name, &at, &took, &bytes); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		maxBytes := 48 << 10
		if name == "main" || strings.HasPrefix(name, "github.com/gpuwatch/") {
			maxBytes = 8 << 10
		}
		if bytes > maxBytes {
			t.Errorf("%s allocates %d bytes before main, and the limit is %d", name, bytes, maxBytes)
		}
	}
}
