package e2e

import (
	"path/filepath"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/testkit/lab"
)

func TestExampleScripts(t *testing.T) {
	t.Parallel()
	h := lab.New(t, 4)
	h.Outsider(0)
	h.Driver.SetLoad(1, 0, 2000)
	dir, _ := filepath.Abs("../../examples")
	tried := map[string]bool{}
	for _, c := range []struct {
		command        []string
		code           int
		stdout, stderr string
	}{
		{command: []string{"list-free.sh"}, stdout: "1,2,3\n"},
		{command: []string{"totally-free.sh", "1"}, code: 1},
		{command: []string{"totally-free.sh", "2"}},
		{command: []string{"gpus-exist.sh", "--gpu-ids", "0,3"}},
		{command: []string{"gpus-exist.sh", "--gpu-ids", "0,7"}, code: 1, stderr: "7"},
		{command: []string{"gpus-exist.sh", "--gpus", "5"}, code: 1, stderr: "4"},
		{command: []string{"acquire.sh", "printenv CUDA_VISIBLE_DEVICES", "exit 5", "echo more"}, code: 5, stdout: "2,3\n"},
		{command: []string{"acquire.sh", "printenv CUDA_VISIBLE_DEVICES"}, stdout: "2,3\n"},
	} {
		r := h.Start(h.Program(filepath.Join(dir, c.command[0]), c.command[1:]...)).Wait()
		if r.Code != c.code || r.Stdout != c.stdout {
			t.Errorf("%q gave %+v, want status %d and %q", c.command, r, c.code, c.stdout)
		}
		wantWords(t, r.Stderr, c.stderr)
		tried[c.command[0]] = true
	}

	idle := lab.New(t, 2) // where no lease is about to end, for the second look is a minute away
	idle.Outsider(0)
	r := idle.Start(idle.Program(filepath.Join(dir, "start-when-free.sh"), "printenv", "CUDA_VISIBLE_DEVICES")).Wait()
	if tried["start-when-free.sh"] = true; r.Stdout != "1\n" {
		t.Errorf("start-when-free.sh gave %+v", r)
	}
	if scripts, _ := filepath.Glob(dir + "/*.sh"); len(scripts) != len(tried) {
		t.Errorf("of %v, only %v are tried", scripts, tried)
	}
}
