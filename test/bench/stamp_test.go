package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// stampingHost returns a host on which stamp logs can be used.
func stampingHost(b *testing.B, gpus int) *lab.Host {
	h := newHost(b, gpus)
	cc := exec.Command(testkit.Program(b, "cc"), "-O2", "-o", h.Path("stamp"), "testdata/stamp.c")
	if out, err := cc.CombinedOutput(); err != nil {
		b.Fatalf("compiling the job: %v\n%s", err, out)
	}
	return h
}

// monotonic reads the clock that jobs stamp with.
func monotonic() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // every kernel has this clock
	return time.Duration(t.Nano())
}

// A stamp is when a job says that it ran.
type stamp struct{ start, end time.Duration }

// A stampLog collects the stamps of some jobs. While it is shut, they wait
// before their first stamp, so that filling a queue is no part of a figure.
type stampLog struct {
	host *lab.Host
	file *os.File
}

func newStampLog(h *lab.Host) stampLog {
	file, err := os.CreateTemp(h.Dir, "stamps-")
	if err != nil {
		h.T.Fatal(err)
	}
	h.T.Cleanup(func() { file.Close() })
	return stampLog{h, file}
}

// job returns a command that runs for this long, and stamps the log.
func (l stampLog) job(length time.Duration) []string {
	return []string{l.host.Path("stamp"), l.file.Name(), strconv.FormatInt(length.Milliseconds(), 10)}
}

func (l stampLog) shut() { l.lock(unix.LOCK_EX) }

// open lets the jobs go once the host has settled.
func (l stampLog) open() {
	waitForQuiet()
	l.lock(unix.LOCK_UN)
}

func (l stampLog) lock(how int) {
	if err := unix.Flock(int(l.file.Fd()), how); err != nil {
		l.host.T.Fatal(err)
	}
}

// count returns how many jobs have ended.
func (l stampLog) count() int {
	data, _ := os.ReadFile(l.file.Name())
	return strings.Count(string(data), "\n")
}

// await returns the stamps of the first n jobs to end.
func (l stampLog) await(n int) []stamp {
	var lines string
	waitForQuiet() // looking at once would take a core from what is being timed
	testkit.Eventually(l.host.T, fmt.Sprintf("%d jobs have run", n), func() bool {
		data, _ := os.ReadFile(l.file.Name())
		lines = string(data)
		return strings.Count(lines, "\n") >= n
	})
	stamps, in := make([]stamp, n), strings.NewReader(lines)
	for i := range stamps {
		if _, err := fmt.Fscanln(in, &stamps[i].start, &stamps[i].end); err != nil {
			l.host.T.Fatal(err)
		}
	}
	return stamps
}

// waitForQuiet waits for the work of the setup to end.
func waitForQuiet() { time.Sleep(50 * time.Millisecond) }

// handOvers returns the gaps between jobs that ran one at a time.
func handOvers(b *testing.B, stamps []stamp) (gaps []time.Duration) {
	for i, next := range stamps[1:] {
		gap := next.start - stamps[i].end
		if gap < 0 {
			b.Fatalf("two jobs had one slot: %v and %v", stamps[i], next)
		}
		gaps = append(gaps, gap)
	}
	return gaps
}
