package runner_test

import (
	"os/exec"
	"testing"

	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

func TestATokenNamesOnlyItsOwnAttempt(t *testing.T) {
	start := func(env string) int {
		cmd := exec.Command("sleep", "3600")
		cmd.Env = []string{env}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
		return cmd.Process.Pid
	}
	bystander, job := start("LANG=C"), start("GPUWATCH_ATTEMPT=abc")
	testkit.Eventually(t, "the job shows its token", func() bool { return runner.Token(job) == "abc" })
	if token := runner.Token(bystander); token != "" {
		t.Errorf("a process outside any job has the token %q", token)
	}
}
