package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// A finding is a row of `doctor --json`.
type finding struct{ Name, Status, Detail, Fix string }

type findings struct {
	t    testing.TB
	rows []finding
}

// examine runs doctor, and holds it to what it promises of every run.
func examine(h *lab.Host) findings {
	h.T.Helper()
	r, f := h.Try("doctor", "--json"), findings{t: h.T}
	if err := json.Unmarshal([]byte(r.Stdout), &f.rows); err != nil {
		h.T.Fatalf("doctor gave %+v: %v", r, err)
	}
	code := 0
	for _, row := range f.rows {
		if row.Status == "fail" {
			code = 1
		}
		if row.Detail == "" || (row.Fix == "") != (row.Status == "ok") {
			h.T.Errorf("the row %+v lacks its detail or its fix", row)
		}
	}
	if r.Code != code || strings.Contains(r.Stdout+r.Stderr, "hunter2") {
		h.T.Errorf("doctor should exit with %d and show no secret: %+v", code, r)
	}
	return f
}

func (f findings) has(name, status, words string) bool {
	return slices.ContainsFunc(f.rows, func(row finding) bool {
		return row.Name == name && row.Status == status && strings.Contains(row.Detail+" "+row.Fix, words)
	})
}

func (f findings) want(name, status, words string) findings {
	f.t.Helper()
	if !f.has(name, status, words) {
		f.t.Errorf("no row %q is %s with %q: %+v", name, status, words, f.rows)
	}
	return f
}

// doctorsHost has no program on its PATH but those that the test writes.
func doctorsHost(t *testing.T, gpus int) *lab.Host {
	h := lab.New(t, gpus)
	h.Env = append(h.Env, "PATH="+h.Dir)
	return h
}

func TestDoctorChangesNothingOnASoundHost(t *testing.T) {
	t.Parallel()
	h := doctorsHost(t, 2)
	before, _ := os.ReadDir(h.Dir)
	examine(h).want("version", "ok", "gpuwatch ").want("driver", "ok", "2 GPUs").want("persistence mode", "ok", "it is on").
		want("nvidia-smi", "ok", "not installed").want("gpu 1", "ok", "memory_total 81559 MiB").want("watcher", "ok", "none is running").
		want("lock folder", "ok", h.Path("locks")).want("config", "ok", "is valid")
	if files, _ := os.ReadDir(h.Dir); len(files) != len(before) {
		t.Errorf("the files were %v, and are %v", before, files)
	}
	watcher := h.Watch()
	examine(h).want("watcher", "ok", fmt.Sprint("PID ", watcher.PID)).want("watcher's config", "ok", h.Path("gpuwatch.yaml")).
		want("watcher's GPUs", "ok", "2 GPUs")
}

func TestDoctorKnowsOfAnXidThatOnlyTheWatcherSaw(t *testing.T) {
	t.Parallel()
	h := doctorsHost(t, 2)
	h.Watch()
	h.Status()
	h.Driver.Xid(1, 79)
	testkit.Eventually(t, "doctor tells of the fault", func() bool { return examine(h).has("watcher's GPUs", "fail", "GPU 1 is out of service") })
}

func TestDoctorExaminesTheDriver(t *testing.T) {
	t.Parallel()
	h := doctorsHost(t, 2)
	h.Driver.Set(0, driver.Persistence, 0)
	h.Driver.Lose(1)
	h.Driver.Slow(0, 3100*time.Millisecond)
	examine(h).want("persistence mode", "warn", "off on GPU 0").want("gpu 1", "fail", "out of service").
		want("driver speed", "warn", "turn on persistence mode").want("driver speed", "warn", "temperature ")
	h.Driver.Slow(0, 0)
	h.Driver.FailInit(driver.VersionMismatch)
	examine(h).want("driver", "fail", "reboot")
	if r := h.Try("doctor"); r.Code != 1 || !strings.Contains(r.Stdout, "Fix: reboot") {
		t.Errorf("as text, doctor gives %+v", r)
	}
}

