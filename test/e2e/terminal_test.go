package e2e

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/gpuwatch/gpuwatch/internal/testkit"
	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
)

// printedOnTerminal runs a command that must succeed, and returns what a person sees of it.
func printedOnTerminal(h *lab.Host, args ...string) string {
	h.T.Helper()
	screen, tty, err := pty.Open()
	if err != nil {
		h.T.Fatal(err)
	}
	defer screen.Close()
	cmd := h.Command(args...)
	cmd.Stdout, cmd.Env = tty, append(cmd.Env, "NO_COLOR=1")
	p := h.Start(cmd)
	tty.Close()
	shown, _ := io.ReadAll(screen) // a terminal ends with an error, not with EOF
	if r := p.Wait(); r.Code != 0 {
		h.T.Fatalf("%q: %+v", args, r)
	}
	return strings.ReplaceAll(string(shown), "\r", "")
}

func TestATerminalGetsFewerLinesThanAPipe(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 2)
	h.Outsider(0)
	h.Watch()
	if shown := printedOnTerminal(h, "status"); strings.Contains(shown, "nobody on it") || !strings.Contains(shown, "in use by") {
		t.Errorf("on a terminal, status should have a note only for the GPU in use:\n%s", shown)
	}
	wantWords(t, h.Run("status"), "nobody on it")

	submit := func(name, array string) []string {
		return []string{"submit", "--gpu-ids", "0", "--name", name, "--array", array, "--", "true"}
	}
	got := printedOnTerminal(h, submit("bert large", "1-3")...) + h.Run(submit("bert small {index}", "1-2")...)
	if strings.TrimSpace(got) != "1-3\n4\n5" {
		t.Errorf("the ids on a terminal and then in a pipe are %q", got)
	}
	wantWords(t, h.Run("queue"), "1-3  bert large  ", "4-5  bert small  ")
}

func TestFleetStatusHasALineForEachGPU(t *testing.T) {
	t.Parallel()
	f := newFleetLab(t, redisserver.Start(t).URL(), "")
	desk, other := f.join(2), f.machine(1)
	other.Outsider(0)
	other.Watch()
	want := regexp.MustCompile(`^HOST .*\ngpu01 +0 .* nobody\ngpu01 +1 .* nobody\ngpu02 +0 .* 95% .* \(no lease\)$`)
	testkit.Eventually(t, "status --fleet matches "+want.String(), func() bool { return want.MatchString(desk.Run("status", "--fleet")) })
}

func TestTheHelpGoesFromEverydayCommandsToThoseForOlderScripts(t *testing.T) {
	t.Parallel()
	help := lab.New(t, 0).Run("--help")
	rest := help
	for _, words := range []string{"Everyday commands:\n  status ", "\n  submit ", "\n  acquire ", "\n  service ", "older scripts:\n  pool ", "\n  record ", "\n  profile "} {
		var found bool
		if _, rest, found = strings.Cut(rest, words); !found {
			t.Fatalf("%q is missing, or out of order:\n%s", words, help)
		}
	}
}
