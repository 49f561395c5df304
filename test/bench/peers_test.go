package bench

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/text"
)

// peer returns the path of another project's program, or ends the benchmark.
func peer(t testing.TB, program string) string {
	path, err := exec.LookPath(program)
	if err != nil {
		fmt.Printf("%s: not measured, because %s is not installed\n", t.Name(), program) // a skip shows only with -v
		t.SkipNow()
	}
	return path
}

func mustRun(h *lab.Host, program string, args ...string) {
	if out, err := h.Program(program, args...).CombinedOutput(); err != nil {
		h.T.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
}

// An enqueue adds n copies of a job to a queue.
type enqueue func(n int, job []string)

// queues are the ways to run jobs so many at a time. Each keeps its state and
// its socket in the host's folder.
var queues = []struct {
	name  string
	start func(h *lab.Host, slots int) enqueue
}{
	{"shell", startShell},
	{"gpuwatch", startGpuwatch},
	{"task-spooler", startTaskSpooler},
	{"pueue", startPueue},
}

// eachQueue runs a benchmark for each, on a host of its own.
func eachQueue(b *testing.B, slots int, measure func(*testing.B, *lab.Host, enqueue)) {
	for _, q := range queues {
		b.Run(q.name, func(b *testing.B) {
			h := stampingHost(b, slots)
			measure(b, h, q.start(h, slots))
		})
	}
}

// startShell is the baseline: for each slot, a script with its share of the jobs.
func startShell(h *lab.Host, slots int) enqueue {
	return func(n int, job []string) {
		for range slots {
			h.Start(h.Program("sh", "-c", strings.Repeat(text.Shell(job)+"\n", n/slots)))
		}
	}
}

func startGpuwatch(h *lab.Host, _ int) enqueue {
	h.Watch()
	return func(n int, job []string) {
		h.Submit(append([]string{"--array", fmt.Sprintf("1-%d", n), "--"}, job...)...)
	}
}

func startTaskSpooler(h *lab.Host, slots int) enqueue {
	tsp := peer(h.T, "tsp")
	h.Env = append(h.Env, "TS_SOCKET="+h.Path("tsp.socket"))
	mustRun(h, tsp, "-S", strconv.Itoa(slots))
	h.T.Cleanup(func() { mustRun(h, tsp, "-K") })
	return func(n int, job []string) {
		for range n {
			mustRun(h, tsp, job...)
		}
	}
}

func startPueue(h *lab.Host, slots int) enqueue {
	pueue, pueued := peer(h.T, "pueue"), peer(h.T, "pueued")
	h.Env = append(h.Env, "XDG_RUNTIME_DIR="+h.Dir)
	daemon := h.Start(h.Program(pueued))
	h.T.Cleanup(daemon.Kill)
	testkit.Eventually(h.T, "pueued answers", func() bool {
		if daemon.Exited() {
			h.T.Fatalf("pueued has exited: %+v", daemon.Output())
		}
		return h.Program(pueue, "parallel", strconv.Itoa(slots)).Run() == nil
	})
	return func(n int, job []string) {
		for range n {
			mustRun(h, pueue, "add", "--", text.Shell(job))
		}
	}
}
