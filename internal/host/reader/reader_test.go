package reader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

const self = "/proc/self/exe"

func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "as-child":
		fmt.Fprintln(os.Stderr, Serve(os.Stdin, os.Stdout, nvml.New()))
	case "as-parent":
		fmt.Println(New(self, "as-child").Sample(context.Background()))
	default:
		os.Exit(m.Run())
	}
}

func setUp(t testing.TB, gpus int) (*driver.Driver, *Source) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	d, src := driver.New(t, gpus), New(self, "as-child")
	d.Use(t)
	t.Cleanup(func() { _ = src.Close() })
	return d, src
}

func sample(t testing.TB, src *Source) *sampler.Snapshot {
	t.Helper()
	s, err := src.Sample(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func awaitExit(t *testing.T, pid int) {
	t.Helper()
	testkit.Eventually(t, "the child is gone", func() bool {
		_, err := proc.Find(pid)
		return errors.Is(err, proc.ErrGone)
	})
}

func killChild(t *testing.T, src *Source) {
	t.Helper()
	if err := src.child.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	awaitExit(t, src.child.pid())
}

func TestOneChildServesUntilClose(t *testing.T) {
	d, src := setUp(t, 2)
	sample(t, src)
	d.SetLoad(1, 95, 60000)
	if s := sample(t, src); s.GPUs[1].Util != sampler.Known(95) || !strings.Contains(s.Time.String(), "m=") {
		t.Errorf("want the new load at a monotonic time; got %+v", s)
	}
	pid := d.Inits()[0]
	if group, _ := syscall.Getpgid(pid); group != pid {
		t.Error("the child is in the terminal's process group, where Ctrl-C reaches it")
	}
	if err := src.Close(); err != nil || len(d.Inits()) != 1 || len(d.Shutdowns()) != 1 {
		t.Errorf("got %v after inits %v and shutdowns %v", err, d.Inits(), d.Shutdowns())
	}
	awaitExit(t, pid)
	sample(t, src)
}

func TestHungChildIsKilledAndReplaced(t *testing.T) {
	d, src := setUp(t, 1)
	sample(t, src)
	d.Hang(true)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := src.Sample(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	awaitExit(t, d.Inits()[0])
	d.Hang(false)
	sample(t, src)
}

func TestUnkillableChildGetsNoCompany(t *testing.T) {
	d, src := setUp(t, 1)
	// No test can make a process that KILL does not end.
	stuck := &child{cmd: &exec.Cmd{Process: &os.Process{Pid: 77}}, exited: make(chan struct{})}
	src.dying = stuck
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := src.ask(ctx, fullRequest); err == nil || !strings.Contains(err.Error(), "PID 77") || len(d.Inits()) > 0 {
		t.Errorf("got %v after inits %v", err, d.Inits())
	}
	close(stuck.exited)
	sample(t, src)
}

func TestChildThatWillNotStopIsKilled(t *testing.T) {
	d, src := setUp(t, 1)
	sample(t, src)
	d.Hang(true)
	src.child.stop(10 * time.Millisecond)
	awaitExit(t, d.Inits()[0])
}

func TestHungChildDiesWithItsParent(t *testing.T) {
	d, _ := setUp(t, 1)
	d.Hang(true)
	parent := exec.CommandContext(t.Context(), self, "as-parent")
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the child hangs", func() bool { return len(d.Hangs()) > 0 })
	_, _ = parent.Process.Kill(), parent.Wait()
	awaitExit(t, d.Hangs()[0])
}

func TestExpectedGPUsOutliveTheChild(t *testing.T) {
	d, src := setUp(t, 3)
	name := sample(t, src).GPUs[1].Name
	d.SetLoad(2, 50, 0)
	for _, step := range []struct {
		do   func(int)
		want string
	}{{d.Lose, "GPU is lost"}, {d.Unlist, "the driver no longer lists it"}, {d.Recover, ""}} {
		step.do(1)
		killChild(t, src)
		gpus := sample(t, src).GPUs
		if len(gpus) != 3 || (gpus[1].Error == "") != (step.want == "") || !strings.Contains(string(gpus[1].Error), step.want) || gpus[2].Util != sampler.Known(50) {
			t.Fatalf("want %q; got %+v", step.want, gpus)
		}
		for i, g := range gpus {
			if g.Index != i || g.UUID != driver.UUID(i) || g.Name != name || len(g.Distances) != 3 {
				t.Errorf("with %q, GPU %d is %+v", step.want, i, g)
			}
		}
	}
}

func TestReplacedCardStartsTheRosterOver(t *testing.T) {
	var r knownGPUs
	r.update([]sampler.GPU{{UUID: "a"}, {Index: 1, UUID: "b"}})
	got := r.update([]sampler.GPU{{UUID: "a"}, {Index: 1, UUID: "c"}})
	if len(got) != 2 || got[0].UUID != "a" || got[1].UUID != "c" || got[1].Unfit() != "" {
		t.Errorf("got %+v", got)
	}
}

func TestFailuresSayWhy(t *testing.T) {
	d, src := setUp(t, 1)
	d.FailInit(driver.VersionMismatch)
	for want, src := range map[string]*Source{
		"version mismatch":                     src,
		"exit status 127: symbol lookup error": New("sh", "-c", "echo symbol lookup error >&2; exit 127"),
		"makes no sense":                       New("sh", "-c", "echo WARNING: a stub; read line"),
		"starting the GPU reader":              New("/no/such/program"),
	} {
		if _, err := src.Sample(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkSample(b *testing.B) {
	d, src := setUp(b, 8)
	for gpu := range 8 {
		d.AddProcess(gpu, driver.Process{PID: os.Getpid(), Memory: 60000, Util: 95})
	}
	sample(b, src)
	for b.Loop() {
		sample(b, src)
	}
}
