// Package e2e tests the built binary as its users run it, on the stand-in driver
// and against real servers.
package e2e

import (
	"os"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }
