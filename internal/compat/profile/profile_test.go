package profile

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

type savedProfile struct {
	Tag    string
	System struct {
		GPU *struct {
			Name  string
			Total float64   `json:"memory_total"`
			Used  []float64 `json:"memory_used"`
		} `json:"gpu_0"`
		CPU []*float64 `json:"cpu_utilization"`
		RAM []*float64 `json:"ram_utilization"`
	}
}

func setUp(t *testing.T) (*driver.Driver, sampler.Source, Options) {
	d, src := driver.New(t, 1), nvml.New()
	d.Use(t)
	t.Cleanup(func() { _ = src.Close() })
	return d, src, Options{Tag: "run", Dir: filepath.Join(t.TempDir(), "new"), Every: time.Millisecond}
}

func run(t *testing.T, cmd *exec.Cmd, src sampler.Source, o Options) (saved savedProfile) {
	t.Helper()
	if _, err := Run(cmd, src, o); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile(filepath.Join(o.Dir, "run_temp.json"))
	if err := json.Unmarshal(data, &saved); err != nil {
		t.Fatal(err)
	}
	if s := saved.System; saved.Tag != "run" || len(s.CPU) == 0 || len(s.RAM) != len(s.CPU) || slices.Contains(s.CPU, nil) {
		t.Fatalf("saved %s", data)
	}
	return saved
}

// A hookedSource calls a function whenever it sees a process on the first GPU.
type hookedSource struct {
	sampler.Source
	hook func()
}

func (w hookedSource) Sample(ctx context.Context) (*sampler.Snapshot, error) {
	s, err := w.Source.Sample(ctx)
	if err == nil && len(s.GPUs[0].Processes) > 0 && s.GPUs[0].MemoryUsed != sampler.Known(0) {
		w.hook()
	}
	return s, err
}

func TestRecordsBesideTheCommand(t *testing.T) {
	d, src, o := setUp(t)
	cmd := exec.Command("sh", "-c", d.Occupy(2048, 90)+"; read line; exit 7")
	stdin, _ := cmd.StdinPipe()
	s := run(t, cmd, hookedSource{src, func() { _ = stdin.Close() }}, o).System
	if s.GPU.Name == "" || s.GPU.Total != 81559 || slices.Max(s.GPU.Used) != 2048 || len(s.GPU.Used) != len(s.CPU) || cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("got %+v and %v", s.GPU, cmd.ProcessState)
	}
}

func TestSignalIsPassedOnAndTheProfileSaved(t *testing.T) {
	d, src, o := setUp(t)
	cmd := exec.Command("sh", "-c", d.Occupy(2048, 90)+"; read line")
	_, _ = cmd.StdinPipe()
	sent := false
	run(t, cmd, hookedSource{src, func() {
		if !sent {
			sent = syscall.Kill(os.Getpid(), syscall.SIGTERM) == nil
		}
	}}, o)
	if got := cmd.ProcessState.String(); got != "signal: terminated" {
		t.Errorf("the command ended with %s", got)
	}
}

func TestWithoutADriver(t *testing.T) {
	d, src, o := setUp(t)
	d.FailInit(driver.NotLoaded)
	var warnings []string
	o.Warn = func(message string) { warnings = append(warnings, message) }
	if saved := run(t, exec.Command("true"), src, o); saved.System.GPU != nil || len(warnings) != 1 {
		t.Errorf("got %+v and %q", saved.System.GPU, warnings)
	}
}

func TestRefusesBeforeTheCommandRuns(t *testing.T) {
	_, src, good := setUp(t)
	for want, o := range map[string]Options{
		"without a slash": {Tag: "../up", Dir: good.Dir, Every: 1},
		"--every":         {Tag: "run", Dir: good.Dir},
		"--output-dir":    {Tag: "run", Dir: os.DevNull, Every: 1},
	} {
		cmd := exec.Command("true")
		if _, err := Run(cmd, src, o); err == nil || !strings.Contains(err.Error(), want) || cmd.Process != nil {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Run(exec.Command("/no/such/program"), src, good); !errors.Is(err, ErrStart) {
		t.Errorf("got %v", err)
	}
}

func TestSeriesStayInStepAcrossGaps(t *testing.T) {
	gpus := func(used float64) []sampler.GPU {
		return []sampler.GPU{{Name: "H100", MemoryTotal: sampler.Known(81559), MemoryUsed: sampler.Known(used)}}
	}
	p := &Profile{tag: "run"}
	for _, next := range []point{{cpu: sampler.Known(10)}, {gpus: gpus(1024)}, {}, {gpus: gpus(3072), cpu: sampler.Known(30)}} {
		p.add(next)
	}
	const file = `{"tag":"run","system":{"gpu_0":{"name":"H100","memory_total":81559,"memory_used":[null,1024,null,3072]},` +
		`"cpu_utilization":[10,null,null,30],"ram_utilization":[null,null,null,null]}}`
	if got, err := json.Marshal(p); string(got) != file {
		t.Errorf("got %s, %v", got, err)
	}
	const summary = `run (4 samples)  PEAK     MEAN
GPU 0 H100       3 GiB    2 GiB
CPU              30.0%    20.0%
RAM              unknown  unknown
`
	if got := p.Summary(); got != summary {
		t.Errorf("got\n%s", got)
	}
}
