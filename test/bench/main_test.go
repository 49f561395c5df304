// Package bench measures the built binary on the stand-in driver, beside a bare
// shell and whichever peers are installed. `make bench` runs it all.
package bench

import (
	"flag"
	"os"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		os.Exit(m.Run())
	}
	os.Exit(lab.Main(m))
}
