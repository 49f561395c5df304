package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

// TestCommands runs each script on a host with two idle GPUs. Scripts have these
// commands besides testscript's own:
//
//	watch            start a watcher, with the script's gpuwatch.yaml if it has one
//	exits N ARG…     run gpuwatch, which must exit with N
//	waits JOB WORDS  the job is queued, for a reason with these words
//	states STATE…    of all jobs, in order
//	busy GPU         an outsider fills it
func TestCommands(t *testing.T) {
	t.Parallel()
	type hostKey struct{}
	onHost := func(do func(*lab.Host, *testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
		return func(ts *testscript.TestScript, _ bool, args []string) { do(ts.Value(hostKey{}).(*lab.Host), ts, args) }
	}
	number := func(ts *testscript.TestScript, word string) int {
		n, err := strconv.Atoi(word)
		ts.Check(err)
		return n
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/commands",
		Setup: func(env *testscript.Env) error {
			h := lab.New(env.T().(testing.TB), 2)
			if config, err := os.ReadFile(filepath.Join(env.WorkDir, "gpuwatch.yaml")); err == nil {
				h.Configure("%s", config)
			}
			env.Vars, env.Values[hostKey{}] = append(env.Vars, h.Env...), h
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"watch":  onHost(func(h *lab.Host, _ *testscript.TestScript, args []string) { h.Watch(args...) }),
			"waits":  onHost(func(h *lab.Host, _ *testscript.TestScript, args []string) { wantWaiting(h, args[0], args[1]) }),
			"states": onHost(func(h *lab.Host, _ *testscript.TestScript, args []string) { wantStates(h, strings.Join(args, " ")) }),
			"busy":   onHost(func(h *lab.Host, ts *testscript.TestScript, args []string) { h.Outsider(number(ts, args[0])) }),
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				var code int
				if exit, err := new(exec.ExitError), ts.Exec(lab.Binary(), args[1:]...); errors.As(err, &exit) {
					code = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if code != number(ts, args[0]) {
					ts.Fatalf("it exits with %d", code)
				}
			},
		},
	})
}
