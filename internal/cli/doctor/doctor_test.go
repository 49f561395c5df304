package doctor

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/gpuwatch/gpuwatch/internal/cli/service"
	"github.com/gpuwatch/gpuwatch/sampler"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

func want(t *testing.T, row Row, status Status, words string) {
	t.Helper()
	if row.Status != status || !strings.Contains(row.Detail+" "+row.Fix, words) || (row.Fix == "") != (status == OK) {
		t.Errorf("got %+v, want %s and %q", row, status, words)
	}
}

func aliceWith(files map[string]string) login {
	root := fstest.MapFS{}
	for name, content := range files {
		root[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return login{files: root, user: "alice", watcher: 7}
}

func TestLogindsSettingsAreReadInItsOrder(t *testing.T) {
	const main, own, vendor = "etc/systemd/logind.conf", "etc/systemd/logind.conf.d/", "usr/lib/systemd/logind.conf.d/"
	for name, c := range map[string]struct {
		files map[string]string
		on    bool
	}{
		"no file":                       {nil, true},
		"RHEL's default":                {map[string]string{main: "[Login]\n#RemoveIPC=no\n"}, false},
		"a line beats a later comment":  {map[string]string{main: "[Login]\n RemoveIPC = Off\r\n#RemoveIPC=yes\n"}, false},
		"junk changes nothing":          {map[string]string{main: "[Login]\nRemoveIPC=no\nRemoveIPC=maybe\n"}, false},
		"only the first main file":      {map[string]string{main: "[Login]\n", "usr/lib/systemd/logind.conf": "RemoveIPC=no"}, true},
		"a drop-in beats the main file": {map[string]string{main: "RemoveIPC=yes", vendor + "a.conf": "RemoveIPC=0"}, false},
		"the last name wins":            {map[string]string{own + "a.conf": "RemoveIPC=no", vendor + "b.conf": "RemoveIPC=yes"}, true},
		"a drop-in is masked":           {map[string]string{own + "a.conf": "", vendor + "a.conf": "RemoveIPC=no"}, true},
	} {
		if on := aliceWith(c.files).setting("RemoveIPC", true); on != c.on {
			t.Errorf("%s: RemoveIPC is %t", name, on)
		}
	}
}

func TestAWatcherInALoginSession(t *testing.T) {
	const cgroup, user = "proc/7/cgroup", "/user.slice/user-1000.slice/"
	want(t, aliceWith(nil).cgroupRow(), OK, "cannot be seen from here")
	want(t, aliceWith(map[string]string{cgroup: "0::" + user + "user@1000.service/app.slice/run-r1.scope\n"}).cgroupRow(), OK, "run-r1.scope")
	want(t, aliceWith(map[string]string{cgroup: "3:cpu:/\n1:name=systemd:" + user + "session-4.scope\n"}).cgroupRow(), Warn, "service install --user")
	killing := aliceWith(map[string]string{cgroup: "0::" + user + "session-c2.scope\n", "etc/systemd/logind.conf": "KillUserProcesses=yes"})
	want(t, killing.cgroupRow(), Fail, "KillUserProcesses")
	killing.system = true
	want(t, killing.cgroupRow(), Warn, "sudo gpuwatch service install")
}

func TestAChangingLoadIsNoDifference(t *testing.T) {
	util := func(v float64) sampler.GPU { return sampler.GPU{Util: sampler.Known(v)} }
	with := func(pid int) sampler.GPU { return sampler.GPU{Processes: []sampler.Process{{PID: pid}}} }
	for _, c := range []struct {
		before, after, theirs sampler.GPU
		differing             []string
	}{
		{util(0), util(100), util(50), nil},
		{util(0), util(0), util(100), []string{"util"}},
		{sampler.GPU{}, util(100), util(0), []string{"util"}},
		{sampler.GPU{}, sampler.GPU{}, util(0), []string{"util"}},
		{util(0), util(0), sampler.GPU{}, []string{"util"}},
		{with(1), with(2), with(1), nil},
		{with(1), with(1), with(2), []string{"processes"}},
	} {
		if readings, differing := compare(c.before, c.after, &c.theirs); !slices.Equal(differing, c.differing) {
			t.Errorf("%v differ in %v, want %v", readings, differing, c.differing)
		}
	}
}

func TestASlowDriversSlowestCallComesFirst(t *testing.T) {
	probe := nvml.Probe{Times: map[string]time.Duration{"fan": time.Millisecond, "power": time.Second}}
	want(t, speedRow(time.Second, time.Millisecond, probe), OK, "power 1000.00, fan 1.00")
	want(t, speedRow(time.Second, 4*time.Second, probe), Warn, "dmesg")
	probe.Persistent = map[int]bool{0: false}
	want(t, speedRow(24*time.Second, time.Millisecond, probe), Warn, "persistence mode")
}

func TestAWatcherOfAnotherVersion(t *testing.T) {
	var running service.Running
	want(t, Host{}.watcherConfigRow(running), Warn, "too old to say")
	running.Version = "v0.1.0"
	want(t, watcherRow(running), Warn, "v0.1.0, which is not this program's version")
}
