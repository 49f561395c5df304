package e2e

import (
	_ "embed"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/driver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

//go:embed testdata/docker.sh
var dockerStandIn string

// installStandIn puts a program first on the host's PATH.
func installStandIn(h *lab.Host, name, script string) {
	if os.Mkdir(h.Path("bin"), 0o755) == nil {
		for _, entry := range h.Env {
			if path, ok := strings.CutPrefix(entry, "PATH="); ok {
				h.Env = append(h.Env, "PATH="+h.Path("bin")+":"+path)
			}
		}
	}
	h.Write("bin/"+name, script)
}

func startDocker(h *lab.Host) {
	installStandIn(h, "docker", dockerStandIn)
	h.Start(h.Program("mkdir", "-m", "777", "bin/containers")).Wait()
	h.Start(h.Program(h.Path("bin/docker"), "daemon"))
	h.T.Cleanup(func() { // a container may have another HOME than the host knows its processes by
		entries, _ := os.ReadDir(h.Path("bin/containers"))
		for _, entry := range entries {
			if entry.IsDir() {
				h.Start(h.Program(h.Path("bin/docker"), "rm", "--force", entry.Name())).Wait()
			}
		}
	})
}

func dockerArguments(h *lab.Host) string {
	return strings.ReplaceAll(h.Read("bin/containers/arguments"), "\n", " ")
}

// deafContainer is a command that only the engine can end.
const deafContainer = `trap "" TERM; echo $$ >main; while :; do sleep 0.05; done`

// awaitMainProcess returns the process that wrote its PID to the file "main".
func awaitMainProcess(h *lab.Host) proc.ID {
	h.T.Helper()
	pid, _ := strconv.Atoi(h.AwaitFile("main"))
	id, err := proc.Find(pid)
	if err != nil {
		h.T.Fatal(err)
	}
	return id
}

// supervisorOf finds that of the attempt whose token a process has.
func supervisorOf(h *lab.Host, p proc.ID) proc.ID {
	h.T.Helper()
	for stat := range proc.All() {
		if runner.Token(stat.PID) == runner.Token(p.PID) && strings.Contains(proc.Head(stat.Session, "cmdline"), "__supervisor") {
			if id, err := proc.Find(stat.Session); err == nil {
				return id
			}
		}
	}
	h.T.Fatal("the job has no supervisor")
	return proc.ID{}
}

func TestAContainerHasItsJobsGPUsFolderAndExitCode(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 3)
	startDocker(h)
	h.Watch()
	h.Env = append(h.Env, "HF_TOKEN=hunter2", "CUDA_HOME=/opt/cuda")
	id := h.Submit("--gpu-ids", "1,2", "--image", "trainer:v1", "--mount", "bin:/tools:ro", "--shell", "--",
		`echo "$CUDA_VISIBLE_DEVICES $HF_TOKEN [$CUDA_HOME] $PWD"; echo $$ >main; `+lab.Until("stop")+"; exit 7")
	main := awaitMainProcess(h)
	h.Driver.AddProcess(1, driver.Process{PID: main.PID, Memory: 9000, Util: 90})
	gpus := h.Status().GPUs
	if p := gpus[1].Processes[0]; p.Lease != h.Leases()[0].ID || len(h.Events(event.LeaseIntruded)) > 0 {
		t.Errorf("the container's process is not the job's: %+v", p)
	}
	h.Write("stop", "")
	if j := h.AwaitJob(id, "failed"); j.Reason != "exit code 7" {
		t.Errorf("the job is %+v", j)
	}
	wantWords(t, h.Run("logs", id), "0,1 hunter2 [] "+h.Dir)
	wantWords(t, dockerArguments(h), fmt.Sprintf(`--gpus "device=%s,%s"`, gpus[1].UUID, gpus[2].UUID),
		fmt.Sprintf("--user %d:%d", os.Getuid(), os.Getgid()), "--volume "+h.Path("bin")+":/tools:ro", "--shm-size", "--env HF_TOKEN --env")
	if log := h.Run("logs", id); strings.Contains(log, "failed") {
		t.Errorf("a container that has removed itself is no fault:\n%s", log)
	}

	wantOutput(h, "void []", "run", "--gpus", "0", "--image", "trainer:v1", "--shell", "--", `echo "$NVIDIA_VISIBLE_DEVICES [$CUDA_VISIBLE_DEVICES]"`)
	wantOutput(h, gpus[0].UUID, "run", "--gpu-ids", "0", "--", "printenv", "NVIDIA_VISIBLE_DEVICES")
}