func TestDoctorComparesReadingsWithNvidiaSMI(t *testing.T) {
	t.Parallel()
	h := doctorsHost(t, 2)
	h.Driver.AddProcess(0, driver.Process{PID: os.Getpid(), Memory: 1000, Util: 90})
	h.Driver.Fail(0, driver.Fan, driver.NotSupported)
	h.Write("nvidia-smi", fmt.Sprintf(`#!/bin/sh
case "$*" in
"--query-compute-apps=gpu_uuid,pid --format=csv,noheader,nounits") echo "%[1]s, %[3]d" ;;
"--query-gpu=uuid,utilization.gpu,memory.used,memory.free,memory.total,temperature.gpu,power.draw,enforced.power.limit,fan.speed "*)
	echo "%[1]s, 88, 1001, 80080, 81559, 35, 71.25, 700.00, [N/A]"
	echo "%[2]s, 0, 479, 81080, 81559, 35, 70.50, 700.00, 30" ;;
esac
`, driver.UUID(0), driver.UUID(1), os.Getpid()))
	examine(h).want("nvidia-smi", "ok", "the same GPUs").
		want("gpu 0", "ok", "util 90% (88), memory_used 1000 MiB (1001)").want("gpu 0", "ok", "fan unknown (unknown), processes 1 (1)").
		want("gpu 1", "warn", "nvidia-smi differs in memory_used")

	h.Write("nvidia-smi", "#!/bin/sh\n")
	examine(h).want("nvidia-smi", "warn", "it lists 0 GPUs and gpuwatch 2")
	h.Write("nvidia-smi", "#!/bin/sh\necho Failed to initialize NVML; exit 9\n")
	examine(h).want("nvidia-smi", "warn", "Failed to initialize NVML")
}

func TestDoctorSaysWhatALogoutWouldDo(t *testing.T) {
	t.Parallel()
	ownMounts(t, "/run", "/var/lib")
	if err := errors.Join(os.MkdirAll("/run/systemd/system", 0o755), os.MkdirAll("/run/systemd/logind.conf.d", 0o755),
		os.MkdirAll("/var/lib/systemd/linger", 0o755)); err != nil {
		t.Fatal(err)
	}
	write := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	root := doctorsHost(t, 1)
	user := root.As(1, 1)
	write("/run/systemd/logind.conf.d/zz.conf", "[Login]\nRemoveIPC=yes\n")
	examine(user).want("RemoveIPC", "warn", "PyTorch's data loaders").want("lingering", "warn", "loginctl enable-linger")
	examine(root).want("RemoveIPC", "warn", "RemoveIPC=no").want("lingering", "ok", "does not need it")
	write("/var/lib/systemd/linger/"+proc.UserName(1), "")
	examine(user).want("RemoveIPC", "ok", "lingering keeps").want("lingering", "ok", "it is on")
	write("/run/systemd/logind.conf.d/zz.conf", "[Login]\nRemoveIPC=no\n")
	examine(root).want("RemoveIPC", "ok", "it is off")
}

func TestDoctorExaminesTheFolders(t *testing.T) {
	t.Parallel()
	root := rockyHost(t)
	user := root.As(1, 1)
	examine(user).want("lock folder", "warn", "/etc/tmpfiles.d/gpuwatch.conf").want("state folder", "ok", root.Path("state"))
	user.Env = append(user.Env, "GPUWATCH_LOCK_DIR=/run/lock/named", "GPUWATCH_STATE_DIR=/run/lock/state")
	examine(user).want("lock folder", "fail", "no job can start").want("state folder", "fail", "permission denied")
	root.Watch()
	user.Env = append(user.Env, "GPUWATCH_LOCK_DIR="+root.Path("locks"))
	examine(user).want("lock folder", "warn", "the watcher locks GPUs in /run/lock/gpuwatch").want("state folder", "ok", root.Path("state"))
}

func TestDoctorSeesAWatcherOnAnOlderConfig(t *testing.T) {
	t.Parallel()
	h := doctorsHost(t, 1)
	h.Watch()
	h.Env = append(h.Env, "TOKEN=hunter2")
	h.Configure(`web: {token: "${TOKEN}"}`)
	testkit.Eventually(t, "doctor names the variable", func() bool { return examine(h).has("watcher's config", "fail", "TOKEN") })
	h.Configure("rulez: []")
	examine(h).want("config", "fail", "gpuwatch.yaml:1:1")
}

func TestDoctorExaminesRedisAndTheFleetKey(t *testing.T) {
	t.Parallel()
	redis := redisserver.StartACL(t, "lab", "hunter2", "~*", "+@all")
	f := newFleetLab(t, redis.URL(), "")
	first := f.machine(1)
	examine(first).want("redis", "warn", "set appendonly yes").want("fleet key", "warn", "does not exist")
	if _, err := os.Stat(f.keyFile); err == nil || redis.Client().DBSize(t.Context()).Val() != 0 {
		t.Error("doctor has made a key, or written to Redis")
	}
	first.Watch()
	stranger := f.machine(1)
	if err := os.WriteFile(stranger.Path("key"), []byte(strings.Repeat("ab", 32)), 0o600); err != nil {
		t.Fatal(err)
	}
	f.configure(stranger, "gpu02", stranger.Path("key"))
	testkit.Eventually(t, "doctor sees the other key", func() bool { return examine(stranger).has("fleet key", "fail", "gpu01 has another fleet key") })
	examine(first).want("fleet key", "ok", f.keyFile)
	redis.Kill()
	examine(stranger).want("redis", "fail", "refused")
}
