package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// recipe returns a host with two GPUs and a Python, and the blocks of code under a
// heading of the recipes' page. The test must expect them all.
func recipe(t *testing.T, heading string, count int) (h *lab.Host, blocks []string) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/recipes.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != count {
		t.Fatalf("%q has %d blocks, and %d are tested", heading, len(blocks), count)
	}
	h = lab.New(t, 2)
	h.Write("train.py", `import os, sys; print("in", sys.prefix, "with", os.environ.get("CONDA_DEFAULT_ENV"), "on", os.environ["CUDA_VISIBLE_DEVICES"])`)
	installStandIn(h, "python", "#!/bin/sh\nexec "+realPython(t)+` "$@"`)
	h.Watch()
	return h, blocks
}

// realPython sees through a version manager's script, which needs the real HOME.
func realPython(t *testing.T) string {
	path, err := exec.Command(testkit.Program(t, "python3"), "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(path)
}

// typeIn runs lines in bash, and returns what they print.
func typeIn(h *lab.Host, lines string) string {
	h.T.Helper()
	r := h.Start(h.Program("bash", "-ec", lines)).Wait()
	if r.Code != 0 {
		h.T.Fatalf("%s\ngave %+v", lines, r)
	}
	return strings.TrimSpace(r.Stdout)
}

func awaitLog(h *lab.Host, id, words string) (log string) {
	h.T.Helper()
	testkit.Eventually(h.T, "the log of job "+id+" has "+words, func() bool {
		log = h.Try("logs", id).Stdout
		return strings.Contains(log, words)
	})
	return log
}

func logOfSuccess(h *lab.Host, id string) string {
	h.T.Helper()
	if h.Try("wait", "--job", id).Code != 0 {
		h.T.Fatalf("job %s did not succeed:\n%s", id, h.Run("logs", id))
	}
	return h.Run("logs", id)
}

func TestRecipeForCondaAndVenv(t *testing.T) {
	h, blocks := recipe(t, "conda and venv", 2)
	typeIn(h, "python -m venv --without-pip .venv; mkdir -p etc/profile.d")
	wantWords(t, logOfSuccess(h, typeIn(h, blocks[0])), "in "+h.Path(".venv"))

	// As with the real one, only the shell function can activate.
	installStandIn(h, "conda", `#!/bin/sh
[ "$*" = "info --base" ] && echo "$HOME"`)
	h.Write("etc/profile.d/conda.sh", `conda() { [ "$1" = activate ] && export CONDA_DEFAULT_ENV=$2; }`)
	wantWords(t, logOfSuccess(h, typeIn(h, blocks[1])), "with ml")
}

func TestRecipeForJupyter(t *testing.T) {
	h, blocks := recipe(t, "Jupyter", 1)
	installStandIn(h, "jupyter", `#!/bin/sh
[ "$*" = "lab --no-browser --port $GPUWATCH_PORT" ] && echo "http://localhost:$4/lab on GPU $CUDA_VISIBLE_DEVICES" && exec sleep 3600`)
	id := typeIn(h, blocks[0])
	if log := awaitLog(h, id, "/lab"); !regexp.MustCompile(`localhost:\d+/lab on GPU \d\n`).MatchString(log) {
		t.Errorf("its log is %q", log)
	}
	h.Run("cancel", id)
	h.AwaitJob(id, "cancelled")
	wantLeased(h, "")
}

func TestRecipeForTorchrun(t *testing.T) {
	h, blocks := recipe(t, "torchrun", 1)
	installStandIn(h, "torchrun", `#!/bin/sh
[ "$1 $3" = "--nproc-per-node --master-port" ] && [ "$4" -gt 1023 ] && for _ in $(seq "$2"); do python "$5"; done`)
	if log := logOfSuccess(h, typeIn(h, blocks[0])); strings.Count(log, "on 0,1") != 2 {
		t.Errorf("there should be a worker for each GPU:\n%s", log)
	}
}

// trainer stands still in its third step until it is warned.
const trainer = `import sys, time
STEPS = 5
def load(path): return int(open(path).read())
def save(path, step): open(path, "w").write(str(step))
def train_step(step):
    print("step", step)
    while step == 2 and not sys.modules["__main__"].warned: time.sleep(0.02)
`

func wantEachStepOnce(h *lab.Host, id string) {
	h.T.Helper()
	log := logOfSuccess(h, id)
	if steps := regexp.MustCompile(`(?m)^step \d`).FindAllString(log, -1); strings.Join(steps, ", ") != "step 0, step 1, step 2, step 3, step 4" || h.Job(id).Attempt < 2 {
		h.T.Errorf("it should go on where it stopped:\n%s", log)
	}
}

func TestRecipeForACheckpointLoop(t *testing.T) {
	h, blocks := recipe(t, "A checkpoint loop", 3)
	h.Write("train.py", blocks[0])
	h.Write("model.py", trainer)
	wantEachStepOnce(h, typeIn(h, strings.Replace(blocks[1], "USR1@5m", "USR1@3h59m57s", 1)))

	id := typeIn(h, "rm checkpoint; "+blocks[2])
	awaitLog(h, id, "step 2")
	h.Submit("--gpus", "2", "--", "true")
	wantEachStepOnce(h, id)
}

func TestRecipeForDocker(t *testing.T) {
	h, blocks := recipe(t, "Docker", 2)
	startDocker(h)
	h.Write("train.py", `print("trained")`)
	typeIn(h, "mkdir data")
	for _, block := range blocks {
		id := typeIn(h, block)
		wantWords(t, logOfSuccess(h, id), "trained")
		wantWords(t, dockerArguments(h), `--gpus "device=`+h.Status().GPUs[h.Job(id).GPUs[0]].UUID+`" `, "pytorch/pytorch python train.py")
	}
}