func TestAContainerEndsWithItsJob(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end   func(h *lab.Host, id string, supervisor proc.ID)
		state string
	}{
		"cancel":          {func(h *lab.Host, id string, _ proc.ID) { h.Run("cancel", id) }, "cancelled"},
		"lost supervisor": {func(_ *lab.Host, _ string, s proc.ID) { _ = s.Signal(syscall.SIGKILL) }, "lost"},
		"lost supervisor and watcher": {func(h *lab.Host, _ string, s proc.ID) {
			h.Watcher().Kill()
			_ = s.Signal(syscall.SIGKILL)
			h.Watch()
		}, "lost"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 1)
			h.Configure("queue: {grace: 500ms}")
			startDocker(h)
			h.Watch()
			id := h.Submit("--image", "trainer", "--", "sh", "-c", deafContainer)
			main := awaitMainProcess(h)
			c.end(h, id, supervisorOf(h, main))
			h.AwaitJob(id, c.state)
			testkit.Eventually(t, "its GPU is free", func() bool { return len(h.Leases()) == 0 })
			if main.Alive() {
				t.Error("the GPU is free, but the container has not been removed")
			}
		})
	}
}

func TestAContainerEndsAtItsTimeLimit(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("queue: {grace: 300ms}")
	startDocker(h)
	h.Watch()
	limit := 500 * time.Millisecond
	testkit.Eventually(t, "a container has had time to start", func() bool {
		limit *= 2
		h.AwaitJob(h.Submit("--time", limit.String(), "--image", "trainer", "--", "sh", "-c", deafContainer), "timed_out")
		return h.Read("main") != ""
	})
	pid, _ := strconv.Atoi(h.AwaitFile("main"))
	if _, err := proc.Find(pid); err == nil {
		t.Error("the container outlives its job")
	}
}

func TestAContainersMainProcessGetsTheWarning(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	startDocker(h)
	h.Watch()
	id := h.Submit("--preemptible", "--signal", "USR1", "--grace", "1m", "--image", "trainer", "--", "sh", "-c",
		`trap 'echo >saved; exit' USR1; echo >started; `+lab.Until("saved"))
	h.AwaitFile("started")
	h.AwaitJob(h.Submit("--", "test", "-e", "saved"), "succeeded")
	h.AwaitJob(id, "succeeded")
}

func TestAContainerEndsWithARunThatIsKilled(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	startDocker(h)
	h.Watch()
	run := h.Start(h.Command("run", "--image", "trainer", "--", "sh", "-c", deafContainer))
	main := awaitMainProcess(h)
	run.Signal(syscall.SIGKILL)
	testkit.Eventually(t, "the container is gone", func() bool { return !main.Alive() })
}

func TestTheEngineRunsAsTheJobsUser(t *testing.T) {
	t.Parallel()
	fleetNeedsRoot(t)
	h := lab.New(t, 1)
	h.Configure("queue: {grace: 300ms}")
	startDocker(h)
	h.Watch()
	id := h.As(4001, 4002, 4003).Submit("--image", "trainer", "--", "sh", "-c", "echo $$ >main; "+lab.Until("stop"))
	main := awaitMainProcess(h)
	wantWords(t, dockerArguments(h), "--user 4001:4002", "--group-add 4003")
	// The stand-in's daemon is root's, so it is for the test to end what that has started.
	_ = supervisorOf(h, main).Signal(syscall.SIGKILL)
	h.AwaitJob(id, "lost")
	h.Write("stop", "")
	if by := h.AwaitFile("bin/containers/removed-by"); by != "4001" {
		t.Errorf("user %s removed the container", by)
	}
}

func TestAContainerRunsOnAnotherHost(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	here, there := f.join(1), f.join(1)
	startDocker(here) // the job brings its PATH along
	id := here.Submit("--host", "gpu02", "--image", "trainer", "--", "only-in-the-image")
	if j := here.AwaitJob(id, "failed"); j.Host != "gpu02" || *j.ExitCode != 127 {
		t.Errorf("the job is %+v", j)
	}
	wantWords(t, dockerArguments(here), "device="+there.Status().GPUs[0].UUID, "gpuwatch.job="+id, "trainer only-in-the-image")
	here.Env = append(here.Env, "PATH="+here.Path("bin"))
	here.Refused(1, `on gpu02, command "podman" not found`, "submit", "--host", "gpu02", "--image", "trainer", "--engine", "podman", "--", "true")
}

func TestMistakesWithContainersAreNamedAtOnce(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	installStandIn(h, "docker", dockerStandIn)
	wantWords(t, h.Try("submit", "--dry-run", "--", "docker", "run", "--gpus=all", "trainer").Stderr, "--gpus all gives the container every GPU", "may keep running after cancel")
	h.Refused(2, "need --image", "submit", "--mount", "/data", "--", "true")
	h.Refused(2, `did you mean "podman"`, "submit", "--image", "x", "--engine", "podmn", "--", "true")
	h.Refused(2, "the name of an image", "submit", "--image=--privileged", "--", "true")
	h.Refused(2, "no such file", "submit", "--image", "x", "--mount", "dta:/data", "--", "true")
	h.Refused(2, "/data:/data:ro", "run", "--image", "x", "--mount", "bin:data", "--", "true")
	h.Env = append(h.Env, "PATH="+h.Dir)
	h.Refused(1, "none is on your PATH", "submit", "--image", "x", "--", "true")
	h.Refused(1, "apptainer is not on your PATH", "run", "--image", "x.sif", "--", "true")
}
