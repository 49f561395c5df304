package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// demoHost has no GPU, and a config that the demo had better not read.
func demoHost(t *testing.T) *lab.Host {
	h := lab.New(t, 0)
	h.Configure("not a config")
	return h
}

func checkDemoLeftNothing(h *lab.Host) {
	h.T.Helper()
	if files, _ := filepath.Glob(h.Path("*")); !slices.Equal(files, []string{h.Path("gpuwatch.yaml"), h.Path("systemd")}) {
		h.T.Errorf("only what the test made should be there: %q", files)
	}
	for stat := range proc.All() {
		if proc.Getenv(stat.PID, "HOME") == h.Dir {
			h.T.Errorf("%s (PID %d) still runs", stat.Name, stat.PID)
		}
	}
}

func TestTheDemoTellsTheWholeStoryAndLeavesNothing(t *testing.T) {
	t.Parallel()
	h := demoHost(t)
	story := h.Run("demo")
	rest := story
	for _, words := range []string{
		"SIMULATED", "http://127.0.0.1:", "when: memory_ratio < 0.5 and util < 10", "in use by bob",
		"GPU 2: bob, 2h4", "likely free around", "earlier runs of bob", "4 are used outside the queue",
		"run on GPU 2 ends", "Subject: gpu01: GPU 2 is free", "Slack message", "GiB free", "  running  2  ", "training on GPU 2", "epoch 5/5",
		"job.queued", "rule.fired", "job.running", "job.succeeded", "--keep",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, words); !found {
			t.Fatalf("%q is missing, or out of order:\n%s", words, story)
		}
	}
	if strings.Contains(story, "\x1b") {
		t.Error("a pipe gets colour")
	}
	checkDemoLeftNothing(h)
}

func TestAKeptDemoTakesCommandsUntilInterrupted(t *testing.T) {
	t.Parallel()
	h := demoHost(t)
	demo := h.Start(h.Command("demo", "--keep"))
	output := func() string { return demo.Output().Stdout }
	testkit.Eventually(t, "the story is over", func() bool { return strings.Contains(output(), "gpuwatch report") })
	h.Configure("")
	for _, export := range regexp.MustCompile(`export (\S+)`).FindAllStringSubmatch(output(), -1) {
		h.Env = append(h.Env, export[1])
	}

	var usage struct {
		Free  [7][24]*float64
		Users []struct{ Name string }
	}
	_, body := fetchPage(t, dashboardIn(t, output)+"api/usage")
	if err := json.Unmarshal([]byte(body), &usage); err != nil || len(usage.Users) < 3 || strings.Count(body, "null") > 1 { // summer time skips an hour
		t.Errorf("the dashboard should have a whole week of three users: %v, %s", err, body)
	}

	id := h.Submit("--", "sh", "-c", "trap '' TERM; echo $PPID; sleep 3600")
	var supervisor int
	testkit.Eventually(t, "the job runs", func() bool {
		supervisor, _ = strconv.Atoi(strings.TrimSpace(h.Try("logs", id).Stdout))
		return supervisor > 0
	})
	parent, err := proc.Find(supervisor)
	demo.Signal(syscall.SIGINT)
	if r := demo.Wait(); r.Code != 0 || r.Stderr != "" || err != nil || parent.Alive() {
		t.Errorf("after Ctrl-C: %+v; the job's supervisor (%v) lives: %v", r, err, parent.Alive())
	}
	checkDemoLeftNothing(h)
}

func TestADemoThatIsCutShortLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]struct {
		open func() (ours, theirs *os.File, err error)
		code int
	}{
		"by Ctrl-C on a terminal": {pty.Open, 130},
		"by a pipe that closes":   {os.Pipe, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := demoHost(t)
			ours, theirs, err := cut.open()
			if err != nil {
				t.Fatal(err)
			}
			defer ours.Close()
			cmd := h.Command("demo")
			cmd.Stdout = theirs
			demo := h.Start(cmd)
			theirs.Close()
			if _, err := ours.Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
			if cut.code == 0 {
				ours.Close()
			} else {
				demo.Signal(syscall.SIGINT)
			}
			if r := demo.Wait(); r.Code != cut.code || r.Stderr != "" {
				t.Errorf("got %+v, want exit %d in silence", r, cut.code)
			}
			checkDemoLeftNothing(h)
		})
	}
}
