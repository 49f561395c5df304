package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/gpuwatch/gpuwatch/internal/testkit/redisserver"
	"github.com/gpuwatch/gpuwatch/internal/testkit/slackserver"
)

// A checkedFile is a config that init and check are run on, far from any watcher.
type checkedFile struct {
	t    *testing.T
	path string
}

func newCheckedFile(t *testing.T) checkedFile {
	dir := t.TempDir()
	t.Setenv("GPUWATCH_SOCKET", filepath.Join(dir, "socket"))
	t.Setenv("GPUWATCH_STATE_DIR", dir)
	t.Setenv("GPUWATCH_LOCK_DIR", dir)
	return checkedFile{t, filepath.Join(dir, "config.yaml")}
}

func (f checkedFile) write(format string, args ...any) {
	if err := os.WriteFile(f.path, fmt.Appendf(nil, format, args...), 0o600); err != nil {
		f.t.Fatal(err)
	}
}

// expect runs a command, and wants its exit code and each phrase in its output.
func (f checkedFile) expect(command func(*app) *cobra.Command, args string, code int, phrases ...string) {
	f.t.Helper()
	var out strings.Builder
	cmd := command(&app{configFlag: f.path})
	cmd.SilenceUsage = true
	cmd.SetArgs(strings.Fields(args))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	if got := exitCode(cmd.ExecuteContext(f.t.Context())); got != code || strings.Contains(out.String(), "hunter2") {
		f.t.Errorf("exit %d, want %d and no secret:\n%s", got, code, &out)
	}
	for _, phrase := range phrases {
		if !strings.Contains(out.String(), phrase) {
			f.t.Errorf("no %q in:\n%s", phrase, &out)
		}
	}
}

func TestInitThenCheck(t *testing.T) {
	f := newCheckedFile(t)
	f.expect(newCheckCommand, "", exitUsage, "does not exist", "gpuwatch init")
	f.expect(newInitCommand, "", 0, f.path)
	f.expect(newCheckCommand, "", 0, f.path+" is valid: 0 rules, 0 notifiers, 0 warnings", "No watcher is running")
	f.write("rules:\n- when: memory_ratio < 50\n")
	f.expect(newInitCommand, "", exitUnmet, "already exists")
	f.expect(newCheckCommand, "", 0, "config.yaml:2:9: warning:", "has no action")
	f.write("rules:\n- when: utl < 50\n  for: 5\n")
	f.expect(newCheckCommand, "", exitUsage, `config.yaml:2:9: unknown field "utl"`, "config.yaml:3:8:")
	f.expect(newCheckCommand, "--schema", 0, `"$schema"`)
	f.write("web:\n  token: ${NOT_SET}\n")
	f.expect(newCheckCommand, "", exitUsage, "config.yaml:2:10:", "NOT_SET")
}

func TestCheckSendsATestMessage(t *testing.T) {
	f, slack := newCheckedFile(t), slackserver.Start(t)
	f.write("host: gpu07\nnotifiers: {lab: {type: slack, webhook_url: %q}}", slack.WebhookURL)
	f.expect(newCheckCommand, "--send lba", exitUsage, `did you mean "lab"?`)
	f.expect(newCheckCommand, "--send lab", 0, `Sent a test message through "lab"`)
	if got := slack.Messages(); len(got) != 1 || !strings.Contains(got[0].Text, "gpu07") {
		t.Errorf("Slack got %q", got)
	}
	slack.Fail(500, 0)
	f.expect(newCheckCommand, "--send lab", exitUnmet, "500")
}

func TestCheckAdvisesOnRedis(t *testing.T) {
	f, redis := newCheckedFile(t), redisserver.Start(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	f.write("store: {redis: %q}", redis.URL())
	f.expect(newCheckCommand, "", 0, "config.yaml:1:16: warning:", "noeviction")
	redis.Kill()
	f.write("store: {redis: 'redis://:hunter2@%s'}", redis.Addr())
	f.expect(newCheckCommand, "", 0, "config.yaml:1:16: warning:", "refused")
	f.write("store: {redis: 'redis://:hunter2@%s/first'}", redis.Addr())
	f.expect(newCheckCommand, "", exitUsage, "config.yaml:1:16:")
}
