package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestPromise1AHoldOutlastsItsWatcherAndSupervisor(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	watcher := h.Watch()
	holder := h.Start(h.Command("run", "--", "sh", "-c", "echo >held; exec sleep 3600"))
	h.AwaitFile("held")
	other := h.Neighbour()
	other.Watch()
	id := other.Submit("--", "true")

	watcher.Signal(syscall.SIGSTOP) // or it would replace the supervisor
	killed := 0
	for child := range proc.All() {
		if args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child.PID)); child.Parent == watcher.PID && strings.Contains(string(args), "supervisor") {
			_ = child.Signal(syscall.SIGKILL)
			_ = child.Wait(t.Context())
			killed++
		}
	}
	watcher.Kill()
	if killed == 0 {
		t.Fatal("the hold has no supervisor")
	}
	other.Status()
	other.AwaitReason(id, "leased")
	holder.Kill()
	other.AwaitJob(id, "succeeded")
}
