package e2e

import (
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// A shellTerminal is an interactive bash on a pseudo-terminal.
type shellTerminal struct {
	host *lab.Host
	keys *os.File
	// read is how much of the screen has been expected already.
	read int
}

func openShellTerminal(h *lab.Host) *shellTerminal {
	bash := testkit.Program(h.T, "bash")
	keys, tty, err := pty.Open()
	if err != nil {
		h.T.Fatal(err)
	}
	defer tty.Close()
	screen, err := os.Create(h.Path("screen"))
	if err != nil {
		h.T.Fatal(err)
	}
	h.T.Cleanup(func() {
		_, _ = keys.Close(), screen.Close()
		if h.T.Failed() {
			h.T.Logf("the screen:\n%s", h.Read("screen"))
		}
	})
	// A test that is run in the background inherits ignored signals.
	cmd := h.Program("env", "--default-signal", `PS1=[$?]> `, "TERM=dumb", bash, "--norc", "-i")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	h.Start(cmd)
	go func() { _, _ = io.Copy(screen, keys) }()
	return (&shellTerminal{host: h, keys: keys}).expect("[0]> ")
}

func (s *shellTerminal) press(keys string) *shellTerminal {
	if _, err := s.keys.WriteString(keys); err != nil {
		s.host.T.Fatal(err)
	}
	return s
}

func (s *shellTerminal) expect(words string) *shellTerminal {
	s.host.T.Helper()
	testkit.Eventually(s.host.T, "the terminal shows "+words, func() bool {
		i := strings.Index(s.host.Read("screen")[s.read:], words)
		if i >= 0 {
			s.read += i + len(words)
		}
		return i >= 0
	})
	return s
}

func TestRunBehavesInATerminalAsItsCommandDoes(t *testing.T) {
	t.Parallel()
	const ctrlC, ctrlZ = "\x03", "\x1a"
	h := lab.New(t, 1)
	h.Watch()
	h.Write("talk", `#!/bin/sh
[ -t 0 ] && [ -t 1 ] && echo "on GPU $CUDA_VISIBLE_DEVICES"
read -r code; exit "$code"`)
	s := openShellTerminal(h)

	s.press("gpuwatch run -- ./talk\n").expect("on GPU 0").press(ctrlZ).expect("Stopped").expect("]> ")
	wantLeased(h, "[0]")
	s.press("gpuwatch run -- ./talk\n")
	awaitInLine(h, 1)
	s.press(ctrlC).expect("[130]> ")
	awaitInLine(h, 0)
	s.press("fg\n").expect("./talk").press("7\n").expect("[7]> ")

	s.press("gpuwatch run -- ./talk\n").expect("on GPU 0").press(ctrlC).expect("[130]> ")
	s.press("gpuwatch run -- sh -c 'kill -9 $$'\n").expect("Killed").expect("[137]> ")
	s.press("gpuwatch run -- ./missing\n").expect("[127]> ")
	awaitPrintedTimes(h, 3, "its process has exited")
	wantLeased(h, "")
}

func TestRunWithATimeLimitEndsAllThatItStarted(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 1)
	h.Configure("queue: {grace: 300ms}")
	h.Watch()
	// The child is deaf to TERM from its birth, and the parent is not.
	const script = `rm -f child; trap '' TERM; sleep 3600 >&- 2>&- & trap - TERM; echo $! >child; wait`
	runs, limit := 0, 250*time.Millisecond
	testkit.Eventually(t, "a run has had time to start its child, and dies of TERM", func() bool {
		runs, limit = runs+1, 2*limit
		r := h.Try("run", "--time", limit.String(), "--", "sh", "-c", script)
		return r.Code == 128+int(syscall.SIGTERM) && h.Read("child") != ""
	})
	child, _ := strconv.Atoi(h.AwaitFile("child"))
	awaitPrintedTimes(h, runs, "its time has run out")
	if _, err := proc.Find(child); err == nil {
		t.Error("the lease has ended before the command's child")
	}
}
