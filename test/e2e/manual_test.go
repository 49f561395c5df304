package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwatch/gpuwatch/event"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/mailserver"
)

// TestTheManualShowsWhatCommandsPrint types in every console block of the manual, each
// page on a host of its own. The host has two GPUs, and bob's program is on the first.
func TestTheManualShowsWhatCommandsPrint(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	// A story does what happens between a page's commands. Other pages just have a system watcher.
	stories := map[string]func(*reader, *lab.Process){
		"README.md":         readTheReadme,
		"tutorial.md":       readTheTutorial,
		"admin-tutorial.md": readTheAdminTutorial,
		"jobs.md":           readAboutJobs,
		"scheduling.md":     readAboutWaiting,
		"forecast.md":       readAboutWaiting,
		"config.md":         readAboutErrors,
		"history.md":        readAboutReports,
		"mig.md":            readAboutMIG,
		"policy.md":         readThePolicy,
		"rules.md":          readTheRules,
		"state.md":          readAboutRepair,
	}
	paths, _ := filepath.Glob("../../docs/*.md")
	for _, path := range append(paths, "../../README.md") {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		story := stories[filepath.Base(path)]
		if story == nil && !strings.Contains(string(page), "```console") {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			h := exporting(lab.New(t, 2), "TZ=UTC")
			installStandIn(h, "python", standInForPython)
			h.Write("train.py", "")
			r := &reader{root: h, alice: h.As(aliceUID, aliceUID), page: string(page), blocks: codeBlocks(string(page))}
			if bob := r.bobTrains(0); story != nil {
				story(r, bob)
			} else {
				h.Configure(`notifiers: {mail: {type: command, command: ["true"]}}`)
				h.Watch()
			}
			r.read(len(r.blocks))
			if *update {
				if err := os.WriteFile(path, []byte(r.page), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

// standInForPython trains until it is stopped, unless it is given a batch that is too large.
const standInForPython = `#!/bin/sh
case "$*" in *"--batch 512"*) echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1; esac
echo "epoch 3: loss 0.41"
exec sleep 3600`

func readTheReadme(r *reader, bob *lab.Process) {
	r.alice = exporting(r.alice, "GPUWATCH_CONFIG=")
	getTheFirstMessage(r, bob)
}

func readTheTutorial(r *reader, bob *lab.Process) {
	r.alice = exporting(r.alice, "GPUWATCH_CONFIG=")
	r.alice.Write("train.sh", r.readTo("# train.sh"))
	getTheFirstMessage(r, bob)
}

// getTheFirstMessage sets up mail while alice has GPU 1, and then ends bob's program.
func getTheFirstMessage(r *reader, bob *lab.Process) {
	shown, mail := r.readTo("gpu01: GPU 0"), mailserver.Start(r.root.T, mailserver.Options{})
	r.alice.Run("init", "--email", "alice@example.org", "--mail-server", addressOf(mail))
	r.alice.Write(firstConfig, strings.Replace(r.alice.Read(firstConfig), "for: 2m", "for: 1s", 1))
	r.alice.Run("start")
	r.alice.Run("acquire", "--gpu-ids", "1", "--ttl", "1h")
	bob.Kill()
	r.root.Driver.RemoveProcess(bob.PID)
	for count := 2; ; count++ { // after the test message, and perhaps one about GPU 1
		if m := mail.Wait(count)[count-1]; strings.Contains(m.Subject, "GPU 0") {
			r.wantShown(shown, m.Text)
			return
		}
	}
}

func readTheAdminTutorial(r *reader, _ *lab.Process) {
	r.root.Configure("%s", withAccounts(r.readTo("max_gpus_per_user")))
	r.readTo("systemctl enable")
	r.root.Watch()
	config := r.root.Read("gpuwatch.yaml") + withAccounts(r.readTo("users:"))
	r.root.Configure("%s", config)
	r.root.AwaitEvent(event.ConfigReloaded, "")
}

func readAboutJobs(r *reader, _ *lab.Process) {
	r.root.Watch()
	r.alice.Submit("--", "python", "train.py", "--batch", "512")
	r.alice.Submit("--", "python", "train.py", "--batch", "64")
}

func readAboutWaiting(r *reader, _ *lab.Process) {
	r.root.Watch()
	r.alice.Submit("--time", "2h", "--", "python", "train.py")
	r.alice.Submit("--", "python", "train.py")
}

func readAboutErrors(r *reader, _ *lab.Process) {
	r.alice.Write("draft.yaml", "rules:\n  - when: utl < 10\n    for: 5\n    do: [launch]\n")
}

func readAboutReports(r *reader, _ *lab.Process) {
	const gpu = `{"index": %d, "memory.total": 81559, "memory.used": 30000, "utilization.gpu": %d, "power.draw": %d,
		"processes": [{"pid": 100, "username": %q, "command": "python", "gpu_memory_usage": 30000}]}`
	var log strings.Builder
	for hour := range 24 {
		fmt.Fprintf(&log, `{"hostname": "gpu01", "query_time": "2026-03-02T%02d:00:00", "gpus": [%s, %s]}`+"\n",
			hour, fmt.Sprintf(gpu, 0, 90, 600, "alice"), fmt.Sprintf(gpu, 1, 0, 100, "bob"))
	}
	r.alice.Write("gpustat.jsonl", log.String())
}

func readAboutMIG(r *reader, _ *lab.Process) {
	r.root.Driver.Split(1, "3g.40gb", "1g.10gb")
	r.root.Watch()
	r.alice.Submit("--mig", "1g.10gb", "--", "python", "train.py")
}

func readThePolicy(r *reader, _ *lab.Process) {
	r.root.Configure("%s", withAccounts(strings.Replace(r.readTo("users:"), "until: 2027", "until: 2127", 1)))
	r.root.Watch()
	r.alice.AwaitJob(r.alice.Submit("--", "python", "train.py"), "running")
	r.root.Run("cancel", "1")
}

func readTheRules(r *reader, _ *lab.Process) {
	r.root.Configure("%s", r.readTo("name: start-jobs"))
	r.root.Watch()
}

// readAboutRepair empties the state file under one job that runs and one that waits.
func readAboutRepair(r *reader, _ *lab.Process) {
	watcher := r.root.Watch()
	awaitLog(r.alice, r.alice.Submit("--", "python", "train.py"), "epoch")
	r.alice.Submit("--", "python", "train.py")
	r.root.AwaitEvent(event.JobQueued, "2")
	watcher.Kill()
	r.root.Write("state/state.db", "")
}
