package bench

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// newHost returns a host on which a figure does not depend on the benchmarks before it.
func newHost(b *testing.B, gpus int) *lab.Host {
	dropFromPageCache(b, lab.Binary())
	return lab.New(b, gpus)
}

// dropFromPageCache has a program read from disk, as an installed one is. The linker leaves
// its output cached in pieces of up to 2 MiB, which the kernel maps whole.
func dropFromPageCache(t testing.TB, path string) {
	file, err := os.Open(path)
	if err == nil {
		err = errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}
