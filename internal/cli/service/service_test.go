package service_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/internal/testkit"
)

func TestText(t *testing.T) {
	both := []string{"KillMode=process", "OOMPolicy=continue", "TasksMax=infinity", "LimitMEMLOCK=infinity",
		"Restart=on-failure", "ExecReload=/bin/kill -HUP $MAINPID"}
	for _, tc := range []struct {
		unit service.Unit
		want []string
	}{
		{service.Unit{ConfigHome: "/etc", Binary: "/usr/bin/gpuwatch"}, []string{
			"ExecStart=/usr/bin/gpuwatch watch", "EnvironmentFile=-/etc/gpuwatch/env",
			"RuntimeDirectory=gpuwatch", "StateDirectory=gpuwatch", "WantedBy=multi-user.target",
		}},
		{service.Unit{
			User: "alice", ConfigHome: "/home/alice/100%", Binary: "/home/alice/my bin/gpuwatch",
			Config: `/lab/$x "50%".yaml`, Environment: []string{"GPUWATCH_STATE_DIR=/my $tate"},
		}, []string{
			`ExecStart="/home/alice/my bin/gpuwatch" watch --config "/lab/$$x \"50%%\".yaml"`,
			`Environment="GPUWATCH_STATE_DIR=/my $tate"`, "EnvironmentFile=-/home/alice/100%%/gpuwatch/env", "WantedBy=default.target",
		}},
	} {
		text, err := tc.unit.Text()
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range slices.Concat(both, tc.want) {
			if !strings.Contains(text, "\n"+line+"\n") {
				t.Errorf("no line %s in:\n%s", line, text)
			}
		}
	}
}

func TestPathsThatNoUnitCanHoldAreRefused(t *testing.T) {
	for _, unit := range []service.Unit{{Binary: "/it's/gpuwatch"}, {Config: "/a\nUser=bob"}, {Environment: []string{"A=\xff"}}} {
		if text, err := unit.Text(); err == nil {
			t.Errorf("%q gave:\n%s", unit, text)
		}
	}
}

func TestInstallReplacesOnlyItsOwnWork(t *testing.T) {
	unit := service.Unit{User: "alice", ConfigHome: t.TempDir(), Binary: "/usr/bin/gpuwatch"}
	install := func(force bool, want service.Outcome, advice string) {
		t.Helper()
		got, err := unit.Install(force)
		if err != nil || got != want {
			t.Fatalf("Install = %v, %v; want %v", got, err, want)
		}
		text, _ := unit.Text()
		if written, _ := os.ReadFile(filepath.Join(unit.ConfigHome, "systemd/user/gpuwatch.service")); string(written) != text {
			t.Fatalf("the file holds:\n%s", written)
		}
		if steps := unit.NextSteps(got); !strings.Contains(steps, advice) {
			t.Errorf("no %q in:\n%s", advice, steps)
		}
	}
	install(false, service.Created, "systemctl --user enable --now gpuwatch")
	install(false, service.Unchanged, "is up to date")
	unit.Binary = "/opt/gpuwatch"
	install(false, service.Updated, "systemctl --user restart gpuwatch")

	text, _ := unit.Text()
	for _, edited := range []string{text + "Alias=gpu.service\n", "[Service]\nExecStart=/bin/true\n", ""} {
		if err := os.WriteFile(unit.Path(), []byte(edited), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := unit.Install(false)
		if kept, _ := os.ReadFile(unit.Path()); !errors.Is(err, service.ErrEdited) || string(kept) != edited {
			t.Fatalf("Install = %v, and left:\n%s", err, kept)
		}
		install(true, service.Updated, "Wrote")
	}
}

func TestWarnings(t *testing.T) {
	host := fstest.MapFS{
		"run/systemd/system":           {Mode: fs.ModeDir},
		"var/lib/systemd/linger/alice": {},
		"usr/bin/gpuwatch":             {Mode: 0o755, Sys: &syscall.Stat_t{}},
		"home/bob/gpuwatch":            {Mode: 0o755, Sys: &syscall.Stat_t{Uid: 1001}},
		"lab.yaml":                     {Mode: 0o664, Sys: &syscall.Stat_t{Gid: 50}},
	}
	for _, tc := range []struct {
		unit service.Unit
		root fs.FS
		want string
	}{
		{service.Unit{Binary: "/usr/bin/gpuwatch"}, host, ""},
		{service.Unit{User: "alice", Binary: "/home/bob/gpuwatch"}, host, ""},
		{service.Unit{User: "bob"}, host, "loginctl enable-linger bob"},
		{service.Unit{Binary: "/home/bob/gpuwatch"}, host, "can change /home/bob/gpuwatch"},
		{service.Unit{Config: "/lab.yaml"}, host, "can change /lab.yaml"},
		{service.Unit{Binary: "/tmp/go-build1/gpuwatch"}, host, "temporary build"},
		{service.Unit{}, fstest.MapFS{}, "systemd is not running"},
	} {
		got := strings.Join(tc.unit.Warnings(tc.root), "\n")
		if !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("%q: got %q, want %q", tc.unit, got, tc.want)
		}
	}
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	analyze := testkit.Program(t, "systemd-analyze")
	dir := t.TempDir()
	binary := filepath.Join(dir, "100% $ure gpuwatch")
	if err := os.WriteFile(binary, []byte("#!/bin/sh\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, user := range []string{"", "alice"} {
		unit := service.Unit{User: user, ConfigHome: dir, Binary: binary, Config: `/a "b"\c.yaml`, Environment: []string{"A=b c"}}
		if _, err := unit.Install(false); err != nil {
			t.Fatal(err)
		}
		// It also reports on the host's own units, which are not ours to judge.
		out, err := exec.Command(analyze, "verify", "--man=no", unit.Path()).CombinedOutput()
		if err != nil || strings.Contains(string(out), "gpuwatch") {
			t.Errorf("%s: %v\n%s", unit.Path(), err, out)
		}
	}
}
