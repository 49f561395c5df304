package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestTheListsThatPeopleWriteDoTheirWork(t *testing.T) {
	t.Parallel()
	for list, want := range map[string]struct{ warning, variable string }{
		"list-amp-redirect.txt": {},
		"list-source.txt":       {variable: "sourced"},
		"list-trailing-amp.txt": {warning: "line 1 and 2 other lines: the trailing & was dropped"},
		"list-pinned.txt":       {warning: "line 1 and 2 other lines: the command sets CUDA_VISIBLE_DEVICES"},
	} {
		t.Run(list, func(t *testing.T) {
			t.Parallel()
			h := lab.New(t, 3)
			h.Watch()
			h.Write("train", "#!/bin/sh\nsleep 0.5; echo finished $1 $FROM_ENV")
			h.Write("env.sh", "export FROM_ENV=sourced")
			path, _ := filepath.Abs("testdata/lists/" + list)
			r := h.Try("submit", "--from", path)
			if r.Code != 0 || !strings.Contains(r.Stderr, want.warning) || want.warning == "" && r.Stderr != "" {
				t.Fatalf("submit gave %+v", r)
			}
			for _, id := range []string{"1", "2", "3"} {
				if j := wantEnding(h, id, "succeeded", 1); j.Reason != "" || j.Name != "train" {
					t.Errorf("it ended as %+v", j)
				}
				wantText(t, "its output", strings.TrimSpace(h.Read("run"+id+".log")), strings.TrimSpace("finished "+id+" "+want.variable))
			}
		})
	}
}

func TestACommandReplacesItsShell(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	h.Write("job", "#!/bin/sh\necho $LR; cat /proc/$PPID/cmdline")
	wantEnding(h, h.Submit("--shell", "--", "cd . && LR=1 ./job &> log"), "succeeded", 1)
	wantWords(t, h.Read("log"), "1\n", "__supervisor")
}

func TestALeadingVariableReachesTheJobAndNotItsName(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Watch()
	runScript(h, `mkdir lr=1; printf '#!/bin/sh\necho "$TOKEN"' >lr=1/job; chmod +x lr=1/job`)
	id := h.Submit("--param", "n=7", "--", "TOKEN=a  $b {n}", "./lr=1/job")
	wantText(t, "its name", wantEnding(h, id, "succeeded", 1).Name, "job")
	wantText(t, "its log", h.Run("logs", id), "a  $b 7")
}

func TestProcessesThatACommandLeftBehindAreReported(t *testing.T) {
	t.Parallel()
	const words = "1 process that the command left behind"
	h := lab.New(t, 1)
	h.Configure(`notifiers: {file: {type: command, command: "cat >>%s"}}`, h.Path("messages"))
	h.Watch()
	h.Write("job", "#!/bin/sh\nsleep 3600 &\nuntil grep -q sleep /proc/$!/comm; do :; done; exit $1")
	id := h.Submit("--notify", "file", "--", "./job", "0")
	wantWords(t, wantEnding(h, id, "succeeded", 1).Reason, words)
	wantWords(t, h.Run("logs", id), words, `"sleep"`, "`wait`")
	h.AwaitEvent(event.JobSucceeded, words)
	wantWords(t, wantEnding(h, h.Submit("--", "./job", "3"), "failed", 1).Reason, "exit code 3", words)

	h.Submit("--array", "1-2", "--notify", "file", "--", "./job", "0")
	for _, message := range []string{words, "ended processes that 2 jobs left behind"} {
		testkit.Eventually(t, "a message says "+message, func() bool { return strings.Contains(h.Read("messages"), message) })
	}
	wantWords(t, h.Run("queue", "--all"), "2 succeeded; job 3: gpuwatch ended "+words)
}

func TestAJobHasItsSubmittersLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	submit := func(h *lab.Host, soft, hard int) string {
		id := runScript(h, fmt.Sprintf("ulimit -Sn %d; ulimit -Hn %d; %s submit -- sh -c 'echo $(ulimit -Sn) $(ulimit -Hn)'", soft, hard, lab.Binary()))
		wantEnding(h, id, "succeeded", 1)
		return h.Run("logs", id)
	}

	t.Run("the system watcher gives both limits", func(t *testing.T) {
		t.Parallel()
		root := lab.New(t, 1)
		user, _ := daemonAndNobody(root)
		watchThrough(root, "ulimit -Sn 256; exec "+lab.Binary()+" watch")
		for _, limits := range [][2]int{{500, 600}, {300, 600}, {1000, 1000}} {
			wantText(t, "its limits", submit(user, limits[0], limits[1]), fmt.Sprint(limits[0], limits[1]))
		}
	})

	t.Run("a personal watcher stays within its own", func(t *testing.T) {
		t.Parallel()
		user, _ := daemonAndNobody(lab.New(t, 1))
		watchThrough(user, "ulimit -Sn 256; ulimit -Hn 800; exec "+lab.Binary()+" watch")
		wantText(t, "its limits", submit(user, 500, 1000), "500 800")
		wantWords(t, submit(user, 1000, 1000), "can open 800 files, not the 1000", "\n800 800")
	})
}
