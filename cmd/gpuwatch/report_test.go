package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestReportAndReplayOfALog(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"smi.csv":    "2026/03/14 12:00:00.000, 100 %\nnonsense\n2026/03/14 13:00:00.000, 0 %\n",
		"rules.yaml": "rules: [{name: quiet, when: util < 10}]",
	} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const log = " --columns timestamp,utilization.gpu smi.csv"
	for _, c := range []struct {
		command              func(*app) *cobra.Command
		args, stdout, stderr string
		code                 int
	}{
		{newReportCommand, "--csv --by gpu" + log, "\n0,,1,,\n", "smi.csv:2: the line has 1 of 2 columns", 0},
		{newReportCommand, "--json --since 1s" + log, "[]", "nothing was recorded", 0},
		{newReportCommand, "--html page.html" + log, "", "wrote page.html", 0},
		{newReportCommand, "--html page.html" + log, "", "wrote page.html", 0},
		{newReportCommand, "--html smi.csv" + log, "", "smi.csv already exists and is not a web page", exitUsage},
		{newReportCommand, "--by usr", "", `did you mean "user"?`, exitUsage},
		{newReportCommand, "--fleet smi.csv", "", "--fleet cannot be used with log files", exitUsage},
		{newReportCommand, "smi.csv", "", "--columns", exitUsage},
		{newReplayCommand, "--json" + log, `{"type":"rule.fired","id":"replay-1"`, "rule quiet: fired 1 time\n", 0},
		{newReplayCommand, log, "2026-03-14 13:00:00  rule.fired", "skipped 1 bad line", 0},
	} {
		var stdout, stderr strings.Builder
		cmd := c.command(&app{configFlag: "rules.yaml"})
		cmd.SilenceUsage = true
		cmd.SetOut(&stdout)
		cmd.SetErr(&stderr)
		cmd.SetArgs(strings.Fields(c.args))
		code := exitCode(cmd.ExecuteContext(t.Context()))
		if code != c.code || !strings.Contains(stdout.String(), c.stdout) || !strings.Contains(stderr.String(), c.stderr) {
			t.Errorf("%s %s: exit %d\nstdout: %s\nstderr: %s", cmd.Name(), c.args, code, &stdout, &stderr)
		}
	}
}

func TestReportOfLogsAsPeopleKeepThem(t *testing.T) {
	for _, c := range []struct{ args, rows, stderr string }{
		{"power-10ms.csv", "0,,,,0.0001", "read as 1 GPU"},
		{"power-10ms-long.csv", "0,,,,0.00012", "read as 1 GPU"},
		{"power-10ms-long.csv --log-gpus 2", "0,,,,0.00012 1,,,,0.00012", ""},
		{"own-header-units.csv --columns timestamp,name,utilization.gpu,memory.used,memory.total,temperature.gpu", "0,,1,,", ""},
		{"own-header-units.csv", "", `"gpu_utilization_percent", "memory_used_MB"`},
		{"own-header-short.csv --columns x,timestamp,index,name,utilization.gpu,power.draw", "0,,1,,0.4", `unknown column "x"`},
		{"own-header-unknown.csv", "", `the columns "gpu_util", "vram_used_mb" are unknown`},
		{"gpustat-text.log --by user", "alice,2,1,0, bob,2,0,2,", ""},
		{"smi-table.log", "0,2,1,0,0.4", ""},
		{"dmon-dt.log", "0,,1,,0.4", ""},
		{"compute-apps.csv", "", "--query-compute-apps"},
		{"date-and-time-apart.csv", "0,,1,,", ""},
		{"util-only-no-time.csv", "", "no timestamp column"},
		{"noheader.csv --columns timestamp,utilization.gpu,utilization.memory,memory.used", "0,,1,,", ""},
	} {
		var stdout, stderr strings.Builder
		cmd := newReportCommand(new(app))
		cmd.SilenceUsage = true
		cmd.SetOut(&stdout)
		cmd.SetErr(&stderr)
		cmd.SetArgs(strings.Fields("--by gpu --csv testdata/logs/" + c.args))
		refused := cmd.ExecuteContext(t.Context()) != nil
		_, rows, _ := strings.Cut(stdout.String(), "\n")
		hasNotes := strings.Contains(stderr.String(), "testdata/") || strings.Contains(stderr.String(), "--columns")
		if refused != (c.rows == "") || strings.Join(strings.Fields(rows), " ") != c.rows ||
			hasNotes != (c.stderr != "") || !strings.Contains(stderr.String(), c.stderr) {
			t.Errorf("report %s\nstdout: %s\nstderr: %s", c.args, &stdout, &stderr)
		}
	}
}
